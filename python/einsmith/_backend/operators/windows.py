"""Convolutions and pooling."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch

from einsmith._backend.expressions import Expr, call, cast, require, where
from einsmith._backend.operators.views import sliced
from einsmith._backend.positions import Position, reduce
from einsmith._backend.table import translates
from einsmith._backend.writer import Form, View, Writer

Sizes = Sequence[int]

# Each phase of a transposed window is a statement.
MOST_PHASES = 9
# Beyond every place in an image that is pooled, and within 32 bits.
UNCHOSEN = 2**30


def each(sizes: Sizes | int, count: int) -> list[int]:
    listed = [sizes] if isinstance(sizes, int) else list(sizes)
    return listed * count if len(listed) == 1 else listed


def window(
    places: Sequence[Position],
    taps: Sequence[Position],
    stride: Sizes,
    padding: Sizes | int,
    dilation: Sizes | int = 1,
) -> list[Position]:
    steps = (each(sizes, len(taps)) for sizes in (stride, padding, dilation))
    return [i * s + p * d - pad for i, p, s, pad, d in zip(places, taps, *steps, strict=True)]


class Phase(NamedTuple):
    """The places `stride * step + rest` of one axis, which equally many windows reach."""

    rest: Position
    over: Position  # a loop over those windows
    shift: Position  # from the step to the window
    tap: Position  # where that window has the place


def phases(w: Writer, kernel: int, stride: int, padding: int, dilation: int) -> list[Phase]:
    """A place that no window reaches is in none."""
    if stride == 1 or (dilation == 1 and kernel % stride == padding % stride == 0):
        rest, t = w.loop(stride), w.loop(kernel // stride)
        return [Phase(rest, t, t * -dilation + padding // stride, t * stride + rest)]
    found, common = [], math.gcd(stride, dilation)
    for r in range(stride):
        if taps := [p for p in range(kernel) if (r + padding - p * dilation) % stride == 0]:
            t, first = w.loop(len(taps)), (r + padding - taps[0] * dilation) // stride
            shift, tap = t * -(dilation // common) + first, t * (stride // common) + taps[0]
            found.append(Phase(Position() + r, t, shift, tap))
    return found


def spread(
    w: Writer,
    outer: Sequence[Position],
    form: Form,
    geometry: Sequence[Sizes | int],
    term: Callable[[list[Position], list[Position]], Expr],
    over: Sequence[Position] = (),
) -> View:
    """The transpose of `window`: each place gets a sum over the windows that reach it.

    `geometry` is the kernel, stride, padding and dilation, and `term` takes a window and its tap.
    Each phase is a sum with a stride of 1, so no term is a zero between two windows.
    """
    sizes = form.shape[len(outer) :]
    axes = list(zip(*(each(own, len(sizes)) for own in geometry), strict=True))
    strides, choices = [axis[1] for axis in axes], [phases(w, *axis) for axis in axes]
    require(math.prod(map(len, choices)) <= MOST_PHASES)
    counts = [-(-size // stride) for size, stride in zip(sizes, strides, strict=True)]
    steps, rests = w.loops(counts), w.loops(strides)
    value = cast(0, form.dtype)
    for chosen in itertools.product(*choices):
        own, windows, shifts, taps = map(list, zip(*chosen, strict=True))
        sources = [q + shift for q, shift in zip(steps, shifts, strict=True)]
        total = reduce("sum", [*over, *windows], term(sources, taps))
        # A rest that is a loop is an axis of the phase, and one that is a number selects the phase.
        loops = [Position(rest.terms) for rest in own]
        phase = w.assign([*outer, *loops, *steps], total, form.dtype)(*outer, *rests, *steps)
        tests = [
            r.value().equals(at.offset)
            for r, at in zip(rests, own, strict=True)
            if r.terms and not at.terms
        ]
        value = where(functools.reduce(operator.and_, tests), phase, value) if tests else phase
    places = [q * s + r for q, s, r in zip(steps, strides, rests, strict=True)]
    whole = w.assign([*outer, *places], value, form.dtype)
    for axis, size in enumerate(sizes, len(outer)):
        whole = sliced(whole, axis, 0, size)
    return whole


class Convolution:
    def __init__(self, w: Writer, x: View, weight: View, sizes: Sizes, groups: int) -> None:
        outputs, inputs = weight.shape[0] // groups, weight.shape[1]
        self.n, group, self.o = w.loop(x.shape[0], x.factors[0]), w.loop(groups), w.loop(outputs)
        self.c = w.loop(inputs, x.factors[1])
        self.output, self.input = group * outputs + self.o, group * inputs + self.c
        self.places, self.taps = w.loops(sizes), w.loops(weight.shape[2:])

    def read_at(self, stride: Sizes, padding: Sizes, dilation: Sizes) -> list[Position]:
        return [self.n, self.input, *window(self.places, self.taps, stride, padding, dilation)]

    def forward(self, w: Writer, x: View, weight: View, *steps: Sizes) -> Expr:
        seen = w.padded(x, self.read_at(*steps), 0)
        return reduce("sum", [self.c, *self.taps], seen * weight(self.output, self.c, *self.taps))

    def transposed(self, w: Writer, y: View, weight: View, form: Form, *steps: Sizes) -> View:
        # PyTorch's kernel for a strided depthwise convolution is faster.
        require(set(steps[0]) == {1} or weight.shape[1] > 1 or form.shape[1] == 1)

        def term(sources: list[Position], taps: list[Position]) -> Expr:
            seen = w.padded(y, [self.n, self.output, *sources], 0)
            return seen * weight(self.output, self.c, *taps)

        return spread(w, [self.n, self.input], form, [weight.shape[2:], *steps], term, [self.o])


@translates("convolution")
def convolution(
    w: Writer,
    x: View,
    weight: View,
    bias: View | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    is_transposed: bool,
    _: Sizes,
    groups: int,
) -> View:
    require(x.rank == weight.rank)
    if is_transposed:
        own = Convolution(w, x, weight, x.shape[2:], groups)
        y = own.transposed(w, x, weight, w.out, stride, padding, dilation)
        loops = w.loops(y.shape, y)
        return y if bias is None else w.assign(loops, y(*loops) + bias(loops[1]))
    own = Convolution(w, x, weight, w.out.shape[2:], groups)
    value = own.forward(w, x, weight, stride, padding, dilation)
    return w.assign(
        [own.n, own.output, *own.places], value if bias is None else value + bias(own.output)
    )


@translates("convolution_backward")
def convolution_backward(
    w: Writer,
    grad: View,
    x: View,
    weight: View,
    bias_shape: Sizes | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    is_transposed: bool,
    _: Sizes,
    groups: int,
    wanted: Sequence[bool],
) -> list[View | None]:
    require(x.rank == weight.rank)
    # A transposed convolution's result is the input of the plain one.
    source, result = (grad, x) if is_transposed else (x, grad)
    own = Convolution(w, source, weight, result.shape[2:], groups)
    at, steps = [own.n, own.output, *own.places], (stride, padding, dilation)
    terms = result(*at) * w.padded(source, own.read_at(*steps), 0)
    by_weight = w.assign(
        [own.output, own.c, *own.taps], reduce("sum", [own.n, *own.places], terms), x.dtype
    )
    n, c, *places = w.loops(grad.shape, grad)
    by_bias = w.assign([c], reduce("sum", [n, *places], grad(n, c, *places)), x.dtype)
    if not wanted[0]:
        return [None, by_weight, by_bias]
    if is_transposed:
        return [w.assign(at, own.forward(w, grad, weight, *steps), x.dtype), by_weight, by_bias]
    return [own.transposed(w, grad, weight, w.out[0], *steps), by_weight, by_bias]


@translates("max_pool2d_with_indices")
def max_pool(
    w: Writer,
    x: View,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes | int = 0,
    dilation: Sizes | int = 1,
    ceil_mode: bool = False,
) -> list[View | None]:
    require(x.dtype.is_floating_point)
    loops, taps = w.loops(w.out[0].shape), w.loops(each(kernel, 2))
    row, column = window(loops[-2:], taps, stride or kernel, padding, dilation)
    seen = w.padded(x, [*loops[:-2], row, column], -math.inf)
    y = w.assign(loops, reduce("max", taps, seen), x.dtype)
    # With the channels last, PyTorch's kernel finds the indices faster.
    if w.out[0].strides[-1] != 1 or math.prod(x.shape[-2:]) >= UNCHOSEN:
        return [y, None]
    # PyTorch takes the last NaN, or else the first of the greatest, and never the padding before.
    inside = (row.value() >= 0) & (column.value() >= 0)
    place = cast((row * x.shape[-1] + column).value(), torch.int32)
    rank = where(
        seen.equals(y(*loops)),
        where(inside, -place, -UNCHOSEN),
        where(seen.differs(seen), place, -UNCHOSEN),
    )
    return [y, w.assign(loops, call("abs", reduce("max", taps, rank)), torch.int64)]


@translates("avg_pool2d")
def average_pool(
    w: Writer,
    x: View,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> View:
    require(x.dtype.is_floating_point and not ceil_mode and (counts_padding or not any(padding)))
    loops, taps = w.loops(w.out.shape), w.loops(each(kernel, 2))
    seen = w.padded(x, [*loops[:-2], *window(loops[-2:], taps, stride or kernel, padding)], 0)
    return w.assign(loops, reduce("sum", taps, seen) / (divisor or math.prod(each(kernel, 2))))


@translates("avg_pool2d_backward.default")
def average_pool_backward(
    w: Writer,
    grad: View,
    x: View,
    kernel: Sizes,
    stride: Sizes = (),
    padding: Sizes = (0,),
    ceil_mode: bool = False,
    counts_padding: bool = True,
    divisor: int | None = None,
) -> View:
    require(x.dtype.is_floating_point and not ceil_mode and (counts_padding or not any(padding)))
    outer, count = w.loops(x.shape[:-2]), divisor or math.prod(each(kernel, 2))

    def term(sources: list[Position], _: object) -> Expr:
        return w.padded(grad, [*outer, *sources], 0) / count

    return spread(w, outer, w.out, [kernel, stride or kernel, padding, 1], term)


def adaptive_kernel(old: Sizes, new: Sizes) -> list[int]:
    pairs = list(zip(old[-2:], new[-2:], strict=True))
    require(all(a % b == 0 for a, b in pairs))
    return [a // b for a, b in pairs]


@translates("_adaptive_avg_pool2d")
def adaptive_average_pool(w: Writer, x: View, sizes: Sizes) -> View:
    return average_pool(w, x, adaptive_kernel(x.shape, w.out.shape))


@translates("_adaptive_avg_pool2d_backward")
def adaptive_average_pool_backward(w: Writer, grad: View, x: View) -> View:
    return average_pool_backward(w, grad, x, adaptive_kernel(x.shape, grad.shape))
