"""The `autograd.Function` through which every call goes that PyTorch differentiates or maps."""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from einsmith._native import _are_plain, _is_differentiated, _is_traced, _outline_of_values
from einsmith._program import Positions, Program
from einsmith._torch import legacy_batches, operators, private, saving
from einsmith._torch.private import transforms
from einsmith._torch.program import forms_of

Results = tuple[Tensor, ...]


@dataclass(slots=True)
class Call:
    """With `run`, the program may be a function of the result's type, to ask after the run."""

    program: Program | Callable[[torch.dtype], Program]
    run: Callable[[Sequence[Any]], Any] | None = None
    outline: bytes | None = None  # of the values, if they all have memory
    kept: Positions = ()  # what `run` returns after the results


def zero(dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.zeros((), dtype=dtype, device=device)


cached_zero = functools.cache(zero)


def mapped(
    program: Program, values: Sequence[Any], axes: Sequence[int | None]
) -> tuple[Program, list[Any]]:
    """For a batch, in which each value has its axis, or None. The results' axis is 0."""
    positions = tuple([n for n, axis in enumerate(axes) if axis is not None])
    moved = [x.movedim(axis, 0) if axis else x for x, axis in zip(values, axes, strict=True)]
    return program.then("vmap", positions), moved


def is_zero_tensor(value: Any) -> bool:
    return isinstance(value, Tensor) and private.is_zero_tensor(value)


def run_forward(call: Call, values: Sequence[Any]) -> Results:
    """Autograd is off here, so a native function that is called runs."""
    if call.outline is None and not _are_plain(values):
        values = [x.clone() if is_zero_tensor(x) else x for x in values]
    if call.run is not None:
        results = call.run(values)
        return results if isinstance(results, tuple) else (results,)
    assert isinstance(call.program, Program)
    if _is_traced(values):
        return tuple(operators.record(call.program, values))
    return call.program.run(values)


def save(context: Any, call: Call, values: Sequence[Any], outputs: Results) -> None:
    program = call.program
    outline: saving.Outline = call.outline or saving.outline_of(values)
    if not isinstance(program, Program):
        program = program(outputs[0].dtype)
    is_wanted = context.needs_input_grad[1:]
    while (needs := saving.needs_of(program, outline, is_wanted, call.kept)) is None:
        outline = forms_of(program, values)
    context.set_materialize_grads(False)
    if needs.constant:
        context.mark_non_differentiable(*[outputs[n] for n in needs.constant])
    # `torch.compile` enters a dual level without a word to Python.
    if call.run is None or call.outline is None or private.dual_level() >= 0:
        context.save_for_forward(*[x for x in values if isinstance(x, Tensor)])
    known = [*values, *outputs[0 if needs.reads_results else len(outputs) - len(call.kept) :]]
    context.save_for_backward(*[known[n] for n in needs.saved])
    # Of a tensor that it does not read, a gradient needs the shape and the type, but no strides.
    blanks: list[Any] = [None] * len(known)
    for n in needs.unsaved:
        blanks[n] = known[n].shape, known[n].dtype, (), known[n].device
    for n in needs.numbers:
        blanks[n] = known[n]
    # A call on a GPU may have operands of no axes on the CPU.
    devices = None if outputs[0].is_cpu else [values[n].device for n in needs.wanted]
    shapes = [values[n].shape for n in needs.wanted]
    context.call = program, outline, call.kept, needs, blanks, devices, shapes


def prepare_gradient(
    call: tuple[Any, ...], known: list[Any], seeded: Positions, given: Sequence[Any]
) -> tuple[Program, list[Any]]:
    """For a backward pass that is itself traced or differentiated, or is not on the CPU."""
    program, outline, kept, needs, *_ = call
    for n in needs.unsaved:
        shape, dtype, _, device = known[n]
        make = zero if private.are_transforms_active() or _is_traced(given) else cached_zero
        known[n] = make(dtype, device).expand(shape)
    # A kept value has no derivative of its own.
    if kept and (torch.is_grad_enabled() or _is_differentiated([*known, *given])):
        known, kept = known[: -len(kept)], ()
    if seeded != needs.seeded and not kept:
        # What only an unused result reads must not get zeros from a later derivative.
        reads = saving.read_backwards(
            program, outline, needs.wanted, seeded, (), needs.reads_results
        )
        known = [x if is_read else x.detach() for x, is_read in zip(known, reads, strict=True)]
    # Zeros that are differentiated themselves, as in `autograd.functional.jvp`, do take part.
    skips_zeros = len(given) == 1 or not _is_differentiated(given)
    return program.grad(needs.wanted, seeded, kept, needs.reads_results, skips_zeros), known


def backward(context: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
    program, _, kept, needs, blanks, devices, shapes = context.call
    inputs = needs.inputs
    gradients: list[Tensor | None] = [None] * (1 + inputs)
    given = [seeds[n] for n in needs.seeded if seeds[n] is not None]
    if not given:
        return tuple(gradients)
    seeded, gradient = needs.seeded, needs.gradient
    if len(given) < len(seeded):
        seeded = tuple(n for n in seeded if seeds[n] is not None)
        gradient = program.grad(needs.wanted, seeded, kept, needs.reads_results)
    known, saved = blanks.copy(), context.saved_tensors
    for n, position in enumerate(needs.saved):
        known[position] = saved[n]
    if devices is None and _are_plain((*given, *saved)):
        known[inputs:inputs] = given
        found = gradient.run(known)
    else:
        gradient, known = prepare_gradient(context.call, known, seeded, given)
        found = apply(gradient, [*known[:inputs], *given, *known[inputs:]])
    for n, position in enumerate(needs.wanted):
        own = found[n] if devices is None else found[n].to(devices[n])
        gradients[1 + position] = own if own.shape == shapes[n] else own.expand(shapes[n])
    return tuple(gradients)


def jvp(context: Any, _: None, *tangents: Tensor | None) -> tuple[Any, ...]:
    program, _, _, needs, blanks, *_ = context.call
    count = len(needs.seeded) + len(needs.constant)
    moved = tuple(n for n, tangent in enumerate(tangents) if tangent is not None)
    if not moved or not needs.seeded:
        return (None,) * count
    # PyTorch turns forward mode off here, which would lose the tangents of an outer `jvp`.
    with private.set_forward_mode(True):
        primals = (forward_ad.unpack_dual(x, level=0).primal for x in context.saved_tensors)
        values = [blanks[n] if n in needs.numbers else next(primals) for n in range(len(tangents))]
        found = apply(program.then("jvp", moved), [*values, *(tangents[n] for n in moved)])
    return tuple(found[n] if n in needs.seeded else None for n in range(count))


class Einsmith(torch.autograd.Function):  # type: ignore[misc]
    """The profiler and a tensor's `grad_fn` show the names of these classes."""

    @staticmethod
    def forward(context: Any, call: Call, *values: Any) -> Results:
        outputs = run_forward(call, values)
        save(context, call, values, outputs)
        return outputs

    backward = staticmethod(backward)
    jvp = staticmethod(jvp)


class EinsmithTransformed(torch.autograd.Function):  # type: ignore[misc]
    """The same in the form that `torch.func` needs, which takes several times as long to call."""

    @staticmethod
    def forward(call: Call, *values: Any) -> Results:
        return run_forward(call, values)

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], outputs: Results) -> None:
        save(context, inputs[0], inputs[1:], outputs)

    backward = staticmethod(backward)
    jvp = staticmethod(jvp)

    @staticmethod
    def vmap(_: Any, axes: Any, call: Call, *values: Any) -> tuple[Results, Any]:
        assert isinstance(call.program, Program)  # as for all traced values
        results = apply(*mapped(call.program, values, axes[1:]))
        return results, (0,) * len(results)


