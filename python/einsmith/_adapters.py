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

from einsmith import _foreign, _native

# For each label its name and size; for each operand and the output, positions among the labels.
Network = tuple[list[tuple[str, int]], list[list[int]], list[int]]
BROADCAST = -1
TEXT = (str, bytes)
TAKE_SPARSE = ("einsum", "compute", "matmul", "tensordot", "transpose")
WITHOUT_VALUES = (
    ("dask.array", "Array", "einsmith._dask"),
    ("jax.core", "Tracer", "einsmith._jax.entry_points"),
)


def for_other(operand: object) -> ModuleType | None:
    """The native module looks at PyTorch's tensors itself."""
    for module, kind, adapter in WITHOUT_VALUES:
        if isinstance(operand, getattr(sys.modules.get(module), kind, ())):
            return importlib.import_module(adapter)
    return None


def refuse_richer(function: str, values: Sequence[Any], keywords: Sequence[str]) -> None:
    """Of a call that goes to an adapter. The keywords name the last values."""
    count = len(values) - len(keywords)
    positionals = values[:count]
    if function in ("einsum", "einsum_path", "plan", "compute"):
        positionals = operands_of(positionals)
    named: dict[Any, Any] = dict(enumerate(positionals))
    if isinstance(named.get(0), dict) and not hasattr(named[0], "nnz"):
        named = dict(named[0])
    named.update(zip(keywords, values[count:], strict=True))
    call = function.removeprefix("call_")
    for key, value in named.items():
        # PyTorch's own tensors and dtypes need no look, and options may be anything.
        if type(value).__module__ in ("torch", "torch.nn.parameter") or callable(value):
            continue
        what = f"operand {key}" if isinstance(key, int) else repr(key)
        _native._refuse_richer(call, what, value)
        if function not in TAKE_SPARSE:
            _foreign.refuse_sparse(value, f"{call}: {what}")


def operands_of(arguments: Sequence[Any]) -> list[Any]:
    """Of einsum's positional arguments, in either form."""
    if isinstance(arguments[0], TEXT):
        return list(arguments[1:])
    return list(arguments[0 : len(arguments) // 2 * 2 : 2])


def with_operands(arguments: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    if isinstance(arguments[0], TEXT):
        return [arguments[0], *operands]
    replaced = list(arguments)
    replaced[0 : 2 * len(operands) : 2] = operands
    return replaced


def compute_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """That of the arithmetic, and so of partial results: float32 for any narrower float."""
    return np.dtype(np.float32) if dtype.itemsize <= 2 and dtype.kind not in "biu" else dtype


def _listed(axes: Any) -> list[int]:
    return [int(axis) for axis in np.ravel(axes)]


def permutation(rank: int, axes: Any) -> list[int]:
    """What `transpose` makes of `axes`."""
    _native.transpose(np.empty((1,) * rank), axes)  # which checks them
    return _listed(range(rank)[::-1] if axes is None else axes)


def order_of_product(order: Any) -> Any:
    """As in NumPy, the result of `matmul` or `tensordot` does not follow its operands."""
    return "C" if order in (None, "K", "k") else order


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


def with_broadcasts_labelled(network: Network) -> Network:
    """An axis of size 1 that is broadcast gets a label of its own."""
    labels, inputs, output = network
    for term in inputs:
        for axis, label in enumerate(term):
            if label == BROADCAST:
                term[axis] = len(labels)
                labels.append(("", 1))
    return labels, inputs, output


def network_of(arguments: Sequence[Any], shape_of: Callable[[Any], Sequence[int]]) -> Network:
    shapes = [tuple(shape_of(operand)) for operand in operands_of(arguments)]
    return with_broadcasts_labelled(_native._network(*with_operands(arguments, shapes)))
