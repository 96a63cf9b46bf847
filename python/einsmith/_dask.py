"""`einsum` and its kin on Dask arrays."""

import itertools
import math
import sys
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from einsmith import _adapters, _foreign, _native

MOST_TERMS_IN_SINGLE = 4  # more blocks than this are added in double precision

Term = list[int]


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


def _lazy(call: str, given: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    """The operands as Dask arrays, and tiny stand-ins on which a real call tells the type."""
    operands, stand_ins = [], []
    for n, one in enumerate(given):
        _foreign.refuse_sparse(one, f"{call}: operand {n}", "in a call on Dask arrays")
        if isinstance(one, da.Array):
            operands.append(one)
        else:
            operands.append(da.asarray(_native._to_array(call, f"operand {n}", one)))
        ones = (1,) * operands[-1].ndim
        is_torch = isinstance(one, getattr(sys.modules.get("torch"), "Tensor", ()))
        stand_ins.append(one.new_zeros(ones) if is_torch else np.zeros(ones, operands[-1].dtype))
    return operands, stand_ins


def _contract(
    factors: Sequence[tuple[Any, Term]], output: Term, dtype: Any, options: dict[str, Any]
) -> Any:
    """One einsum for each combination of blocks, and their sum. Both are of this type."""
    operands, inputs = [operand for operand, _ in factors], [term for _, term in factors]
    summed = sorted(set(itertools.chain(*inputs)) - set(output))
    options = options | {"dtype": dtype, "casting": "unsafe"}
    parts = da.blockwise(
        partial(_of_blocks, inputs=inputs, output=output, summed=len(summed), options=options),
        output + summed,
        *(part for pair in zip(_aligned(operands, inputs), inputs, strict=True) for part in pair),
        adjust_chunks=dict.fromkeys(summed, 1),
        meta=np.empty((0,) * (len(output) + len(summed)), dtype),
        token="einsmith",
    )
    if not summed:
        return parts
    is_long = dtype.kind in "fc" and math.prod(parts.shape[len(output) :]) > MOST_TERMS_IN_SINGLE
    total = np.promote_types(dtype, np.float64) if is_long else dtype
    return parts.sum(tuple(range(len(output), parts.ndim)), total)


def _given_path(arguments: Sequence[Any], optimize: Any) -> Sequence[Sequence[int]] | None:
    """The order of a tree, a path or `optimize=False`. None leaves it to each block."""
    text = arguments[0].decode() if isinstance(arguments[0], bytes) else arguments[0]
    is_tree = isinstance(text, str) and _native._tree_operands(text) is not None
    is_search = isinstance(optimize, str) or optimize is True
    if is_search and not is_tree:
        return None
    shapes = [operand.shape for operand in _adapters.operands_of(arguments)]
    path: list[Any] = _native.einsum_path(
        *_adapters.with_operands(arguments, shapes), optimize=optimize
    )[0]
    return path[1:]


def _einsum(arguments: Sequence[Any], dtype: Any, options: dict[str, Any]) -> Any:
    """Of Dask arrays. `dtype` is that of the result."""
    operands = _adapters.operands_of(arguments)
    _, inputs, output = _adapters.network_of(arguments, _known_shape)
    if options.pop("strict", False):
        shapes = [operand.shape for operand in operands]
        _native.plan(*_adapters.with_operands(arguments, shapes), strict=True)
    if len(set(output)) < len(output):
        raise ValueError("einsum: a call on Dask arrays cannot repeat a label in its output")

    # Each entry of a given path is summed over all its blocks before the next multiplies it.
    path = _given_path(arguments, options.get("optimize", True))
    if path is not None:
        options = options | {"optimize": True}
    wide = _adapters.compute_dtype(dtype)
    live = list(zip(operands, inputs, strict=True))
    for positions in (path or [])[:-1]:
        factors = [live.pop(position) for position in sorted(positions, reverse=True)]
        later = set(output).union(*(term for _, term in live))
        kept = [
            label
            for label in dict.fromkeys(itertools.chain(*(term for _, term in factors)))
            if label in later
        ]
        live.append((_contract(factors, kept, wide, options).astype(wide), kept))
    return _contract(live, output, wide, options).astype(dtype)


def _dtype_of(result: Any) -> Any:
    return _native.Tensor(result).dtype


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    options = {name: value for name, value in options.items() if value is not None}
    for name, value in (options | {"out": out}).items():
        is_about_a_whole = name in ("out", "slices", "progress", "strip_exponent")
        if is_about_a_whole and value is not None and value is not False:
            raise TypeError(f"einsum: a call on Dask arrays takes no {name}")
    if not isinstance(options.get("optimize", True), bool | str | list | tuple):
        raise TypeError("einsum: on Dask arrays, optimize must be a name or a path")
    operands, stand_ins = _lazy("einsum", _adapters.operands_of(arguments))
    arguments = tuple(_adapters.with_operands(arguments, operands))
    _adapters.network_of(arguments, _known_shape)  # whose errors have the true sizes
    tiny = _native.einsum(*_adapters.with_operands(arguments, stand_ins), **options)
    return _einsum(arguments, _dtype_of(tiny), options)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None:
        raise TypeError("matmul: a call on Dask arrays takes no out")
    operands, (x, y) = _lazy("matmul", [a, b])
    tiny = _native.matmul(x, y, dtype=dtype, order=order, casting=casting)
    options = {"order": order, "strict": True}
    return _einsum(_adapters.matmul_as_einsum(operands), _dtype_of(tiny), options)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    operands, (x, y) = _lazy("tensordot", [a, b])
    tiny = _native.tensordot(x, y, axes)
    return _einsum(_adapters.tensordot_as_einsum(operands, axes), _dtype_of(tiny), {"strict": True})


def transpose(a: Any, axes: Any) -> Any:
    return a.transpose(_adapters.permutation(a.ndim, axes))