# `Function.apply` asks for it in every call.
vars(EinsmithTransformed.forward)["__signature__"] = inspect.signature(EinsmithTransformed.forward)


# PyTorch takes several times a small call's time to lead `EinsmithTransformed` through a transform.
# For the two commonest, `torch.vmap` and `torch.func.grad`, these do the same directly.


def apply_under_vmap(program: Program, values: Sequence[Any], level: int) -> Results:
    inner, axes = list(values), [None] * len(values)
    for n, value in enumerate(values):
        if isinstance(value, Tensor):
            inner[n], axes[n] = transforms.unwrap_batch(transforms.unwrap_if_dead(value), level)
    transform = transforms.pop()
    try:
        if axes.count(None) == len(axes):
            return apply(program, inner)
        results = apply(*mapped(program, inner, axes))
    finally:
        transforms.push(transform)
    return tuple([transforms.wrap_batch(result, 0, level) for result in results])


def requires_grad(values: Sequence[Any]) -> bool:
    return True in [getattr(value, "requires_grad", False) for value in values]


class EinsmithUnderGrad(transforms.OneLevelFunction if transforms else object):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, call: tuple[Program, int, bool, bool], *values: Any) -> Results:
        program, level, has_gradients, has_tangents = call
        inner = [transforms.unwrap_grad(x, level) if isinstance(x, Tensor) else x for x in values]
        transform = transforms.pop()
        try:
            outline = _outline_of_values(inner)
            if outline and private.dual_level() < 0 and not requires_grad(inner):
                results = program.run(inner)
            else:
                # The outer levels see the call, so they get their modes back.
                with torch.set_grad_enabled(has_gradients), private.set_forward_mode(has_tangents):
                    results = apply(program, inner)
                outline = outline or saving.outline_of(inner)
        finally:
            transforms.push(transform)
        outputs = tuple([transforms.wrap_grad(result, level) for result in results])
        save(context, Call(program, outline=outline), values, outputs)
        return outputs

    backward = staticmethod(backward)
    jvp = staticmethod(jvp)


