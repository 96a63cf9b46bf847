"""The `autograd.Function` through which every call that needs a gradient goes."""

import functools
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from einsmith import _custom_ops, _native
from einsmith._custom_ops import TYPES, Tensors, as_list, describe
from einsmith._einsum_gradient import Einsum, Shapes, as_program, gradient_einsum, path_of
from einsmith._gradient import Gradient, Program, gradient_of
from einsmith._torch import is_wrapped

INEXACT = {dtype for dtype, own in TYPES.items() if own.field}
DOUBLES = (torch.float64, torch.complex128)
MOST_IN_ONE_PRODUCT = 3


@dataclass(frozen=True)
class Call:
    run: Callable[[Tensors], Any]
    meaning: Program | Callable[[Tensors], Einsum]  # of `run`, once that has accepted the tensors
    names: Sequence[str]  # of the tensors, and then of the numbers
    numbers: Sequence[Any] = ()
    memory_limit: Any = None


def needs_gradient(values: Iterable[Any]) -> bool:
    """It is false inside `Differentiable.forward`, so a native function called there runs."""
    return torch.is_grad_enabled() and any(
        isinstance(value, torch.Tensor) and value.requires_grad for value in values
    )


def is_traced(values: Iterable[Any]) -> bool:
    return any(isinstance(value, torch.Tensor) and is_wrapped(value) for value in values)


def small_shape(tensor: torch.Tensor) -> tuple[int, ...]:
    """It looks only at which sizes are 1, so a trace holds for other sizes too."""
    return tuple(1 if size == 1 else 2 for size in tensor.shape)


def example_shapes(tensors: Tensors) -> Shapes:
    """The sizes at hand, read in a way that does not tie a trace to them."""
    shapes = tuple(
        tuple(size if isinstance(size, int) else size.node.hint for size in tensor.shape)
        for tensor in tensors
    )
    depends_on_values = any(None in shape for shape in shapes)
    return tuple(map(small_shape, tensors)) if depends_on_values else shapes


def program_of(einsum: Einsum, tensors: Tensors, dtype: torch.dtype) -> Program:
    path = None
    if einsum.optimize is not True or len(tensors) > MOST_IN_ONE_PRODUCT:
        path = path_of(einsum.subscripts, example_shapes(tensors), einsum.optimize)
    casts = tuple(None if tensor.dtype == dtype else TYPES[dtype].name for tensor in tensors)
    return Program(as_program(einsum.subscripts, path, casts))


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
        context.seeded = tuple(result.dtype in INEXACT for result in results)
        context.mark_non_differentiable(*(one for one in results if one.dtype not in INEXACT))
        if not any(context.needs_input_grad) or not any(context.seeded):
            return
        context.set_materialize_grads(False)
        program, context.einsum = call.meaning, None
        if not isinstance(program, Program):
            einsum = program(tensors)
            program = program_of(einsum, tensors, results[0].dtype)
            if einsum.slices or call.memory_limit is not None:
                context.einsum = einsum
        values = [*tensors, *call.numbers]
        context.gradient_for = functools.partial(
            gradient_of, program, describe(call.names, values), context.needs_input_grad[1:]
        )
        # With fewer results to differentiate, a gradient reads only some of this one's inputs.
        context.gradient = context.gradient_for(context.seeded)
        known = {f"a{n}": value for n, value in enumerate(values)}
        known |= {f"y{n}": result for n, result in enumerate(results)}
        used = {name: value for name, value in known.items() if name in context.gradient.inputs}
        saved = {name: value for name, value in used.items() if isinstance(value, torch.Tensor)}
        context.save_for_backward(*saved.values())
        context.saved_names, context.memory_limit = list(saved), call.memory_limit
        context.numbers = {name: value for name, value in used.items() if name not in saved}
        context.forms = [(tensor.shape, tensor.dtype, tensor.device) for tensor in tensors]
        context.is_double = any(one.dtype in DOUBLES for one in (*tensors, *results))

    @staticmethod
    def backward(context: Any, *seeds: torch.Tensor | None) -> tuple[torch.Tensor | None, ...]:
        given = {f"g{n}": seed for n, seed in enumerate(seeds) if seed is not None}
        if not given:
            return (None,) * len(context.needs_input_grad)
        seeded = tuple(seed is not None for seed in seeds)
        gradient = context.gradient
        # Zeros that are differentiated themselves, as in `autograd.functional.jvp`, do take part.
        if len(given) > 1 and needs_gradient(given.values()):
            gradient = context.gradient_for(seeded, skips_zeros=False)
        elif seeded != context.seeded:
            gradient = context.gradient_for(seeded)
        values = dict(zip(context.saved_names, context.saved_tensors, strict=True))
        values |= context.numbers | given
        if context.einsum is not None:
            results = [gradient_as_einsum(context, values, n) for n in gradient.returned]
        else:
            device = next(iter(given.values())).device
            results = gradients_as_program(context, gradient, values, device)
        found = dict(zip(gradient.returned, results, strict=True))
        gradients: list[torch.Tensor | None] = [None]
        for n, (shape, dtype, device) in enumerate(context.forms):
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


