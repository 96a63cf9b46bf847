"""Layer, group and batch norms."""

import math
from collections.abc import Sequence
from typing import Any

from einsmith._backend.expressions import Expr, call, require, wide
from einsmith._backend.operators.reductions import part
from einsmith._backend.operators.views import reshaped
from einsmith._backend.positions import Position, reduce
from einsmith._backend.table import translates
from einsmith._backend.writer import View, Writer


def affine(value: Expr, weight: View | None, bias: View | None, *at: Position) -> Expr:
    value = value if weight is None else value * weight.wide(*at)
    return value if bias is None else value + bias.wide(*at)


def normalised(
    w: Writer, x: View, axes: Sequence[int], weight: View | None, bias: View | None, eps: float
) -> list[View]:
    """It also gives the means, the deviations' reciprocals, and the variances."""
    loops, dtype = w.loops(x.shape, x), wide(x.dtype)
    kept, over = part(loops, axes)
    mean = w.assign(kept, reduce("mean", over, x.wide(*loops)), dtype)
    centred = x.wide(*loops) - mean(*loops)
    variance = w.assign(kept, reduce("mean", over, centred**2), dtype)
    scale = w.assign(kept, call("rsqrt", variance(*loops) + eps), dtype)
    y = w.assign(loops, affine(centred * scale(*loops), weight, bias, *loops), x.dtype)
    return [y, mean, scale, variance]


def as_outputs(w: Writer, views: Sequence[View]) -> list[View]:
    """The first views, in the shapes of the operator's outputs. Unwanted ones have none."""
    pairs = zip(views, w.out, strict=False)
    return [own if form is None else reshaped(own, form.shape) for own, form in pairs]


def by_channel(x: View, *vectors: View | None) -> list[Any]:
    """Each broadcasts along all of x's axes but the second."""
    shape = [x.shape[1], *[1] * (x.rank - 2)]
    return [own and reshaped(own, shape) for own in vectors]


@translates("native_layer_norm")
def layer_norm(
    w: Writer, x: View, shape: Sequence[int], weight: View | None, bias: View | None, eps: float
) -> list[View]:
    return as_outputs(w, normalised(w, x, range(x.rank - len(shape), x.rank), weight, bias, eps))


