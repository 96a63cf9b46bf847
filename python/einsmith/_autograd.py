"""`einsum` and `compute` on PyTorch tensors that need a gradient, or that a tracer has wrapped."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from einsmith import _adapters, _custom_ops, _native
from einsmith._custom_ops import Tensors, as_list, describe, symbol
from einsmith._gradient import gradient_of
from einsmith._torch import is_wrapped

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
    return value if isinstance(value, torch.Tensor) else torch.from_numpy(np.array(value))


def explicit_subscripts(arguments: Sequence[Any]) -> str:
    """It looks only at which sizes are 1, so a trace holds for other sizes too."""
    _, inputs, output = _adapters.network_of(
        arguments, lambda x: [1 if n == 1 else 2 for n in x.shape]
    )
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


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    given = _adapters.operands_of(arguments)
    is_traced = any(isinstance(one, torch.Tensor) and is_wrapped(one) for one in given)
    is_sparse = any(getattr(one, "layout", torch.strided) != torch.strided for one in given)
    if is_sparse or options.get("strip_exponent") or (out is not None and not is_traced):
        return NotImplemented
    operands = [as_tensor(one) for one in given]

    def subscripts_for(tensors: Tensors) -> str:
        return explicit_subscripts(_adapters.with_operands(arguments, tensors))

    def run(tensors: Tensors) -> Any:
        if not any(map(is_wrapped, tensors)):
            return _native.einsum(*_adapters.with_operands(arguments, tensors), **options)
        if (dtype := options.get("dtype")) is not None:
            dtype = (
                dtype if isinstance(dtype, torch.dtype) else getattr(torch, np.dtype(dtype).name)
            )
            tensors = [tensor.to(dtype) for tensor in tensors]
        return _custom_ops.einsum(
            subscripts_for(tensors), list(tensors), options.get("memory_limit")
        )

    def program(tensors: Tensors) -> str:
        is_network = len(tensors) > MOST_IN_ONE_PRODUCT
        shapes = tuple(tuple(map(int, tensor.shape)) for tensor in tensors) if is_network else None
        return program_of_einsum(subscripts_for(tensors), shapes)

    result = apply(Call(run, program, [f"x{n}" for n in range(len(operands))]), operands)
    return result if out is None else out.copy_(result)


def compute(text: str, arguments: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
    inputs = _native._program_inputs(text)
    assigned = [
        name for name in (*(arguments or {}), *named) if _native._program_assigns(text, name)
    ]
    options = {
        name: named.pop(name) for name in OPTIONS if name in named and name not in inputs + assigned
    }
    values = {
        name: value for name, value in {**(arguments or {}), **named}.items() if value is not None
    }
    numbers = {name: value for name, value in values.items() if type(value) in NUMBERS}
    operands = {name: as_tensor(value) for name, value in values.items() if name not in numbers}
    if options.pop("out", None) is not None or any(name in assigned for name in operands):
        return NotImplemented
    names = [*operands, *numbers]

    def run(tensors: Tensors) -> Any:
        if not any(map(is_wrapped, tensors)):
            return _native.compute(
                text, dict(zip(operands, tensors, strict=True)) | numbers, **options
            )
        strict, limit = options.get("strict", False), options.get("memory_limit")
        return tuple(
            _custom_ops.compute(
                text, " ".join(names), list(tensors), list(numbers.values()), strict, limit
            )
        )

    return apply(Call(run, lambda _: text, names, list(numbers.values())), list(operands.values()))
