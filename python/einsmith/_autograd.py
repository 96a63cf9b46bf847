"""Calls on PyTorch tensors that need a gradient, or that a tracer has wrapped."""

import contextlib
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from einsmith import _adapters, _custom_ops, _native
from einsmith._custom_ops import Tensors, as_list, describe, symbol
from einsmith._gradient import gradient_of
from einsmith._torch import bfloat16_from_bits, is_wrapped

CASTS = {
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    torch.complex64: "c64",
    torch.complex128: "c128",
}
NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
OPTIONS = ("out", "strict", "memory_limit", "progress")
MOST_IN_ONE_PRODUCT = 3


@dataclass(frozen=True)
class Call:
    run: Callable[[Tensors], Any]
    program: Callable[[Tensors], str]  # that does the same
    names: Sequence[str]  # of the tensors, and then of the numbers
    numbers: Sequence[Any] = ()


class Differentiable(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(call: Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return tuple(as_list(call.run(tensors)))

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], results: Tensors) -> None:
        call, *tensors = inputs
        values = [*tensors, *call.numbers]
        context.mark_non_differentiable(*(one for one in results if one.dtype not in CASTS))
        if not any(context.needs_input_grad):
            return
        needs = zip(tensors, context.needs_input_grad[1:], strict=True)
        gradient = gradient_of(
            call.program(tensors),
            describe(call.names, values),
            tuple(CASTS[tensor.dtype] if is_needed else None for tensor, is_needed in needs),
            any(result.is_complex() for result in results),
        )
        known = {f"a{n}": value for n, value in enumerate(values)}
        known |= zip(gradient.results, results, strict=True)
        used = {name: value for name, value in known.items() if name in gradient.inputs}
        saved = {name: value for name, value in used.items() if isinstance(value, torch.Tensor)}
        context.save_for_backward(*saved.values())
        context.gradient, context.saved_names = gradient, list(saved)
        context.numbers = {name: value for name, value in used.items() if name not in saved}
        context.forms = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]

    @staticmethod
    def backward(context: Any, *seeds: torch.Tensor) -> tuple[torch.Tensor | None, ...]:
        gradient, forms = context.gradient, context.forms
        values = dict(zip(context.saved_names, context.saved_tensors, strict=True))
        values |= context.numbers | {f"g{n}": seed for n, seed in enumerate(seeds)}
        is_double = any(dtype in (torch.float64, torch.complex128) for _, dtype, _ in forms)
        for name, extent in gradient.ones.items():
            one = torch.ones(
                (), dtype=torch.float64 if is_double else torch.float32, device=seeds[0].device
            )
            values[name] = one.expand(1 if extent is None else forms[extent[0]][0][extent[1]])
        found = {}
        if gradient.returned:
            arguments = {name: value for name, value in values.items() if name in gradient.inputs}
            results = as_list(_native.compute(gradient.text, arguments))
            found = dict(zip(gradient.returned, results, strict=True))
        gradients: list[torch.Tensor | None] = [None]
        for n, (shape, dtype, device) in enumerate(forms):
            if n in found or not context.needs_input_grad[n + 1]:
                gradients.append(found[n].to(device) if n in found else None)
            else:
                gradients.append(torch.zeros(shape, dtype=dtype, device=device))
        return tuple(gradients)


def apply(call: Call, tensors: Tensors) -> Any:
    results = Differentiable.apply(call, *tensors)
    return results[0] if len(results) == 1 else results


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return bfloat16_from_bits(array.copy("K").view(np.int16))
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))


def listed_axes(axes: Any) -> list[int]:
    return [int(axis) for axis in np.ravel(axes)]


def torch_dtype(dtype: Any) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    return torch.bfloat16 if str(dtype) == "bfloat16" else getattr(torch, np.dtype(dtype).name)


def small_shape(tensor: torch.Tensor) -> tuple[int, ...]:
    """It looks only at which sizes are 1, so a trace holds for other sizes too."""
    return tuple(1 if size == 1 else 2 for size in tensor.shape)


def whole_shape(tensor: torch.Tensor) -> tuple[int, ...]:
    return tuple(map(int, tensor.shape))


