"""`einsum` and its kin on Dask arrays."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from einsmith import _adapters, _native


def _of_blocks(
    *blocks: Any, inputs: list[list[int]], output: list[int], summed: int, options: dict[str, Any]
) -> Any:
    """Each summed label leaves an axis of size 1, along which Dask adds the blocks' results."""
    terms = (part for pair in zip(blocks, inputs, strict=True) for part in pair)
    result = np.asarray(_native.einsum(*terms, output, **options))
    return result.reshape(result.shape + (1,) * summed)


def _known_shape(operand: Any) -> Sequence[int]:
    shape: Sequence[int] = np.shape(operand)
    if np.isnan(shape).any():
        raise ValueError(f"einsum: an operand has shape {shape}; call its compute_chunk_sizes()")
    return shape


def _aligned(operands: list[Any], inputs: list[list[int]]) -> list[Any]:
    """Cuts all axes of a label alike. Dask's own way fails on diagonals and on empty chunks."""
    cuts: dict[int, set[int]] = defaultdict(lambda: {0})
    for operand, term in zip(operands, inputs, strict=True):
        for label, sizes in zip(term, operand.chunks, strict=True):
            cuts[label].update(itertools.accumulate(sizes))
    chunks = {label: tuple(np.diff(sorted(at)).tolist()) or (0,) for label, at in cuts.items()}
    return [
        operand.rechunk(own) if operand.size else da.empty_like(operand, chunks=own)
        for operand, term in zip(operands, inputs, strict=True)
        for own in [tuple(chunks[label] for label in term)]
    ]


def _stand_ins(operands: Sequence[Any]) -> list[Any]:
    return [np.zeros((1,) * operand.ndim, operand.dtype) for operand in operands]


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    for name, value in (options | {"out": out}).items():
        is_about_a_whole = name in ("out", "slices", "progress", "strip_exponent")
        if is_about_a_whole and value is not None and value is not False:
            raise TypeError(f"einsum: a call on Dask arrays takes no {name}")
    operands = [da.asarray(operand) for operand in _adapters.operands_of(arguments)]
    arguments = tuple(_adapters.with_operands(arguments, operands))
    labels, inputs, output = _adapters.network_of(arguments, _known_shape)
    if options.pop("strict", False):
        shapes = [operand.shape for operand in operands]
        _native.plan(*_adapters.with_operands(arguments, shapes), strict=True)
    if len(set(output)) < len(output):
        raise ValueError("einsum: a call on Dask arrays cannot repeat a label in its output")
    if not isinstance(options.get("optimize", True), bool | str | list | tuple):
        raise TypeError("einsum: on Dask arrays, optimize must be a name or a path")

    summed = [label for label in range(len(labels)) if label not in output]
    of_blocks = partial(
        _of_blocks, inputs=inputs, output=output, summed=len(summed), options=options
    )
    dtype = of_blocks(*_stand_ins(operands)).dtype
    parts = da.blockwise(
        of_blocks,
        output + summed,
        *(part for pair in zip(_aligned(operands, inputs), inputs, strict=True) for part in pair),
        adjust_chunks=dict.fromkeys(summed, 1),
        meta=np.empty((0,) * len(labels), dtype),
        token="einsmith",
    )
    if not summed:
        return parts
    wide = np.float32 if dtype.itemsize == 2 and dtype.kind not in "iu" else dtype
    return parts.sum(tuple(range(len(output), len(labels))), wide).astype(dtype)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None:
        raise TypeError("matmul: a call on Dask arrays takes no out")
    operands = [da.asarray(a), da.asarray(b)]
    options = {"dtype": dtype, "order": order, "casting": casting}
    _native.matmul(*_stand_ins(operands), **options)  # which checks all but the sizes
    return einsum(*_adapters.matmul_as_einsum(operands), strict=True, **options)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    operands = [da.asarray(a), da.asarray(b)]
    x, y = _stand_ins(operands)
    _native.tensordot(x, y, axes)  # which checks all but the sizes
    return einsum(*_adapters.tensordot_as_einsum(operands, axes), strict=True)


def transpose(a: Any, axes: Any) -> Any:
    return a.transpose(_adapters.permutation(a.ndim, axes))