@translates("native_group_norm")
def group_norm(
    w: Writer,
    x: View,
    weight: View | None,
    bias: View | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    eps: float,
) -> list[View]:
    split = [groups, channels // groups, 1]
    weight, bias = (None if own is None else reshaped(own, split) for own in (weight, bias))
    grouped = reshaped(x, [batch, *split[:2], area])
    return as_outputs(w, normalised(w, grouped, [2, 3], weight, bias, eps))


@translates("native_layer_norm_backward")
def layer_norm_backward(
    w: Writer,
    grad: View,
    x: View,
    shape: Sequence[int],
    mean: View,
    scale: View,
    weight: View | None,
    *_: object,
) -> list[View]:
    loops, dtype, first = w.loops(x.shape, x, grad), wide(x.dtype), x.rank - len(shape)
    kept, over = part(loops, range(first, x.rank))
    unit = (x.wide(*loops) - mean.wide(*loops)) * scale.wide(*loops)
    own = affine(grad.wide(*loops), weight, None, *loops)
    level, slope = (w.assign(kept, reduce("mean", over, term), dtype) for term in (own, own * unit))
    by_x = (own - level(*loops) - unit * slope(*loops)) * scale.wide(*loops)
    return [
        w.assign(loops, by_x, x.dtype),
        w.assign(over, reduce("sum", loops[:first], grad.wide(*loops) * unit), dtype),
        w.assign(over, reduce("sum", loops[:first], grad.wide(*loops)), dtype),
    ]


def backward_by_channel(
    w: Writer,
    grad: View,
    x: View,
    mean: View,
    scale: View,
    weight: View | None,
    axes: Sequence[int],
    shared: Sequence[int],
) -> list[View]:
    """Of a norm over `axes`, whose weight is the same along the axes `shared`.

    Two sums over the axes that are in both give all the others, so x is read only twice.
    """
    loops, dtype = w.loops(x.shape, x, grad), wide(x.dtype)
    unit = (x.wide(*loops) - mean.wide(*loops)) * scale.wide(*loops)
    kept, over = part(loops, [n for n in axes if n in shared])
    plain, weighted = (
        w.assign(kept, reduce("sum", over, term), dtype)(*loops)
        for term in (grad.wide(*loops), grad.wide(*loops) * unit)
    )

    def total(term: Expr, along: Sequence[int]) -> View:
        rest, over = part(kept, along)
        return w.assign(rest, reduce("sum", over, term), dtype)

    count = math.prod(x.shape[n] for n in axes)
    level, slope = (
        total(affine(own, weight, None, *loops) / count, axes)(*loops) for own in (plain, weighted)
    )
    by_x = (affine(grad.wide(*loops), weight, None, *loops) - level - unit * slope) * scale.wide(
        *loops
    )
    by_weight, by_bias = total(weighted, shared), total(plain, shared)
    return as_outputs(w, [w.assign(loops, by_x, x.dtype), by_weight, by_bias])


@translates("native_group_norm_backward.default")
def group_norm_backward(
    w: Writer,
    grad: View,
    x: View,
    mean: View,
    scale: View,
    weight: View | None,
    batch: int,
    channels: int,
    area: int,
    groups: int,
    _: object,
) -> list[View]:
    grad, x = (reshaped(own, [batch, groups, channels // groups, area]) for own in (grad, x))
    mean, scale = (reshaped(own, [batch, groups, 1, 1]) for own in (mean, scale))
    weight = weight and reshaped(weight, [groups, channels // groups, 1])
    return backward_by_channel(w, grad, x, mean, scale, weight, [2, 3], [0, 3])


@translates("_native_batch_norm_legit_functional")
def batch_norm_in_training(
    w: Writer,
    x: View,
    weight: View | None,
    bias: View | None,
    running_mean: View | None,
    running_variance: View | None,
    is_training: bool,
    momentum: float,
    eps: float,
) -> list[View]:
    count = math.prod(x.shape) // x.shape[1]
    require(is_training and count > 1)
    weight, bias, *running = by_channel(x, weight, bias, running_mean, running_variance)
    y, mean, scale, variance = normalised(w, x, [0, *range(2, x.rank)], weight, bias, eps)
    loops = w.loops(mean.shape, mean)
    present = mean(*loops), variance(*loops) * (count / (count - 1))
    updated = [
        w.assign(loops, new * momentum + old.wide(*loops) * (1 - momentum), old.dtype)
        for old, new in zip(running, present, strict=True)
        if old is not None
    ]
    return as_outputs(w, [y, mean, scale, *updated])


@translates("_native_batch_norm_legit.no_stats")
def batch_norm_without_statistics(
    w: Writer, x: View, weight: View | None, bias: View | None, *options: Any
) -> list[View]:
    return batch_norm_in_training(w, x, weight, bias, None, None, *options)


@translates("native_batch_norm_backward")
def batch_norm_backward(
    w: Writer,
    grad: View,
    x: View,
    weight: View | None,
    running_mean: View | None,
    running_variance: View | None,
    mean: View,
    scale: View,
    is_training: bool,
    *_: object,
) -> list[View]:
    require(is_training)
    mean, scale, weight = by_channel(x, mean, scale, weight)
    axes = [0, *range(2, x.rank)]
    return backward_by_channel(w, grad, x, mean, scale, weight, axes, axes)


@translates("_native_batch_norm_legit_no_training")
def batch_norm(
    w: Writer,
    x: View,
    weight: View | None,
    bias: View | None,
    mean: View,
    variance: View,
    momentum: float,
    eps: float,
) -> list[View | None]:
    loops, dtype = w.loops(x.shape, x), wide(x.dtype)
    c = loops[1]
    scale = w.assign([c], affine(call("rsqrt", variance.wide(c) + eps), weight, None, c), dtype)
    shift = w.assign([c], affine(-mean.wide(c) * scale(c), None, bias, c), dtype)
    return [w.assign(loops, x.wide(*loops) * scale(c) + shift(c), x.dtype), None, None]
