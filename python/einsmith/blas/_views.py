"""How one call's arrays are shown to the native operations."""

import functools
import inspect
import math
import numbers
import operator
import sys
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from einsmith._native import _blas, _mark_written, _refuse_richer, _to_array, plan

Array: TypeAlias = NDArray[Any]
P = ParamSpec("P")
R = TypeVar("R")

ALL, REAL, COMPLEX = "fdFD", "fd", "FD"


class Structure(IntEnum):
    GENERAL = 0
    SYMMETRIC = 1
    HERMITIAN = 2
    TRIANGULAR = 3
    UNIT_TRIANGULAR = 4


DENSE, BAND, PACKED = range(3)


class Vector(NamedTuple):
    array: Array
    is_conjugated: bool = False


class Matrix(NamedTuple):
    """The fields are read by position, in python/src/blas.cpp."""

    array: Array
    is_conjugated: bool = False
    is_transposed: bool = False
    structure: int = Structure.GENERAL
    is_upper: bool = False
    storage: int = DENSE
    rows: int = 0
    below: int = 0
    above: int = 0

    @property
    def shape(self) -> tuple[int, int]:
        rows = self.array.shape[-2] if self.storage == DENSE else self.rows
        columns = self.rows if self.storage == PACKED else self.array.shape[-1]
        return (columns, rows) if self.is_transposed else (rows, columns)

    def transposed(self, conjugates: bool = False) -> "Matrix":
        return Matrix(
            self.array, self.is_conjugated != conjugates, not self.is_transposed, *self[3:]
        )


def has_view(array: Array, axes: int, storage: int, is_written: bool) -> bool:
    """Whether BLAS can describe its last axes: one has unit stride, and the other spans it."""
    flags, size = array.flags, array.itemsize
    if not flags.aligned:
        return False
    if (flags.c_contiguous and storage != BAND) or (flags.f_contiguous and array.ndim == axes):
        return True
    strides = [stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1]
    if any(stride % size or (is_written and stride == 0) for stride in strides):
        return False
    if axes == 1:
        return storage == DENSE
    (rows, columns), (down, across) = array.shape[-2:], array.strides[-2:]
    by_columns = (rows == 1 or down == size) and (columns == 1 or across >= rows * size)
    by_rows = (columns == 1 or across == size) and down >= columns * size
    return by_columns or (by_rows and storage == DENSE)


def overlaps_itself(array: Array) -> bool:
    """The planner knows, and has no other reason to refuse an array as its own destination."""
    try:
        plan("...->...", array, out=array)
    except ValueError:
        return True
    return False


def promoted(inputs: Sequence[Any], arrays: Sequence[Array]) -> np.dtype[Any]:
    """Beside a PyTorch tensor, integers take the type of the floats, as they do there."""
    found = np.result_type(*arrays)
    if found == arrays[0].dtype == arrays[-1].dtype and found.kind in "fc":
        return found
    torch = sys.modules.get("torch")
    if torch is None or not any(isinstance(given, torch.Tensor) for given in inputs):
        return found
    inexact = [array for array in arrays if array.dtype.kind in "fc"]
    return np.result_type(*inexact) if inexact else found


