"""Calls on arrays that JAX traces. The native functions of the same names call these."""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from einsmith import _adapters, _constants, _foreign, _native
from einsmith._jax import promotion
from einsmith._jax.call import Literal, examples, form_of, forms_of, literal
from einsmith._jax.primitive import apply
from einsmith._program import (
    Options,
    Program,
    consulted,
    einsum_of_plan,
    is_optimizer,
    names_in,
    native,
    spelled,
    with_slices_spelled,
)

DTYPES = {
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *promotion.FLOAT8,
}


def is_number(value: Any) -> bool:
    """NumPy's float64 is a Python float too, but is not weak."""
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def as_array(call: str, what: str, value: Any) -> Any:
    if not isinstance(value, jax.Array) and not is_number(value):
        _foreign.refuse_sparse(value, f"{call}: {what}", "in a call that JAX traces")
        value = _native._to_array(call, what, value)
        value = value.astype(value.dtype.newbyteorder("="), copy=False)
    if not is_number(value) and value.dtype.name not in DTYPES:
        raise TypeError(f"{call}: {what} has dtype {value.dtype}, which is not supported")
    return value if isinstance(value, jax.Array) else jnp.asarray(value)


def as_operands(call: str, given: Sequence[Any]) -> list[Any]:
    return [as_array(call, f"operand {n}", value) for n, value in enumerate(given)]


def stand_in(value: Any) -> Any:
    """A tiny array of the same type and rank, on which a native function makes its checks."""
    return np.zeros((1,) * value.ndim, value.dtype) if isinstance(value, jax.Array) else value


def refuse_options(call: str, options: Mapping[str, Any]) -> None:
    for name in "out", "progress", "strip_exponent":
        if options.get(name) is not None and options[name] is not False:
            raise TypeError(f"{call}: a call that JAX traces cannot take {name}")
    if options.get("tune"):
        raise TypeError(f"{call}: only plan takes the option 'tune'")


def contract(text: str, operands: Sequence[Any], options: Options, dtype: Any) -> Any:
    """Any casts have been checked. A weak operand is rounded to the call's type, as in JAX."""
    typed = (*options, ("dtype", dtype.name), ("casting", "unsafe"))
    stored = jax.dtypes.canonicalize_dtype(dtype)
    arrays = [x.astype(stored) if promotion.is_weak(x) else x for x in operands]
    return apply(Program(text, True, typed), arrays)[0]


def einsum_type(text: str, operands: Sequence[Any], options: Mapping[str, Any]) -> Any:
    """JAX's promotion is always allowed. It refuses what `dtype` and `casting` do not allow."""
    asked = {name: options[name] for name in ("dtype", "casting") if options.get(name) is not None}
    if asked in ({}, {"casting": "safe"}):
        return promotion.result_type(*operands)
    dtype = jnp.dtype(asked.setdefault("dtype", promotion.result_type(*operands)))
    forms = [(x.shape, (dtype if promotion.is_weak(x) else x.dtype).name) for x in operands]
    _native._Program(text, True, asked).signature(forms)
    return dtype


def einsum(*arguments: Any, **options: Any) -> Any:
    refuse_options("einsum", options)
    operands = as_operands("einsum", _adapters.operands_of(arguments))
    with_shapes = _adapters.with_operands(arguments, [form_of(x).shape for x in operands])
    if is_optimizer(options.get("optimize")):
        options = consulted(True, options, _native._network(*with_shapes))
    plain, text = _native._plain_options(True, options), arguments[0]
    if not isinstance(text, _adapters.TEXT):
        if options.get("strict"):  # in the subscripts below, nothing broadcasts any more
            _native.plan(*with_shapes, strict=True)
        network = _adapters.network_of(with_shapes, tuple)
        text, plain = spelled(network), with_slices_spelled(plain, network)
    text = text.decode() if isinstance(text, bytes) else text
    return contract(text, operands, plain, einsum_type(text, operands, options))


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    refuse_options("matmul", {"out": out})
    operands = as_operands("matmul", [a, b])
    _native.matmul(*map(stand_in, operands), order=order)
    casting = casting or "same_kind"
    return einsum(*_adapters.matmul_as_einsum(operands), dtype=dtype, casting=casting, strict=True)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    operands = as_operands("tensordot", [a, b])
    _native.tensordot(stand_in(operands[0]), stand_in(operands[1]), axes)
    x, of_x, y, of_y = _adapters.tensordot_as_einsum(operands, axes)
    output = [label for label in of_x + of_y if (label in of_x) != (label in of_y)]
    return einsum(spelled(([], [of_x, of_y], output)), x, y, strict=True)


def transpose(a: Any, axes: Any) -> Any:
    return jnp.transpose(a, _adapters.permutation(a.ndim, axes))


