"""Operators that work element by element, and those that make a tensor from numbers."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from einsmith._backend.expressions import Expr, Operand, built, call, cast, require, where, wide
from einsmith._backend.table import translates
from einsmith._backend.writer import View, Writer


def mapped(
    w: Writer, formula: Callable[..., Operand], *operands: Any, dtype: torch.dtype | None = None
) -> View:
    """Tensors are converted to `dtype`, by default the type that the result is computed in."""
    loops, dtype = w.loops(w.out.shape, *operands), dtype or wide(w.out.dtype)

    def read(x: Any) -> Any:
        if isinstance(x, View):
            return x.to(dtype, *loops)
        return Expr(built(x)) if isinstance(x, int | float) else x

    return w.assign(loops, formula(*map(read, operands)))


def gelu(x: Expr, approximate: str = "none") -> Expr:
    # PyTorch's formula is quicker than the language's `gelu`, which is accurate in the far tail.
    if approximate == "none":
        return x * 0.5 * (1 + call("erf", x * math.sqrt(0.5)))
    return x * call("sigmoid", x * gelu_rate(x * x))  # that is half of 1 + tanh of half as much


def gelu_rate(square: Expr) -> Expr:
    return (1 + 0.044715 * square) * (2 * math.sqrt(2 / math.pi))


def gelu_backward(grad: Expr, x: Expr, approximate: str = "none") -> Expr:
    if approximate == "none":
        density = call("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
        return grad * (0.5 + 0.5 * call("erf", x * math.sqrt(0.5)) + x * density)
    share = call("sigmoid", x * gelu_rate(x * x))
    return grad * (share + x * share * (1 - share) * gelu_rate(3 * (x * x)))


def clamp(x: Expr, low: Operand | None = None, high: Operand | None = None) -> Expr:
    raised = x if low is None else call("max", x, low)
    return raised if high is None else call("min", raised, high)


def as_factor(number: float, dtype: torch.dtype) -> float:
    """PyTorch converts `alpha` and its kin to the result's type, and does not promote that."""
    if dtype.is_floating_point:
        return number
    return bool(number) if dtype == torch.bool else int(number)


def scaled(x: Expr, factor: float) -> Expr:
    return x if factor == 1 else x * factor


# Their keywords stay Python's values.
FORMULAS: dict[str, Callable[..., Operand]] = {
    "add.Tensor add.Scalar": lambda a, b, *, alpha=1: a + scaled(b, alpha),
    "sub.Tensor sub.Scalar": lambda a, b, *, alpha=1: a - scaled(b, alpha),
    "rsub": lambda a, b, *, alpha=1: b - scaled(a, alpha),
    "mul.Tensor mul.Scalar": lambda a, b: a * b,
    "div.Tensor div.Scalar": lambda a, b: a / b,
    "addcmul": lambda x, a, b, *, value=1: x + scaled(a, value) * b,
    "addcdiv": lambda x, a, b, *, value=1: x + scaled(a, value) / b,
    "maximum": functools.partial(call, "max"),
    "minimum": functools.partial(call, "min"),
    "clamp clamp_min": clamp,
    "clamp_max": lambda x, high: clamp(x, None, high),
    "hardtanh": lambda x, low=-1, high=1: clamp(x, low, high),
    "hardsigmoid": lambda x: clamp(x + 3, 0, 6) / 6,
    "hardswish": lambda x: x * clamp(x + 3, 0, 6) / 6,
    "leaky_relu": lambda x, slope=0.01: where(x > 0, x, x * slope),
    "elu": lambda x, alpha=1, outer=1, inner=1: (
        where(x > 0, x, call("expm1", x * inner) * alpha) * outer
    ),
    "softplus": lambda x, beta=1, limit=20: where(
        x * beta > limit, x, call("soft_plus", x * beta) / beta
    ),
    "gelu": gelu,
    "silu": functools.partial(call, "swish"),
    "reciprocal": functools.partial(call, "rcp"),
    "round.default": functools.partial(call, "round"),
    "bitwise_and": lambda a, b: a & b,
    "bitwise_or": lambda a, b: a | b,
    "bitwise_xor": functools.partial(call, "^"),
    "bitwise_not": functools.partial(call, "~"),
    "logical_and": lambda a, b: a & b,
    "logical_or": lambda a, b: a | b,
    "logical_not": functools.partial(call, "~"),
    "gelu_backward": gelu_backward,
    "threshold_backward": lambda grad, x, limit: where(x <= limit, 0, grad),
    "hardtanh_backward": lambda grad, x, low, high: where((x <= low) | (x >= high), 0, grad),
    "leaky_relu_backward": lambda grad, x, slope, _: where(x > 0, grad, grad * slope),
    "tanh_backward": lambda grad, y: grad * (1 - y * y),
    "sigmoid_backward": lambda grad, y: grad * (1 - y) * y,
    "silu_backward": lambda grad, x: grad * call("sigmoid", x) * (1 + x * (1 - call("sigmoid", x))),
    "native_dropout_backward": lambda grad, mask, scale: grad * mask * scale,
}
SAME_NAMES = """abs neg exp expm1 log log1p log2 sqrt rsqrt sin cos tan asin acos atan atan2
                sinh cosh tanh asinh acosh atanh erf erfc floor ceil relu sigmoid mish"""