class Call:
    """Settles a call's type, copies what BLAS cannot take as it lies, and copies results back."""

    dtype: np.dtype[Any]

    def __init__(self, name: str, types: str) -> None:
        self.name = name
        self._types = types
        self._written: list[tuple[Array, Array]] = []

    def array(self, name: str, given: Any) -> Array:
        return given if type(given) is np.ndarray else np.asarray(_to_array(self.name, name, given))

    def begin(self, *inputs: Any, out: Any = None) -> list[Any]:
        """The inputs as arrays. The type is that of `out`, or else the one that they promote to."""
        arrays = [self.array("an input", given) for given in inputs]
        if out is not None and not isinstance(out, np.ndarray):
            raise TypeError(
                f"{self.name}: an output must be a NumPy array, not {type(out).__name__}"
            )
        if out is not None:
            letter = out.dtype.char
        elif len(self._types) == 1 or not arrays:
            letter = self._types[0]
        else:
            found = promoted(inputs, arrays)
            letter = "d" if found.kind in "biu" else found.char
            letter = letter.upper() if self._types == COMPLEX and letter in REAL else letter
        if letter not in self._types:
            wanted = " or ".join(np.dtype(each).name for each in self._types)
            raise TypeError(f"{self.name}: the arrays must be {wanted}, not {np.dtype(letter)}")
        self.dtype = np.dtype(letter)
        return arrays

    def scalar(self, name: str, value: Any, is_real: bool = False) -> complex:
        if not isinstance(value, (float, int)):
            _refuse_richer(self.name, name, value)
            value = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
            if not isinstance(value, numbers.Complex):
                raise TypeError(f"{self.name}: {name} must be a number, not {type(value).__name__}")
            if value.imag and (is_real or self.dtype.kind == "f"):
                raise TypeError(f"{self.name}: {name} must be real here, not {value}")
        return complex(value)

    def choice(self, name: str, given: Any, words: tuple[str, ...]) -> int:
        """The place of the word that `given` is, or is the first letter of, in any case."""
        text = given.strip().lower() if isinstance(given, str) else None
        for place, word in enumerate(words):
            if text in (word[0], word):
                return place
        letters = ", ".join(repr(word[0].upper()) for word in words)
        raise ValueError(f"{self.name}: {name} must be one of {letters}, not {given!r}")

    def op(self, op: str) -> int:
        return self.choice("op", op, ("none", "transpose", "conjugate"))

    def with_op(self, matrix: Matrix, op: str) -> Matrix:
        number = 0 if op == "N" else self.op(op)
        return matrix.transposed(number == 2) if number else matrix

    def facing(self, side: str, matrix: Matrix) -> Matrix:
        """An operation from the right is one from the left on the transposes."""
        return matrix.transposed() if self.choice("side", side, ("left", "right")) else matrix

    def triangle(self, diag: str) -> Structure:
        return Structure(Structure.TRIANGULAR + self.choice("diag", diag, ("non_unit", "unit")))

    def part(self, matrix: Matrix, structure: Structure, uplo: str) -> Matrix:
        is_upper = bool(self.choice("uplo", uplo, ("lower", "upper")))
        if matrix.storage == BAND and is_upper:
            matrix = matrix._replace(below=0, above=matrix.below)
        return matrix._replace(structure=structure, is_upper=is_upper)

    def _check_axes(self, name: str, array: Array, axes: int) -> None:
        if array.ndim != axes:
            wanted = "1 axis" if axes == 1 else f"{axes} axes"
            raise ValueError(f"{self.name}: {name} must have {wanted}, but has shape {array.shape}")

    def _lies_well(self, array: Array, storage: int, is_written: bool) -> bool:
        if self._written and any(np.may_share_memory(array, used) for _, used in self._written):
            return False
        return array.dtype == self.dtype and has_view(
            array, min(array.ndim, 2), storage, is_written
        )

    def read(self, name: str, array: Array, axes: int, storage: int = DENSE) -> Array:
        """Outputs come first, so that an input that overlaps one is copied."""
        self._check_axes(name, array, axes)
        if self._lies_well(array, storage, False):
            return array
        if not np.can_cast(array.dtype, self.dtype, "same_kind"):
            raise TypeError(
                f"{self.name}: {name} is {array.dtype}, but the call is in {self.dtype}"
            )
        return np.array(array, self.dtype, order="F" if storage == BAND else "C")

    def write(self, name: str, array: Array, axes: int, storage: int = DENSE) -> Array:
        if not isinstance(array, np.ndarray) or array.dtype.char != self.dtype.char:
            found = getattr(array, "dtype", type(array).__name__)
            raise TypeError(
                f"{self.name}: {name} must be a NumPy array of {self.dtype}, not {found}"
            )
        if type(array) is not np.ndarray:
            _refuse_richer(self.name, name, array)
        self._check_axes(name, array, axes)
        if not array.flags.writeable:
            raise ValueError(f"{self.name}: {name} is written, but is read-only")
        used = array
        if not self._lies_well(array, storage, True):
            if overlaps_itself(array):
                raise ValueError(
                    f"{self.name}: {name} is written, but overlaps itself: "
                    f"its shape is {array.shape} and its strides are {array.strides}"
                )
            used = np.array(array, self.dtype, order="C")
        self._written.append((array, used))
        return used

    def vector(self, name: str, array: Array, is_conjugated: bool = False) -> Vector:
        return Vector(self.read(name, array, 1), is_conjugated)

    def matrix(self, name: str, array: Array, op: str = "N", axes: int = 2) -> Matrix:
        return self.with_op(Matrix(self.read(name, array, axes)), op)

    def band(self, array: Array, rows: int | None = None, above: int = 0) -> Matrix:
        array = self.read("a", array, 2, BAND)
        rows, above = (
            array.shape[1] if rows is None else operator.index(rows),
            operator.index(above),
        )
        if not 0 <= above < len(array):
            raise ValueError(
                f"{self.name}: a has {len(array)} diagonals, so {above} cannot be above"
            )
        return Matrix(array, storage=BAND, rows=rows, below=len(array) - 1 - above, above=above)

    def packed(self, array: Array) -> Matrix:
        order = math.isqrt(2 * array.size)
        if order * (order + 1) != 2 * array.size:
            raise ValueError(f"{self.name}: ap has {array.size} elements, which is not n(n+1)/2")
        return Matrix(array, storage=PACKED, rows=order)

    def new(self, shape: tuple[int, ...], beta: complex = 0, is_cleared: bool = False) -> Array:
        if beta != 0:
            raise ValueError(f"{self.name}: beta is {beta}, but no output is given for it to scale")
        return (np.zeros if is_cleared else np.empty)(shape, self.dtype)

    def run(self, operation: str, *arguments: Any) -> Any:
        return _blas(self.name, operation, self.dtype.char, *arguments)

    def copy_back(self) -> None:
        for given, used in self._written:
            if used is not given:
                given[...] = used
            if given.base is not None:
                _mark_written(given)


Body: TypeAlias = Callable[Concatenate[Call, P], R]
BODIES: dict[str, tuple[Any, str]] = {}


def expose(body: Body[P, R], name: str, types: str) -> Callable[P, R]:
    @functools.wraps(body)
    def public(*positional: P.args, **named: P.kwargs) -> R:
        call = Call(name, types)
        result = body(call, *positional, **named)
        call.copy_back()
        return result

    signature = inspect.signature(body)
    shown = signature.replace(parameters=list(signature.parameters.values())[1:])
    vars(public)["__signature__"] = shown
    public.__name__ = public.__qualname__ = name
    public.__module__ = "einsmith.blas"
    return public


def routine(types: str = ALL) -> Callable[[Body[P, R]], Callable[P, R]]:
    """The decorated function gets a `Call` first, which its callers do not pass."""

    def decorate(body: Body[P, R]) -> Callable[P, R]:
        BODIES[body.__name__] = body, types
        return expose(body, body.__name__, types)

    return decorate
