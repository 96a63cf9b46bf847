"""Losses. Cross entropy is traced as `log_softmax` and `nll_loss`."""

import math
from typing import Any

import torch

from einsmith._backend.expressions import Expr, cast, require, where, wide
from einsmith._backend.positions import Position, reduce
from einsmith._backend.table import translates
from einsmith._backend.writer import View, Writer

# ATen's numbers for the `reduction` of a loss.
NONE, MEAN, SUM = range(3)


@translates("mse_loss.default")
def squared_error(w: Writer, x: View, target: View, reduction: int = MEAN) -> View:
    loops, dtype = w.loops(torch.broadcast_shapes(x.shape, target.shape), x, target), w.out.dtype
    term = (x.to(wide(dtype), *loops) - target.to(wide(dtype), *loops)) ** 2
    if reduction == NONE:
        return w.assign(loops, term)
    return w.assign([], reduce("mean" if reduction == MEAN else "sum", loops, term))


@translates("mse_loss_backward.default")
def squared_error_backward(w: Writer, grad: View, x: View, target: View, reduction: int) -> View:
    loops = w.loops(w.out.shape, x, target, grad)
    seed, own, wanted = (one.to(wide(w.out.dtype), *loops) for one in (grad, x, target))
    return w.assign(
        loops, (own - wanted) * (2 / math.prod(x.shape) if reduction == MEAN else 2) * seed
    )


class Targets:
    """Reading at `label` checks it. An ignored target reads class 0, and has the weight 0."""

    def __init__(self, w: Writer, x: View, target: View, weight: View | None, ignored: int) -> None:
        require(target.rank == x.rank - 1)
        self.loops, self.axis = w.loops(target.shape, target), min(target.rank, 1)
        given = target.to(torch.int64, *self.loops)
        self.counts = given.differs(ignored)
        self.label = where(self.counts, given, 0)
        own = 1 if weight is None else w.gathered(weight, [self.label])
        self.weight = where(self.counts, cast(own, wide(x.dtype)), 0)

    def with_class(self, at: Position | Expr) -> list[Any]:
        return [*self.loops[: self.axis], at, *self.loops[self.axis :]]


@translates("nll_loss_forward.default nll_loss2d_forward.default")
def likelihood(
    w: Writer, x: View, target: View, weight: View | None, reduction: int, ignored: int
) -> list[View]:
    own, dtype = Targets(w, x, target, weight, ignored), wide(x.dtype)
    score = cast(w.gathered(x, own.with_class(own.label)), dtype)
    term = where(own.counts, -score * own.weight, 0)
    if reduction == NONE and target.rank:
        return [w.assign(own.loops, term, x.dtype), w.assign([], 0, x.dtype)]
    total = w.assign([], reduce("sum", own.loops, own.weight), dtype)
    loss = reduce("sum", own.loops, term)
    return [w.assign([], loss / total() if reduction == MEAN else loss, x.dtype), total]


@translates("nll_loss_backward.default nll_loss2d_backward.default")
def likelihood_backward(
    w: Writer,
    grad: View,
    x: View,
    target: View,
    weight: View | None,
    reduction: int,
    ignored: int,
    total: View,
) -> View:
    own = Targets(w, x, target, weight, ignored)
    seed = grad.wide(*own.loops) / total.wide() if reduction == MEAN else grad.wide(*own.loops)
    slope = w.assign(own.loops, where(own.counts, -seed * own.weight, 0))
    c = w.loop(x.shape[own.axis])
    return w.assign(own.with_class(c), where(c.value().equals(own.label), slope(*own.loops), 0))