def read_values(call: str, text: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """In the order of the program's inputs."""
    program, (inputs, written, _) = native(Program(text)), names_in(text)
    values = {name: x for name, x in given.items() if x is not None or not program.assigns(name)}
    for name, value in values.items():
        if program.assigns(name) and not is_number(value):
            raise TypeError(
                f"{call}: the program assigns {name!r}, but a call that JAX traces writes to no "
                "array; give the result another name"
            )
    if "pi" in inputs and "pi" not in written:
        values.setdefault("pi", math.pi)
    if values.keys() != set(inputs) or any(value is None for value in values.values()):
        _native.compute(text, **{name: stand_in(x) for name, x in values.items()})  # which raises

    def read(name: str, value: Any) -> Any:
        if isinstance(value, np.integer) and name in program.sizing[1]:
            value = int(value)
        return literal(value) if is_number(value) else as_array(call, repr(name), value)

    return {name: read(name, values[name]) for name in inputs}


def evaluate(text: str, values: Sequence[Any], options: Options) -> Any:
    values = promotion.without_weak_arrays(values)
    program = promotion.with_rules(Program(text, False, options), values)
    results = promotion.rounded(program, values, apply(program, values))
    return results[0] if len(results) == 1 else tuple(results)


def sort_keywords(
    call: str, text: str, given: Mapping[str, Any], named: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """A program's values and the options."""
    options = {name: named.pop(name) for name in names_in(text)[2].intersection(named)}
    refuse_options(call, options)
    for name in named.keys() & given.keys():
        raise ValueError(f"{call}: the argument {name!r} is given twice")
    return read_values(call, text, {**given, **named}), options


def compute(text: str | bytes, mapping: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
    text = text.decode() if isinstance(text, bytes) else text
    named_values, options = sort_keywords("compute", text, mapping or {}, named)
    values = [*named_values.values()]
    if is_optimizer(options.get("optimize")):
        network = native(Program(text)).network(examples(forms_of(values)))
        options = consulted(False, options, network)
    return evaluate(text, values, _native._plain_options(False, options))


def check_planned(what: str, array: Any, planned: tuple[tuple[int, ...], str]) -> None:
    """A weak array fits any type, and without 64-bit types a narrowed one fits."""
    shape, dtype = planned
    if isinstance(array, Literal):
        raise TypeError(f"plan: {what} is a number, but the plan is for an array of shape {shape}")
    if array.shape != shape:
        raise ValueError(f"plan: {what} has shape {array.shape}, but the plan is for {shape}")
    if not promotion.is_weak(array) and array.dtype != jax.dtypes.canonicalize_dtype(
        jnp.dtype(dtype)
    ):
        raise TypeError(f"plan: {what} has dtype {array.dtype}, but the plan is for {dtype}")


def is_literal(value: Any, number: int) -> bool:
    return isinstance(value, Literal) and value.value == number


def call_einsum_plan(plan: _native.Plan, given: Sequence[Any], named: dict[str, Any]) -> Any:
    refuse_options("plan", named)
    for name in named.keys() - {"out", "progress"}:
        raise TypeError(f"plan: unexpected keyword argument {name!r}")
    held = plan._constants(False)
    planned = _constants.without_constants(held, [*_native._planned_forms(plan).values()])
    if len(given) != len(planned):
        raise ValueError(f"plan: it takes {len(planned)} operands, but the call has {len(given)}")
    operands = as_operands("plan", given)
    for n, (operand, form) in enumerate(zip(operands, planned, strict=True)):
        check_planned(f"operand {n}", operand, form)
    operands = as_operands("plan", _constants.with_constants(held, operands))
    text, options = einsum_of_plan(plan)
    return contract(text, operands, options, np.dtype(jax.dtypes.canonicalize_dtype(plan.dtype)))


def call_plan(plan: _native.Plan, /, *given: Any, **named: Any) -> Any:
    refuse_options("plan", dict(plan._options))
    if plan._program is None:
        return call_einsum_plan(plan, given, named)
    text, names = plan._program
    if len(given) > len(names):
        return NotImplemented
    known = dict(zip(names, given, strict=False)) | plan._constants(False)
    values, _ = sort_keywords("plan", text, known, named)
    planned, sizes = _native._planned_forms(plan), native(Program(text)).sizing[1]
    for name in filter(planned.__contains__, values):
        value, own = values[name], planned[name]
        if isinstance(own, tuple):
            check_planned(repr(name), value, own)
        elif name in sizes and isinstance(own, int) and not is_literal(value, own):
            raise ValueError(
                f"plan: {name!r} was planned as {own}, and must be that Python number; "
                "a number in a subscript or a bound is part of the plan"
            )
        elif getattr(value, "ndim", 0) > 0:
            raise ValueError(f"plan: {name!r} has shape {value.shape}, but was planned as a number")
    return evaluate(text, [*values.values()], plan._options)


def for_forms(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """For a function that reads only shapes and types. Zeros take no memory until they are read."""
    if named.get("constants") is not None:
        return NotImplemented

    def untraced(value: Any) -> Any:
        if isinstance(value, dict):
            return {name: untraced(inner) for name, inner in value.items()}
        return np.zeros(value.shape, value.dtype) if isinstance(value, jax.core.Tracer) else value

    return function(*map(untraced, arguments), **untraced(named))


plan = functools.partial(for_forms, _native.plan)
einsum_path = functools.partial(for_forms, _native.einsum_path)
