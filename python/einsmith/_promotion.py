"""The types of a program's values under PyTorch's rules, by the names of their casts.

Under those rules a value with axes outranks one without. A program that is written from another
gives some values other axes, so it needs these types to say in casts what the first one meant.
"""

import enum
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Field(enum.IntEnum):
    EXACT = 0
    REAL = 1
    COMPLEX = 2


HALVES = ("f16", "bf16")
REALS = (*HALVES, "f32", "f64")
DOUBLES = ("f64", "c128")
INTEGERS = tuple(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64))
FIELDS = dict.fromkeys(("bool", *INTEGERS), Field.EXACT) | dict.fromkeys(REALS, Field.REAL)
FIELDS |= dict.fromkeys(("c64", "c128"), Field.COMPLEX)

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
KEEP_EXACT = {
    *("+", "-", "*", "**", "max", "min", "scale", "where", "identity", "conj", "real", "imag"),
    *("neg", "abs", "relu", "ceil", "floor", "sum", "prod"),
}


class Type(NamedTuple):
    field: Field
    name: str | None  # None for numbers and positions, which take the type of what they meet


def named(name: str) -> Type:
    return Type(FIELDS[name], name)


def in_field(field: Field, name: str) -> str:
    """The real or complex type of the same precision."""
    if field == Field.COMPLEX:
        return "c128" if name in DOUBLES else "c64"
    return {"c64": "f32", "c128": "f64"}.get(name, name)


def stored(value: Type, default_float: str) -> Type:
    """Of a tensor that is made of the value."""
    default = in_field(value.field, default_float) if value.field else "i64"
    return named(value.name or default)


def _promoted(a: str, b: str) -> str:
    """Of two integer types, or of two that are not exact."""
    if a == b:
        return a
    if FIELDS[a]:
        wide = "f64" if a in DOUBLES or b in DOUBLES else "f32"
        return in_field(max(FIELDS[a], FIELDS[b]), wide)
    both = np.promote_types(*(f"{name[0]}{int(name[1:]) // 8}" for name in (a, b)))
    return f"{both.kind}{8 * both.itemsize}"


def common_type(operands: Sequence[tuple[Type, bool]], default_float: str) -> Type:
    """The type in which values meet. Each comes with whether it has axes."""
    field = max(value.field for value, _ in operands)
    if all(value.name is None for value, _ in operands):
        return Type(field, None)
    ranked = []
    for value, has_axes in operands:
        name = value.name or stored(value, default_float).name or ""
        is_weak = value.name is None and (field > Field.EXACT or not has_axes)
        category = 2 if value.field else int(name != "bool")
        ranked.append(((category, 0 if is_weak else 1 + has_axes), name))
    first, *others = (name for rank, name in ranked if rank == max(ranked)[0])
    name = _promoted(first, others[0]) if others else first
    return named(in_field(field, name) if field else name)


def result_type(function: str, operand: Type, default_float: str) -> Type:
    """Of a function or a reduction, given the type in which its operands meet."""
    field, name = operand
    if function in FIELDS or function in COMPARISONS:
        return named("bool" if function in COMPARISONS else function)
    if function in ("abs", "real", "imag") and field == Field.COMPLEX:
        return Type(Field.REAL, name and in_field(Field.REAL, name))
    if field == Field.EXACT and function not in KEEP_EXACT:
        return Type(Field.REAL, name and default_float)
    return Type(field, name and "i64") if not field and function in ("sum", "prod") else operand
