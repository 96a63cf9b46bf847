"""Finds the operands that the native `einsum` and its kin cannot take as they are.

Such a call goes to the adapter's function of the same name, which may return NotImplemented.
"""

import importlib
import operator
import sys
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from einsmith import _native

# For each label its name and size; for each operand and the output, positions among the labels.
Network = tuple[list[tuple[str, int]], list[list[int]], list[int]]
BROADCAST = -1


def for_other(operand: object) -> ModuleType | None:
    """PyTorch's tensors go to `_torch.adapter_for` instead."""
    dask = sys.modules.get("dask.array")
    is_lazy = dask is not None and isinstance(operand, getattr(dask, "Array", ()))
    return importlib.import_module("einsmith._dask") if is_lazy else None


def operands_of(arguments: Sequence[Any]) -> list[Any]:
    """Of einsum's positional arguments, in either form."""
    if isinstance(arguments[0], str | bytes):
        return list(arguments[1:])
    return list(arguments[0 : len(arguments) // 2 * 2 : 2])


def with_operands(arguments: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    if isinstance(arguments[0], str | bytes):
        return [arguments[0], *operands]
    replaced = list(arguments)
    replaced[0 : 2 * len(operands) : 2] = operands
    return replaced


def record_of(arguments: Sequence[Any], shapes: Sequence[Any]) -> list[Any]:
    """What a plan keeps. The sublists are copied, as the caller may go on to change them."""
    kept = with_operands(arguments, shapes)
    return [one if isinstance(one, str | bytes) else tuple(one) for one in kept]


def _listed(axes: Any) -> list[int]:
    return [int(axis) for axis in np.ravel(axes)]


def permutation(rank: int, axes: Any) -> list[int]:
    """What `transpose` makes of `axes`."""
    _native.transpose(np.empty((1,) * rank), axes)  # which checks them
    return _listed(range(rank)[::-1] if axes is None else axes)


def matmul_as_einsum(operands: Sequence[Any]) -> list[Any]:
    i, k = (label * (operand.ndim > 1) for label, operand in zip("ik", operands, strict=True))
    return [f"...{i}j,...j{k}->...{i}{k}", *operands]


def tensordot_as_einsum(operands: Sequence[Any], axes: Any) -> list[Any]:
    x, y = operands
    try:
        pair = range(-operator.index(axes), 0), range(axes)
    except TypeError:
        pair = axes
    of_x, of_y = list(range(x.ndim)), list(range(x.ndim, x.ndim + y.ndim))
    for in_x, in_y in zip(*map(_listed, pair), strict=True):
        of_y[in_y] = of_x[in_x]
    return [x, of_x, y, of_y]  # the labels that occur once stay, in rising order


def network_of(arguments: Sequence[Any], shape_of: Callable[[Any], Sequence[int]]) -> Network:
    """An axis of size 1 that is broadcast gets a label of its own."""
    shapes = [tuple(shape_of(operand)) for operand in operands_of(arguments)]
    labels, inputs, output = _native._network(*with_operands(arguments, shapes))
    for term in inputs:
        for axis, label in enumerate(term):
            if label == BROADCAST:
                term[axis] = len(labels)
                labels.append(("", 1))
    return labels, inputs, output