FORMULAS |= {name: functools.partial(call, name) for name in SAME_NAMES.split()}


def by_formula(formula: Callable[..., Operand], w: Writer, *operands: Any, **keywords: Any) -> View:
    factors = {name: as_factor(own, w.out.dtype) for name, own in keywords.items()}
    return mapped(w, functools.partial(formula, **factors), *operands)


def common_type(*operands: View | float) -> torch.dtype:
    """Only a tensor's type counts, and whether it has axes."""
    return torch.result_type(
        *(
            torch.empty(x.shape[:1], dtype=x.dtype, device="meta") if isinstance(x, View) else x
            for x in operands
        )
    )


def compare(symbol: str, w: Writer, a: View, b: View | float) -> View:
    dtype = common_type(a, b)
    return mapped(w, lambda x, y: call(symbol, x, cast(y, dtype)), a, b, dtype=dtype)


for names, own in FORMULAS.items():
    translates(names)(functools.partial(by_formula, own))
for name, symbol in {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}.items():
    translates(f"{name}.Tensor {name}.Scalar")(functools.partial(compare, symbol))


@translates("isnan")
def isnan(w: Writer, x: View) -> View:
    return mapped(w, lambda value: value.differs(value), x, dtype=x.dtype)


@translates("pow")
def power(w: Writer, base: View | float, exponent: View | float) -> View:
    require(w.out.dtype.is_floating_point)
    is_whole = isinstance(exponent, float) and exponent in (2, 3)
    return mapped(
        w,
        lambda x, y: x ** (int(exponent) if is_whole and isinstance(exponent, float) else y),
        base,
        exponent,
    )


@translates("where.self")
def choose(w: Writer, condition: View, a: View | float, b: View | float) -> View:
    loops = w.loops(w.out.shape, condition, a, b)
    branches = (cast(x(*loops) if isinstance(x, View) else x, w.out.dtype) for x in (a, b))
    return w.assign(loops, where(condition.to(torch.bool, *loops), *branches))


@translates("masked_fill")
def masked_fill(w: Writer, x: View, mask: View, value: View | float) -> View:
    return choose(w, mask, value, x)


@translates("clone _to_copy lift_fresh_copy")
def convert(w: Writer, x: View, **_: object) -> View:
    # A float that the integer cannot hold would not give PyTorch's value.
    require(
        w.out.dtype.is_floating_point or not x.dtype.is_floating_point or w.out.dtype == torch.bool
    )
    return mapped(w, lambda value: value, x, dtype=w.out.dtype)


@translates("copy fill.Tensor")
def copy(w: Writer, _: View, source: View, non_blocking: bool = False) -> View:
    return convert(w, source)


@translates("full.default full_like new_full fill.Scalar scalar_tensor")
def full(w: Writer, *operands: Any, **_: object) -> View:
    return w.assign(w.loops(w.out.shape), operands[-1])


@translates("zeros.default zeros_like new_zeros")
def zeros(w: Writer, *_: object, **__: object) -> View:
    return full(w, 0)


@translates("ones.default ones_like new_ones")
def ones(w: Writer, *_: object, **__: object) -> View:
    return full(w, 1)


@translates("arange")
def arange(w: Writer, *limits: int, **_: object) -> View:
    require(all(isinstance(limit, int) for limit in limits))
    numbers, loop = range(*limits), w.loop(w.out.shape[0])
    return w.assign([loop], (loop * numbers.step + numbers.start).value())


@translates("tril")
def tril(w: Writer, x: View, diagonal: int = 0, sign: int = 1) -> View:
    *_, row, column = loops = w.loops(x.shape, x)
    is_kept = ((column - row - diagonal) * sign).value() <= 0
    return w.assign(loops, where(is_kept, x(*loops), cast(0, x.dtype)))


@translates("triu")
def triu(w: Writer, x: View, diagonal: int = 0) -> View:
    return tril(w, x, diagonal, sign=-1)
