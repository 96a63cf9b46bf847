"""How plans, tensors, sparse and block tensors, and generators are pickled and copied.

A pickle names a `load_` function of this module and gives it the format's version. Users keep
pickles, so those names stay, and each function goes on reading every version that it wrote.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

from einsmith._native import Plan, Tensor, _load_plan, random, sparse

VERSION = 1

Names = Sequence[str | None]
Reduced = tuple[Callable[..., Any], tuple[Any, ...]]


def check_version(what: str, version: int) -> None:
    if version != VERSION:
        raise ValueError(
            f"this {what} was saved in format {version!r}, but this einsmith reads only {VERSION}"
        )


def reduce_plan(saved: bytes, names: Sequence[str], has_torch: bool) -> Reduced:
    """`saved` is what C++ saves, with a version of its own.

    A program's call gives the `names` to its positional arguments. `has_torch` says that a constant
    was PyTorch's tensor, so that the results are too.
    """
    return load_plan, (VERSION, saved, names, *[True] * has_torch)


def load_plan(version: int, saved: bytes, names: Sequence[str], has_torch: bool = False) -> Plan:
    check_version("plan", version)
    if has_torch:
        importlib.import_module("torch")
    return _load_plan(saved, names, has_torch)


def is_saved_as_bits(dtype: Any) -> bool:
    """PyTorch cannot load its own pickles of float8 tensors."""
    return str(dtype).startswith("torch.float8")


def reduce_tensor(tensor: Tensor, array: Any) -> Reduced:
    """`array` has the values on the CPU, in the library whose types the tensor follows."""
    name = str(array.dtype)
    if is_saved_as_bits(name):
        bits = array.view(importlib.import_module("torch").uint8)
        return load_tensor, (VERSION, bits, tensor.names, tensor.device, name.partition(".")[2])
    return load_tensor, (VERSION, array, tensor.names, tensor.device)


def load_tensor(version: int, array: Any, names: Names, device: str, view: str = "") -> Tensor:
    """`view` names the PyTorch type whose bits the array holds."""
    check_version("tensor", version)
    if view:
        array = array.view(getattr(importlib.import_module("torch"), view))
    return Tensor(array, names).to(device)


def reduce_sparse(tensor: sparse.SparseTensor) -> Reduced:
    if tensor.layout == "sparse_csr":
        indices = [tensor.crow_indices(), tensor.col_indices()]
    else:
        indices = [tensor.indices()]
    parts = indices, tensor.values(), tensor.shape, tensor.is_coalesced(), tensor.names
    return load_sparse, (VERSION, *parts)


def load_sparse(
    version: int,
    indices: Sequence[Any],
    values: Any,
    shape: tuple[int, ...],
    is_coalesced: bool,
    names: Names,
) -> sparse.SparseTensor:
    """The constructors check every index."""
    check_version("sparse tensor", version)
    if len(indices) == 2:
        tensor = sparse.sparse_csr_tensor(indices[0], indices[1], values, shape)
    else:
        axes = len(shape) + 1 - values.ndim, values.ndim - 1
        tensor = sparse.sparse_coo_tensor_with_dims_and_tensors(
            *axes, shape, indices[0], values, is_coalesced=is_coalesced
        )
    return tensor.refine_names(*names) if any(names) else tensor


def reduce_block_tensor(tensor: sparse.BlockTensor) -> Reduced:
    blocks = dict(tensor.blocks)
    if not is_saved_as_bits(tensor.dtype):
        return load_block_tensor, (VERSION, tensor.sections, blocks, tensor.dtype, tensor.charges)
    byte = importlib.import_module("torch").uint8
    bits = {key: block.detach().view(byte) for key, block in blocks.items()}
    flags = [block.requires_grad for block in blocks.values()]
    return load_block_tensor, (VERSION, tensor.sections, bits, tensor.dtype, tensor.charges, flags)


def load_block_tensor(
    version: int, sections: Any, blocks: Any, dtype: Any, charges: Any, flags: Sequence[bool] = ()
) -> sparse.BlockTensor:
    """With `flags`, the blocks hold bits, and each flag is one block's `requires_grad`."""
    check_version("block tensor", version)
    if flags:
        pairs = zip(blocks.items(), flags, strict=True)
        blocks = {key: bits.view(dtype).requires_grad_(flag) for (key, bits), flag in pairs}
    return sparse.block_tensor(sections, blocks, dtype=dtype, charges=charges)


def reduce_generator(generator: random.Generator) -> Reduced:
    return load_generator, (VERSION, generator.get_state())


def load_generator(version: int, state: tuple[int, int]) -> random.Generator:
    check_version("generator", version)
    generator = random.Generator()
    generator.set_state(state)
    return generator
