"""Differentiates a native call that is no index program, by a rule for its gradients.

A rule is written with differentiable operators, which gives the higher orders. Its transpose gives
forward mode.
"""

import functools
import inspect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypeVar, cast

import torch
from torch import Tensor
from torch.autograd import forward_ad

from einsmith._torch import legacy_batches, private

Results: TypeAlias = tuple[Tensor, ...]
# The inputs and then the results, with None for each that the rule does not read.
Known: TypeAlias = Sequence[Any]
# From an input's position, what is known and each result's seed, which may be None: that input's
# gradient. It may have the shape that the input was broadcast to, and a wider type.
Pullback: TypeAlias = Callable[[int, Known, Sequence[Any]], Tensor]
Function = TypeVar("Function", bound=Callable[..., Any])


def outside_graphs(function: Function) -> Function:
    """As `torch.compiler.disable`, which would import Dynamo. Skipping our own files is not enough:
    `Function.apply` passes the tensors through `inspect`, which Dynamo would compile."""
    disabled = functools.cache(lambda: torch.compiler.disable(function))

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        return (disabled() if private.is_dynamo_imported() else function)(*arguments)

    return cast("Function", run)


@dataclass(slots=True)
class Rule:
    run: Callable[..., Any]  # takes the inputs, with autograd off
    pull: Pullback
    reads: Sequence[int] = ()  # among the inputs and the results


def fitted(gradient: Tensor, form: tuple[torch.Size, torch.dtype, torch.device]) -> Tensor:
    shape, dtype, device = form
    if gradient.is_complex() and not dtype.is_complex:
        gradient = gradient.real
    if gradient.shape != shape:
        gradient = gradient.expand(torch.broadcast_shapes(gradient.shape, shape)).sum_to_size(shape)
    return gradient.to(device, dtype)


def gradients(
    context: Any, saved: Sequence[Tensor], seeds: Sequence[Any], wanted: Sequence[int]
) -> list[Tensor]:
    known: list[Any] = [None] * len(context.forms)
    for position, tensor in zip(context.rule.reads, saved, strict=True):
        known[position] = tensor
    return [fitted(context.rule.pull(n, known, seeds), context.forms[n]) for n in wanted]


class EinsmithOperator(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(rule: Rule, *inputs: Tensor) -> Results:
        results = rule.run(*[x.clone() if private.is_zero_tensor(x) else x for x in inputs])
        return results if isinstance(results, tuple) else (results,)

    @staticmethod
    def setup_context(context: Any, arguments: Sequence[Any], results: Results) -> None:
        context.rule, known = arguments[0], [*arguments[1:], *results]
        context.forms = [(x.shape, x.dtype, x.device) for x in known]
        context.set_materialize_grads(False)
        saved = [known[n] for n in context.rule.reads]
        context.save_for_backward(*saved)
        context.save_for_forward(*saved)

    @staticmethod
    def backward(context: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        is_wanted = context.needs_input_grad[1:]
        has_seeds = any(seed is not None for seed in seeds)
        wanted = [n for n, flag in enumerate(is_wanted) if flag and has_seeds]
        found = gradients(context, context.saved_tensors, seeds, wanted)
        by_position = dict(zip(wanted, found, strict=True))
        return None, *map(by_position.get, range(len(is_wanted)))

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        moved = [n for n, tangent in enumerate(tangents) if tangent is not None]
        forms = context.forms[len(tangents) :]

        def tangent_of(result: int) -> Tensor | None:
            shape, dtype, device = forms[result]
            if not moved or not (dtype.is_floating_point or dtype.is_complex):
                return None

            def pull(seed: Tensor) -> list[Tensor]:
                seeds = [seed if n == result else None for n in range(len(forms))]
                return gradients(context, saved, seeds, moved)

            transposed = torch.func.vjp(pull, torch.zeros(shape, dtype=dtype, device=device))[1]
            return transposed([tangents[n] for n in moved])[0]

        # PyTorch turns forward mode off here, which would lose the tangents of an outer `jvp`.
        with private.set_forward_mode(True):
            saved = [forward_ad.unpack_dual(x, level=0).primal for x in context.saved_tensors]
            return tuple(map(tangent_of, range(len(forms))))

    @staticmethod
    def vmap(_: Any, axes: Any, rule: Rule, *inputs: Tensor) -> tuple[Results, Any]:
        results = apply_to_items(rule, inputs, axes[1:])
        return results, (0,) * len(results)


# `Function.apply` asks for it in every call.
vars(EinsmithOperator.forward)["__signature__"] = inspect.signature(EinsmithOperator.forward)


def map_items(
    what: str,
    run: Callable[[Sequence[Tensor]], Results],
    inputs: Sequence[Tensor],
    axes: Sequence[int | None],
) -> Results:
    """Of a batch, in which each input has its axis, or None. The results' axis is 0."""
    pairs = list(zip(inputs, axes, strict=True))
    count = next(x.shape[axis] for x, axis in pairs if axis is not None)
    if not count:
        raise ValueError(f"{what} cannot be mapped over an empty batch")
    # The gradient of each `select` would be as large as the whole batch.
    columns = [[x] * count if axis is None else x.unbind(axis) for x, axis in pairs]
    items = [run(item) for item in zip(*columns, strict=True)]
    return tuple(map(torch.stack, zip(*items, strict=True)))


def apply_to_items(rule: Rule, inputs: Sequence[Tensor], axes: Sequence[int | None]) -> Results:
    run = functools.partial(apply, rule)
    return map_items("an operator or a sparse product", run, inputs, axes)


@outside_graphs
def apply(rule: Rule, inputs: Sequence[Tensor]) -> Results:
    if legacy_batches.are_among(inputs):
        return legacy_batches.apply(functools.partial(apply_to_items, rule), inputs)
    results: Results = EinsmithOperator.apply(rule, *inputs)
    return results
