"""Calls under `torch.autocast`. A product's operands are converted, and it is called again.

Each function returns NotImplemented if there is nothing to convert.
"""

import functools
import sys
from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch

from einsmith import _adapters, _native
from einsmith._torch import plans
from einsmith._torch.entry_points import as_tensor, is_sparse

ADAPTER = sys.modules[__name__]
CONVERTED = (torch.float32, torch.float16, torch.bfloat16)

FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)  # they stay as they are, beside converted ones


def type_for(operands: Sequence[Any]) -> torch.dtype | None:
    """None if the product keeps its types. A float64 or complex one has asked for its precision."""
    devices = {one.device.type for one in operands if isinstance(one, torch.Tensor)}
    device = "cuda" if "cuda" in devices else "cpu"
    if not devices & {device} or not torch.is_autocast_enabled(device):
        return None
    if any(is_sparse(one) or isinstance(one, _native.Tensor) for one in operands):
        return None
    dtypes = {as_tensor(one).dtype for one in operands}
    floats = {dtype for dtype in dtypes - {*FLOAT8} if dtype.is_floating_point or dtype.is_complex}
    return torch.get_autocast_dtype(device) if floats and floats <= set(CONVERTED) else None


def with_type(operands: Sequence[Any], dtype: torch.dtype) -> list[torch.Tensor]:
    return [x.to(dtype) if x.dtype in CONVERTED else x for x in map(as_tensor, operands)]


def converted(operands: Sequence[Any]) -> list[torch.Tensor] | None:
    """None if they stay as they are."""
    if (dtype := type_for(operands)) is None:
        return None
    tensors = [*map(as_tensor, operands)]
    has_others = any(x.dtype in CONVERTED and x.dtype != dtype for x in tensors)
    return with_type(tensors, dtype) if has_others else None


def is_product(network: _adapters.Network) -> bool:
    """Whether it sums over a label that several operands have."""
    _, inputs, output = network
    counts = Counter(label for term in inputs for label in set(term))
    del counts[_adapters.BROADCAST]
    return any(count > 1 and label not in output for label, count in counts.items())


def spells_product(*arguments: Any) -> bool:
    """Of an einsum with shapes for its operands. The native function refuses a wrong one."""
    try:
        return is_product(_native._network(*arguments))
    except (TypeError, ValueError):
        return False


text_spells_product = functools.lru_cache(maxsize=1024)(spells_product)


# The native functions of these names call the rest.


def einsum(*arguments: Any, **options: Any) -> Any:
    has_own_type = options.get("out") is not None or options.get("dtype") is not None
    operands = _adapters.operands_of(arguments)
    if has_own_type or options.get("strip_exponent") or type_for(operands) is None:
        return NotImplemented
    shapes = [(2,) * as_tensor(one).ndim for one in operands]
    test = text_spells_product if isinstance(arguments[0], str) else spells_product
    if not test(*_adapters.with_operands(arguments, shapes)) or not (cast := converted(operands)):
        return NotImplemented
    return _native.einsum(*_adapters.with_operands(arguments, cast), **options)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None or dtype is not None or not (cast := converted([a, b])):
        return NotImplemented
    return _native.matmul(cast[0], cast[1], order=order, casting=casting)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    cast = converted([a, b])
    return _native.tensordot(cast[0], cast[1], axes) if cast else NotImplemented


def call_operator(name: str, values: Sequence[Any]) -> Any:
    """Only `addmm` comes here."""
    *matrices, beta, alpha, out = values
    if out is not None or any(one is None for one in matrices):
        return NotImplemented
    for what, matrix in zip(("input", "mat1", "mat2"), matrices, strict=True):
        _native._refuse_richer(name, what, matrix)
    cast = converted(matrices)
    return _native.ops.addmm(cast[0], cast[1], cast[2], beta, alpha) if cast else NotImplemented


def call_plan(plan: _native.Plan, /, *given: Any, **named: Any) -> Any:
    """Of an einsum. One that was made for other types runs as an einsum, with its options."""
    outline = plans.outline_of(plan)
    planned = {form[1] for form in outline.forms if form is not None}
    floats = {dtype for dtype in planned - {*FLOAT8} if dtype.is_floating_point or dtype.is_complex}
    if named.keys() - {"out", "progress"} or named.get("out") is not None:
        return NotImplemented
    if not floats <= set(CONVERTED) or "strip_exponent" in dict(plan._options):
        return NotImplemented
    if (dtype := type_for(given)) is None or not is_product(plan._network[0]):
        return NotImplemented
    if floats == {dtype}:
        cast = converted(given)
        return plan(*cast, **named) if cast else NotImplemented
    if outline.has_own_type:
        return NotImplemented
    tensors = plans.operands_of(plan, given)
    plans.check_forms(plan, tensors, alike=CONVERTED)
    return plans.run_as_einsum(plan, with_type(tensors, dtype), dtype, named)