def apply_under_grad(program: Program, values: Sequence[Any], transform: Any) -> Results:
    grad = transforms.as_grad(transform)
    lifted = [
        transforms.lift(grad, transforms.unwrap_if_dead(x)) if isinstance(x, Tensor) else x
        for x in values
    ]
    has_gradients = torch.is_grad_enabled() and transforms.had_gradients(grad)
    call = program, transform.level(), has_gradients, private.is_forward_mode_enabled()
    was_allowed = transforms.is_one_level_allowed()
    transforms.allow_one_level(True)
    try:
        results: Results = EinsmithUnderGrad.apply(call, *lifted)
        return results
    finally:
        transforms.allow_one_level(was_allowed)


def apply_call(call: Call, values: Sequence[Any]) -> Results:
    """The results, and then the kept values."""
    function = EinsmithTransformed if private.are_transforms_active() else Einsmith
    outputs: Results = function.apply(call, *values)
    return outputs


def apply_transformed(program: Program, values: Sequence[Any]) -> Results:
    transform = transforms and transforms.peek()
    kind = transform and transform.key()
    if transform is not None and kind == transforms.VMAP:
        return apply_under_vmap(program, values, transform.level())
    if transform is not None and kind == transforms.GRAD:
        return apply_under_grad(program, values, transform)
    return apply_call(Call(program), values)


def apply(program: Program, values: Sequence[Any]) -> Results:
    """Runs the program on tensors of any kind."""
    if _are_plain(values):
        return program.run(values)
    if legacy_batches.are_among(values):
        return legacy_batches.apply(lambda *batch: apply(*mapped(program, *batch)), values)
    return apply_transformed(program, values)


def apply_under_autograd(program: Program, values: Sequence[Any]) -> Results | None:
    """If nothing below autograd wants to see the call, it need not be dispatched again."""
    if not private.count_dispatch_modes() and _are_plain(values):
        return program.run(values)
    return apply(program, values) if _is_differentiated(values) else None


operators.intercept("Autograd", apply_under_autograd)
if private.TRANSFORMS_KEY is not None:
    operators.intercept(private.TRANSFORMS_KEY, apply_transformed)


def apply_keeping(
    program: Program, values: Sequence[Any], outline: bytes | None, progress: Any
) -> Results:
    """On tensors that are not traced. It also keeps what the planner chooses, for the gradient."""
    wanted = tuple([n for n, value in enumerate(values) if getattr(value, "requires_grad", False)])
    kept: Positions = ()
    if wanted and torch.is_grad_enabled():
        kept = saving.worth_keeping(program, values, outline or saving.outline_of(values), wanted)
    run = functools.partial(program.keep(kept).run, progress=progress)
    outputs = apply_call(Call(program, run, outline, kept), values)
    return outputs[: len(outputs) - len(kept)]
