"""All of a traced call but its arrays, as a value that a jaxpr can hold."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

import jax

from einsmith._program import Positions, Program, Shape, native


class Form(NamedTuple):
    """As a value, it stands for an array of zeros, or for one that nothing reads."""

    shape: Shape
    dtype: str


@dataclass(frozen=True)
class Literal:
    """A Python number. It is compared by its spelling, which tells 1 from 1.0 and 0.0 from -0.0."""

    spelling: str

    @property
    def value(self) -> bool | int | float | complex:
        kind, *parts = self.spelling.split()
        if kind in ("float", "complex"):
            return complex(*map(float, parts)) if kind == "complex" else float(parts[0])
        return parts[0] == "1" if kind == "bool" else int(parts[0])


def literal(number: complex) -> Literal:
    if isinstance(number, bool):
        return Literal(f"bool {number:d}")
    if isinstance(number, int) and -(2**63) <= number < 2**64:
        return Literal(f"{'int' if number < 2**63 else 'uint'} {number:d}")
    if isinstance(number, complex):
        return Literal(f"complex {number.real!r} {number.imag!r}")
    return Literal(f"float {float(number)!r}")


# The values of a call are these and JAX's arrays. Only the arrays are the primitive's operands.
Static: TypeAlias = Form | Literal
Forms: TypeAlias = tuple[Static, ...]


class Carried(NamedTuple):
    """What the call of a tangent holds after its inputs, and reads only when it is transposed."""

    has_results: bool = False
    kept: Positions = ()

    def among(self, outputs: Sequence[Any]) -> Sequence[Any]:
        """Of a forward pass's results and kept values."""
        return outputs if self.has_results else outputs[len(outputs) - len(self.kept) :]


class Call(NamedTuple):
    """`program` runs, and `meaning` is differentiated. They differ where a forward pass returns
    kept values after its results, or a gradient takes them after its seeds."""

    program: Program
    meaning: Program
    statics: tuple[Static | None, ...] = ()  # one for each value; None for an operand
    results: tuple[Form, ...] = ()
    carried: Carried = Carried()

    def values(self, operands: Sequence[Any]) -> list[Any]:
        rest = iter(operands)
        return [next(rest) if static is None else static for static in self.statics]

    def by_position(self, items: Sequence[Any]) -> dict[int, Any]:
        """Of one item for each operand, by the operand's position among the values."""
        positions = (n for n, static in enumerate(self.statics) if static is None)
        return dict(zip(positions, items, strict=True))

    def __str__(self) -> str:
        return " ".join([repr(self.program.text), *(name for name, *_ in self.program.transforms)])


def is_static(value: Any) -> bool:
    return isinstance(value, Form | Literal)


def form_of(value: Any) -> Form:
    """Of an array, or of its abstract value. Outside `jit`, a rule may get a number for one."""
    if not hasattr(value, "shape"):
        value = jax.typeof(value)
    if not all(isinstance(size, int) for size in value.shape):
        raise TypeError(f"einsmith needs known sizes, but an array has the shape {value.shape}")
    return Form(tuple(value.shape), value.dtype.name)


def forms_of(values: Sequence[Any]) -> Forms:
    return tuple(value if is_static(value) else form_of(value) for value in values)


def count_inputs(program: Program) -> int:
    return len(native(program).inputs)


def examples(forms: Forms) -> list[Any]:
    """What `_Program` takes where it reads no values."""
    return [form.value if isinstance(form, Literal) else form for form in forms]


class Signature(NamedTuple):
    results: tuple[Form, ...]
    reads: frozenset[int]


@functools.lru_cache(maxsize=1024)
def _signature(program: Program, forms: Forms) -> Signature:
    results, is_read = native(program).signature(examples(forms))
    reads = frozenset(n for n, flag in enumerate(is_read) if flag)
    return Signature(tuple(Form(shape, dtype) for dtype, shape, _ in results), reads)


def signature(program: Program, forms: Forms) -> Signature:
    """Any forms after those of the program's inputs are ignored."""
    return _signature(program, forms[: count_inputs(program)])


def canonical(form: Form) -> Form:
    """Unless JAX has 64-bit types, a result is stored in 32 bits."""
    return Form(form.shape, jax.dtypes.canonicalize_dtype(jax.numpy.dtype(form.dtype)).name)