def refuse_broadcasts(arguments: Sequence[Any], tensors: Tensors) -> None:
    """The second try only gives the error its true sizes."""
    with contextlib.suppress(ValueError):
        _native.plan(*_adapters.with_operands(arguments, [*map(small_shape, tensors)]), strict=True)
        return
    _native.plan(*_adapters.with_operands(arguments, [*map(whole_shape, tensors)]), strict=True)


def explicit_subscripts(arguments: Sequence[Any]) -> str:
    _, inputs, output = _adapters.network_of(arguments, small_shape)
    return (
        ",".join("".join(map(symbol, term)) for term in inputs)
        + "->"
        + "".join(map(symbol, output))
    )


@functools.lru_cache(maxsize=256)
def program_of_einsum(subscripts: str, shapes: tuple[tuple[int, ...], ...] | None) -> str:
    """Given shapes, it follows a path, so that the operands' gradients share their work."""
    inputs, output = subscripts.split("->")
    terms = [(f"x{n}", term) for n, term in enumerate(inputs.split(","))]
    path = (
        [range(len(terms))] if shapes is None else _native.einsum_path(subscripts, *shapes)[0][1:]
    )

    def element(name: str, labels: Sequence[str]) -> str:
        return f"{name}[{','.join(f'k{ord(label)}' for label in labels)}]"

    lines: list[str] = []
    for positions in path:
        factors = [terms.pop(position) for position in sorted(positions, reverse=True)]
        later = set(output).union(*(term for _, term in terms))
        labels = dict.fromkeys(label for _, term in factors for label in term)
        kept = "".join(label for label in labels if label in later) if terms else output
        summed = [label for label in labels if label not in kept]
        product = " * ".join(element(*factor) for factor in factors)
        terms.append((f"t{len(lines)}", kept))
        lines.append(
            f"{element(*terms[-1])} = {element('sum', summed) if summed else ''}({product})"
        )
    return "\n".join(lines)


def needs_gradient(values: Iterable[Any]) -> bool:
    """It is false inside `Differentiable.forward`, so a native function called there runs."""
    return torch.is_grad_enabled() and any(
        isinstance(value, torch.Tensor) and value.requires_grad for value in values
    )


def is_sparse(value: Any) -> bool:
    return hasattr(value, "nnz") or getattr(value, "layout", torch.strided) != torch.strided


def apply_einsum(
    run: Callable[[Tensors], Any],
    arguments: Callable[[Tensors], Sequence[Any]],
    given: Sequence[Any],
) -> Any:
    """`arguments` gives those of an einsum that does as `run` does, once that has accepted them."""
    if any(map(is_sparse, given)):
        return NotImplemented

    def program(tensors: Tensors) -> str:
        is_network = len(tensors) > MOST_IN_ONE_PRODUCT
        shapes = tuple(map(whole_shape, tensors)) if is_network else None
        return program_of_einsum(explicit_subscripts(arguments(tensors)), shapes)

    names = [f"x{n}" for n in range(len(given))]
    return apply(Call(run, program, names), [as_tensor(one) for one in given])


def apply_program(
    run: Callable[[dict[str, Any], dict[str, Any], dict[str, Any]], Any],
    text: str,
    arguments: Mapping[str, Any],
    named: dict[str, Any],
) -> Any:
    """`run` takes the tensors, the numbers and the options, each by name."""
    inputs = _native._program_inputs(text)
    assigned = [name for name in (*arguments, *named) if _native._program_assigns(text, name)]
    options = {
        name: named.pop(name) for name in OPTIONS if name in named and name not in inputs + assigned
    }
    if any(name in arguments for name in named):  # which the native function refuses
        return NotImplemented
    values = {name: value for name, value in {**arguments, **named}.items() if value is not None}
    numbers = {name: value for name, value in values.items() if type(value) in NUMBERS}
    operands = {name: as_tensor(value) for name, value in values.items() if name not in numbers}
    if options.pop("out", None) is not None or any(name in assigned for name in operands):
        return NotImplemented
    call = Call(
        lambda tensors: run(dict(zip(operands, tensors, strict=True)), numbers, options),
        lambda _: text,
        [*operands, *numbers],
        list(numbers.values()),
    )
    return apply(call, list(operands.values()))