# PyTorch asks for this signature in every call, and working it out is much of a small call's time.
vars(Differentiable.forward)["__signature__"] = inspect.signature(Differentiable.forward)


def apply(call: Call, tensors: Tensors) -> Any:
    results = Differentiable.apply(call, *tensors)
    return results[0] if len(results) == 1 else results


def operand_names(count: int) -> list[str]:
    return [f"x{n}" for n in range(count)]


def apply_operator(
    einsum: Einsum, tensors: Tensors, dtype: torch.dtype, limit: Any, is_gradient: bool = False
) -> torch.Tensor:
    """An einsum, as tracers see it."""

    def run(operands: Tensors) -> torch.Tensor:
        return _custom_ops.einsum(einsum, operands, dtype, limit, is_gradient)

    return apply(Call(run, lambda _: einsum, operand_names(len(tensors)), (), limit), tensors)


def gradient_as_einsum(context: Any, values: dict[str, Any], n: int) -> torch.Tensor:
    """For slices or a memory limit: an einsum is sliced, where a product in a program is not."""
    seed, (shape, dtype, _) = values["g0"], context.forms[n]
    einsum, lone_axes = gradient_einsum(context.einsum, n)
    operands = [seed if m == n else values[f"a{m}"].conj() for m in range(len(context.forms))]
    operands += [seed.new_ones(shape[axis]) for axis in lone_axes]
    result = apply_operator(einsum, operands, seed.dtype, context.memory_limit, is_gradient=True)
    return (result if dtype.is_complex else result.real).to(dtype)


def gradients_as_program(
    context: Any, gradient: Gradient, values: dict[str, Any], device: torch.device
) -> list[torch.Tensor]:
    if not gradient.returned:
        return []
    for name, extent in gradient.ones.items():
        dtype = torch.float64 if context.is_double else torch.float32
        size = 1 if extent is None else context.forms[extent[0]][0][extent[1]]
        values[name] = torch.ones((), dtype=dtype, device=device).expand(size)
    program, limit = gradient.program, context.memory_limit
    arguments = {name: value for name, value in values.items() if name in gradient.inputs}
    if not program.careful and limit is None:
        return as_list(_native.compute(program.text, arguments))
    tensors = {name: value for name, value in arguments.items() if isinstance(value, torch.Tensor)}
    numbers = {name: value for name, value in arguments.items() if name not in tensors}

    def run(operands: Tensors) -> tuple[torch.Tensor, ...]:
        arguments = dict(zip(tensors, operands, strict=True)) | numbers
        if is_traced(operands):
            return tuple(_custom_ops.compute(program, arguments, limit=limit, is_gradient=True))
        return tuple(_custom_ops.run_gradient(program, arguments, limit))

    call = Call(run, program, [*tensors, *numbers], list(numbers.values()), limit)
    return list(Differentiable.apply(call, *tensors.values()))
