"""Calls on PyTorch tensors that need a gradient, or that a tracer has wrapped."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from einsmith import _adapters, _custom_ops, _native
from einsmith._custom_ops import Tensors, as_list, describe, stand_in, symbol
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
NOT_FOR_STAND_INS = ("strict", "memory_limit", "progress")
MOST_IN_ONE_PRODUCT = 3


@dataclass(frozen=True)
class Call:
    run: Callable[[Tensors], Any]
    program: Callable[[Tensors], str]  # that does the same
    names: Sequence[str]  # of the tensors, and then of the numbers
    numbers: Sequence[Any] = ()
    memory_limit: Any = None
    subscripts: Callable[[Tensors], str] | None = None  # of an einsum


class Differentiable(torch.autograd.Function):  # type: ignore[misc]
    generate_vmap_rule = True

    @staticmethod
    def forward(call: Call, *tensors: torch.Tensor) -> tuple[torch.Tensor, ...]:
        # Some of PyTorch's gradients, such as that of `sgn`, are zeros without memory.
        stored = [tensor.clone() if tensor._is_zerotensor() else tensor for tensor in tensors]
        return tuple(as_list(call.run(stored)))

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
        context.memory_limit = call.memory_limit
        has_limit = call.memory_limit is not None
        context.subscripts = call.subscripts(tensors) if call.subscripts and has_limit else None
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
        if context.subscripts is not None:
            found = {n: gradient_as_einsum(context, values, n) for n in gradient.returned}
        elif gradient.returned:
            arguments = {name: value for name, value in values.items() if name in gradient.inputs}
            results = as_list(
                within(context.memory_limit, _native.compute, gradient.text, arguments)
            )
            found = dict(zip(gradient.returned, results, strict=True))
        gradients: list[torch.Tensor | None] = [None]
        for n, (shape, dtype, device) in enumerate(forms):
            if n in found or not context.needs_input_grad[n + 1]:
                gradients.append(found[n].to(device) if n in found else None)
            else:
                gradients.append(torch.zeros(shape, dtype=dtype, device=device))
        return tuple(gradients)

    @staticmethod
    def jvp(*_: Any) -> None:
        raise NotImplementedError(
            "einsmith has no forward-mode differentiation; "
            "use jacrev for jacfwd, and jacrev(jacrev(f)) for hessian(f)"
        )


def within(limit: Any, function: Callable[..., Any], *arguments: Any) -> Any:
    """Drops a limit that cannot be met. A compiled graph would learn that too late."""
    if limit is not None and not torch.compiler.is_compiling():
        with contextlib.suppress(MemoryError):
            return function(*arguments, memory_limit=limit)
    return function(*arguments)


def gradient_as_einsum(context: Any, values: dict[str, Any], n: int) -> torch.Tensor:
    """For a memory limit: an einsum is sliced to fit, where a product in a program is not."""
    inputs, output = context.subscripts.split("->")
    terms, seed, (shape, dtype, _) = inputs.split(","), values["g0"], context.forms[n]
    factors = [(output, seed)]
    factors += [(term, values[f"a{m}"].conj()) for m, term in enumerate(terms) if m != n]
    for label, size in zip(terms[n], shape, strict=True):
        if not any(label in term for term, _ in factors):
            factors.append((label, seed.new_ones(size)))
    subscripts = ",".join(term for term, _ in factors) + "->" + terms[n]
    result = within(context.memory_limit, _native.einsum, subscripts, *(x for _, x in factors))
    return (result if dtype.is_complex else result.real).to(dtype)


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


def torch_dtype(dtype: Any) -> torch.dtype:
    if isinstance(dtype, torch.dtype):
        return dtype
    return torch.bfloat16 if str(dtype) == "bfloat16" else getattr(torch, np.dtype(dtype).name)


def small_shape(tensor: torch.Tensor) -> tuple[int, ...]:
    """It looks only at which sizes are 1, so a trace holds for other sizes too."""
    return tuple(1 if size == 1 else 2 for size in tensor.shape)


def example_shapes(tensors: Tensors) -> tuple[tuple[int, ...], ...]:
    """The sizes at hand, read in a way that does not tie a trace to them."""
    shapes = tuple(
        tuple(size if isinstance(size, int) else size.node.hint for size in tensor.shape)
        for tensor in tensors
    )
    depends_on_values = any(None in shape for shape in shapes)
    return tuple(map(small_shape, tensors)) if depends_on_values else shapes


def refuse_broadcasts(arguments: Sequence[Any], tensors: Tensors) -> None:
    """The second try only gives the error its true sizes."""
    with contextlib.suppress(ValueError):
        _native.plan(*_adapters.with_operands(arguments, [*map(small_shape, tensors)]), strict=True)
        return
    _native.plan(*_adapters.with_operands(arguments, example_shapes(tensors)), strict=True)


def check_einsum(arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
    """Refuses what the native function would, without reading any tensor."""
    tensors = _adapters.operands_of(arguments)
    _native._network(*_adapters.with_operands(arguments, example_shapes(tensors)))
    if options.get("strict"):
        refuse_broadcasts(arguments, tensors)
    tried = {name: value for name, value in options.items() if name not in NOT_FOR_STAND_INS}
    if not isinstance(tried.get("optimize"), bool | str | list | tuple):
        tried.pop("optimize", None)  # an optimiser may remember the sizes that it was asked about
    if tried:
        _native.einsum(*_adapters.with_operands(arguments, [*map(stand_in, tensors)]), **tried)


def explicit_subscripts(arguments: Sequence[Any]) -> str:
    _, inputs, output = _adapters.network_of(arguments, small_shape)
    return (
        ",".join("".join(map(symbol, term)) for term in inputs)
        + "->"
        + "".join(map(symbol, output))
    )


def reversed_axes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.permute(list(range(tensor.ndim))[::-1])


def whole_bytes(limit: Any) -> Any:
    """The custom operators take no float, such as 1e9."""
    return int(min(limit, 2**62)) if isinstance(limit, float) else limit


def traced_einsum(arguments: Sequence[Any], options: Mapping[str, Any]) -> torch.Tensor:
    check_einsum(arguments, options)
    tensors = _adapters.operands_of(arguments)
    inputs, output = explicit_subscripts(arguments).split("->")
    order = options.get("order")
    is_column_major = order in ("F", "f") or (
        order in ("A", "a") and all(reversed_axes(tensor).is_contiguous() for tensor in tensors)
    )
    if (dtype := options.get("dtype")) is not None:
        tensors = [tensor.to(torch_dtype(dtype)) for tensor in tensors]
    subscripts = f"{inputs}->{output[::-1] if is_column_major else output}"
    result = _custom_ops.einsum(subscripts, tensors, whole_bytes(options.get("memory_limit")))
    # PyTorch would refuse a later write to a view that `Differentiable` returns.
    return reversed_axes(result).detach() if is_column_major else result


def view_for(arguments: Sequence[Any], options: Mapping[str, Any]) -> torch.Tensor | None:
    """A transpose or diagonal. PyTorch must make it, to follow what is written through it."""
    tensor, *others = _adapters.operands_of(arguments) or [None]
    if others or not isinstance(tensor, torch.Tensor) or is_sparse(tensor):
        return None
    if options.get("dtype") is not None or options.get("order") in ("C", "c", "F", "f"):
        return None
    _, [term], output = _adapters.network_of(arguments, lambda one: example_shapes([one])[0])
    if sorted(output) != sorted(set(term)):
        return None
    check_einsum(arguments, options)
    for label in output:
        while term.count(label) > 1:
            first, second, *_ = (axis for axis, one in enumerate(term) if one == label)
            tensor = tensor.diagonal(0, first, second)
            term = [*term[:first], *term[first + 1 : second], *term[second + 1 :], label]
    return tensor.permute([term.index(label) for label in output])


def einsum_into(out: torch.Tensor, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """For traced operands. As in the native function, `out` has a say in the type."""
    tensors = [as_tensor(one) for one in _adapters.operands_of(arguments)]
    arguments = _adapters.with_operands(arguments, tensors)
    check_einsum(arguments, options | {"out": stand_in(out)})
    if options.get("dtype") is None:
        vectors = [stand_in(tensor.new_empty(1)) for tensor in (*tensors, out)]
        options["dtype"] = _native.einsum(",".join("i" * len(vectors)) + "->i", *vectors).dtype
    result = einsum(*arguments, **options)
    if result.shape != out.shape:
        shapes = example_shapes([out, result])
        raise ValueError("einsum: out has shape {}, but the result has {}".format(*shapes))
    return out.copy_(result)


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


def is_traced(values: Iterable[Any]) -> bool:
    return any(isinstance(value, torch.Tensor) and is_wrapped(value) for value in values)


def is_sparse(value: Any) -> bool:
    return hasattr(value, "nnz") or getattr(value, "layout", torch.strided) != torch.strided


def apply_einsum(
    run: Callable[[Tensors], Any],
    arguments: Callable[[Tensors], Sequence[Any]],
    given: Sequence[Any],
    memory_limit: Any = None,
) -> Any:
    """`arguments` gives those of an einsum that does as `run` does, once that has accepted them."""
    if any(map(is_sparse, given)):
        return NotImplemented

    def subscripts(tensors: Tensors) -> str:
        return explicit_subscripts(arguments(tensors))

    def program(tensors: Tensors) -> str:
        is_network = len(tensors) > MOST_IN_ONE_PRODUCT
        return program_of_einsum(
            subscripts(tensors), example_shapes(tensors) if is_network else None
        )

    call = Call(run, program, [f"x{n}" for n in range(len(given))], (), memory_limit, subscripts)
    return apply(call, [as_tensor(one) for one in given])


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
        options.get("memory_limit"),
    )
    return apply(call, list(operands.values()))


# The native functions of these names call the rest.


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    given = _adapters.operands_of(arguments)
    if options.get("strip_exponent") or any(map(is_sparse, given)):
        return NotImplemented
    if out is not None:
        can_copy = is_traced(given) and isinstance(out, torch.Tensor)
        return einsum_into(out, arguments, options) if can_copy else NotImplemented
    if (view := view_for(arguments, options)) is not None:
        if options.get("progress") is not None:
            options["progress"](1.0)
        return view
    arguments_for = functools.partial(_adapters.with_operands, arguments)

    def run(tensors: Tensors) -> Any:
        if is_traced(tensors):
            return traced_einsum(arguments_for(tensors), options)
        return _native.einsum(*arguments_for(tensors), **options)

    return apply_einsum(run, arguments_for, given, options.get("memory_limit"))


def compute(text: str, /, *mappings: Any, **named: Any) -> Any:
    if len(mappings) > 1 or not all(hasattr(mapping, "keys") for mapping in mappings):
        return NotImplemented

    def run(tensors: dict[str, Any], numbers: dict[str, Any], options: dict[str, Any]) -> Any:
        if not is_traced(tensors.values()):
            return _native.compute(text, tensors | numbers, **options)
        names = " ".join([*tensors, *numbers])
        values = list(tensors.values()), list(numbers.values())
        strict, limit = bool(options.get("strict")), whole_bytes(options.get("memory_limit"))
        return tuple(_custom_ops.compute(text, names, *values, strict, limit))

    return apply_program(run, text, dict(*mappings), named)


def apply_product(
    native: Callable[..., Any],
    arguments: Callable[[Tensors], Sequence[Any]],
    given: Sequence[Any],
    **options: Any,
) -> Any:
    def run(tensors: Tensors) -> Any:
        if not is_traced(tensors):
            return native(*tensors, **options)
        native(*map(stand_in, tensors), **options)  # which checks all but the sizes
        return traced_einsum(arguments(tensors), options | {"strict": True})

    return apply_einsum(run, arguments, given)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None:
        return NotImplemented
    options = {"dtype": dtype, "order": order, "casting": casting}
    return apply_product(_native.matmul, _adapters.matmul_as_einsum, [a, b], **options)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    arguments = functools.partial(_adapters.tensordot_as_einsum, axes=axes)
    return apply_product(functools.partial(_native.tensordot, axes=axes), arguments, [a, b])


def transpose(a: Any, axes: Any) -> Any:
    if not isinstance(a, torch.Tensor) or is_sparse(a):
        return NotImplemented
    return a.permute(_adapters.permutation(a.ndim, axes))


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
    arguments, _, memory_limit, strips_exponent = plan._recipe
    if strips_exponent or named.get("out") is not None:
        return NotImplemented
    arguments_for = functools.partial(_adapters.with_operands, arguments)
    return apply_einsum(lambda tensors: plan(*tensors, **named), arguments_for, given, memory_limit)


def for_layouts(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A function that reads no values has no gradient to lose."""
    if not torch.is_grad_enabled():
        return NotImplemented
    with torch.no_grad():
        return function(*arguments, **named)


plan = functools.partial(for_layouts, _native.plan)
einsum_path = functools.partial(for_layouts, _native.einsum_path)
