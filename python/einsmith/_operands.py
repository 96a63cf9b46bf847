"""The values that describe a labelled operation."""

import enum
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex, TypeAlias


class Operator(enum.IntEnum):
    """The values are cuTENSOR's. ADD, MUL, MAX and MIN are binary, and the rest unary."""

    IDENTITY = 1
    SQRT = 2
    ADD = 3
    MUL = 5
    MAX = 6
    MIN = 7
    RELU = 8
    CONJ = 9
    RCP = 10
    SIGMOID = 11
    TANH = 12
    EXP = 22
    LOG = 23
    ABS = 24
    NEG = 25
    SIN = 26
    COS = 27
    TAN = 28
    SINH = 29
    COSH = 30
    ASIN = 31
    ACOS = 32
    ATAN = 33
    ASINH = 34
    ACOSH = 35
    ATANH = 36
    CEIL = 37
    FLOOR = 38
    MISH = 39
    SWISH = 40
    SOFT_PLUS = 41
    SOFT_SIGN = 42
    UNKNOWN = 126


class ComputeDesc(enum.IntEnum):
    """The least precision of the arithmetic. It is the widest operand's, but for TF32 on CUDA."""

    F32 = 0
    F64 = 1
    MIN_F32 = 2
    MIN_F64 = 3
    MIN_F16 = 4
    MIN_BF16 = 5
    TF32 = 6
    C32F = 7
    TF32X3 = 8


Modes: TypeAlias = str | Sequence[SupportsIndex | str]


class OperandSpec(NamedTuple):
    """A layout of the elements of `buf`, a dense array that holds all that the layout reaches.

    Strides count elements; none means packed, with the first mode fastest. `alignment` is a
    promise, which is checked, that the buffer's address is a multiple of it. For an array in its
    own layout, write `(array, modes)`.
    """

    buf: Any
    extent: Sequence[SupportsIndex]
    stride: Sequence[SupportsIndex] | None = ()
    modes: Modes = ()
    alignment: int = 1


Operand: TypeAlias = OperandSpec | tuple[Any, Modes]


def member(kind: type[enum.IntEnum], value: Any) -> Any:
    """Looks up a name, in any case. The native module checks everything else."""
    if not isinstance(value, str):
        return value
    try:
        return kind[value.upper()]
    except KeyError:
        names = ", ".join(name.lower() for name in kind.__members__ if name != "UNKNOWN")
        raise ValueError(f"there is no {kind.__name__} {value!r}; there are {names}") from None
