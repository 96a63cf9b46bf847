"""Between block tensors and symmray's abelian arrays. A section is one charge of an index."""

import sys
from collections.abc import Sequence
from typing import Any

from einsmith._native.sparse import BlockTensor, block_tensor


def _abelian(array: Any) -> Any:
    """In the form that keeps a dict of blocks."""
    symmray, kind = sys.modules.get("symmray"), type(array).__name__
    if getattr(array, "fermionic", False):
        raise TypeError(
            f"from_symmray: the array is fermionic ({kind}), and its signs would be lost"
        )
    if symmray is not None and hasattr(array, "to_blocksparse"):
        array = array.to_blocksparse()
    if symmray is None or not isinstance(array, symmray.AbelianArray):
        raise TypeError(f"from_symmray: expected an abelian array of symmray's, but got {kind}")
    return array


def from_symmray(array: Any, indices: Sequence[Any] | None = None) -> BlockTensor:
    """A block tensor on the blocks of an abelian array, with its charges in rising order.

    indices: a `BlockIndex` for each axis, to use in place of the array's own. symmray drops the
    charges that no block has, but the operands of an einsum must have the same sections.
    """
    array = _abelian(array)
    sizes = [index.chargemap for index in (array.indices if indices is None else indices)]
    if len(sizes) != array.ndim:
        raise ValueError(f"from_symmray: got {len(sizes)} indices for {array.ndim} axes")
    numbers = [{charge: n for n, charge in enumerate(of_axis)} for of_axis in sizes]
    blocks = {}
    for sector, block in array.blocks.items():
        key = [of_axis.get(charge) for of_axis, charge in zip(numbers, sector, strict=True)]
        if None in key:
            axis = key.index(None)
            raise ValueError(
                f"from_symmray: index {axis} lacks the charge {sector[axis]} of block {sector}"
            )
        blocks[tuple(key)] = block
    sections = [[*of_axis.values()] for of_axis in sizes]
    return block_tensor(sections, blocks, charges=[[*of_axis] for of_axis in sizes])


def to_symmray(tensor: BlockTensor, symmetry: Any, duals: Sequence[bool], charge: Any) -> Any:
    import symmray

    if len(duals) != tensor.ndim:
        raise ValueError(f"to_symmray: got {len(duals)} duals for {tensor.ndim} axes")
    charges, indices = [of_axis or () for of_axis in tensor.charges], []
    for axis, sizes in enumerate(tensor.sections):
        if len(set(charges[axis])) != len(sizes):
            raise ValueError(
                f"to_symmray: each section needs a charge of its own, but axis {axis} has "
                f"{charges[axis] or 'none'}"
            )
        chargemap = dict(zip(charges[axis], sizes, strict=True))
        indices.append(symmray.BlockIndex(chargemap, dual=duals[axis]))
    sectors = {key: tuple(charges[axis][n] for axis, n in enumerate(key)) for key in tensor.blocks}
    blocks = dict(zip(sectors.values(), tensor._arrays(), strict=True))
    kind = getattr(symmray, f"{symmetry}Array", None) if isinstance(symmetry, str) else None
    if kind is not None and issubclass(kind, symmray.AbelianArray):
        array = kind(indices, charge, blocks)
    else:
        array = symmray.AbelianArray(indices, charge, blocks, symmetry=symmetry)
    for key, sector in sectors.items():
        if not array.is_valid_sector(sector):
            raise ValueError(
                f"to_symmray: block {key} has the charges {sector}, which under the duals "
                f"{tuple(duals)} do not add up to {array.charge}"
            )
    return array