# The native functions of these names call the rest.


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    given = _adapters.operands_of(arguments)
    is_traced = any(isinstance(one, torch.Tensor) and is_wrapped(one) for one in given)
    if options.get("strip_exponent") or (out is not None and not is_traced):
        return NotImplemented
    arguments_for = functools.partial(_adapters.with_operands, arguments)

    def run(tensors: Tensors) -> Any:
        if not any(map(is_wrapped, tensors)):
            return _native.einsum(*arguments_for(tensors), **options)
        if options.get("strict"):
            refuse_broadcasts(arguments, tensors)
        if (dtype := options.get("dtype")) is not None:
            tensors = [tensor.to(torch_dtype(dtype)) for tensor in tensors]
        subscripts = explicit_subscripts(arguments_for(tensors))
        return _custom_ops.einsum(subscripts, list(tensors), options.get("memory_limit"))

    result = apply_einsum(run, arguments_for, given)
    return result if out is None or result is NotImplemented else out.copy_(result)


def compute(text: str, /, *mappings: Any, **named: Any) -> Any:
    if len(mappings) > 1 or not all(hasattr(mapping, "keys") for mapping in mappings):
        return NotImplemented

    def run(tensors: dict[str, Any], numbers: dict[str, Any], options: dict[str, Any]) -> Any:
        if not any(map(is_wrapped, tensors.values())):
            return _native.compute(text, tensors | numbers, **options)
        names = " ".join([*tensors, *numbers])
        values = list(tensors.values()), list(numbers.values())
        strict, limit = options.get("strict", False), options.get("memory_limit")
        return tuple(_custom_ops.compute(text, names, *values, strict, limit))

    return apply_program(run, text, dict(*mappings), named)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None or not needs_gradient([a, b]):
        return NotImplemented

    def run(tensors: Tensors) -> Any:
        return _native.matmul(tensors[0], tensors[1], dtype=dtype, order=order, casting=casting)

    def arguments(tensors: Tensors) -> list[Any]:
        i, k = (label * (tensor.ndim > 1) for label, tensor in zip("ik", tensors, strict=True))
        return [f"...{i}j,...j{k}->...{i}{k}", *tensors]

    return apply_einsum(run, arguments, [a, b])


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    if not needs_gradient([a, b]):
        return NotImplemented

    def arguments(tensors: Tensors) -> list[Any]:
        x, y = tensors
        try:
            pair = range(-operator.index(axes), 0), range(axes)
        except TypeError:
            pair = axes
        of_x, of_y = list(range(x.ndim)), list(range(x.ndim, x.ndim + y.ndim))
        for in_x, in_y in zip(*map(listed_axes, pair), strict=True):
            of_y[in_y] = of_x[in_x]
        return [x, of_x, y, of_y]  # the labels that occur once stay, in rising order

    return apply_einsum(lambda xs: _native.tensordot(xs[0], xs[1], axes), arguments, [a, b])


def transpose(a: Any, axes: Any) -> Any:
    if not needs_gradient([a]) or is_sparse(a):
        return NotImplemented
    _native.transpose(np.broadcast_to(0, a.shape), axes)  # which checks the axes
    return a.permute(listed_axes(range(a.ndim)[::-1] if axes is None else axes))


def call_plan(plan: _native.Plan, /, *given: Any, **named: Any) -> Any:
    if not needs_gradient([*given, *named.values()]):
        return NotImplemented
    if plan._program is not None:
        text, names = plan._program
        if len(given) > len(names):
            return NotImplemented
        return apply_program(
            lambda tensors, numbers, options: plan(**tensors, **numbers, **options),
            text,
            dict(zip(names, given, strict=False)),
            named,
        )
    arguments, _, _, strips_exponent = plan._recipe
    if strips_exponent or named.get("out") is not None:
        return NotImplemented
    arguments_for = functools.partial(_adapters.with_operands, arguments)
    return apply_einsum(lambda tensors: plan(*tensors, **named), arguments_for, given)


def for_layouts(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A function that reads no values has no gradient to lose."""
    if not torch.is_grad_enabled():
        return NotImplemented
    with torch.no_grad():
        return function(*arguments, **named)


plan = functools.partial(for_layouts, _native.plan)
einsum_path = functools.partial(for_layouts, _native.einsum_path)
