from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from einsmith.blas._views import COMPLEX, REAL, Array, Call, Vector, routine


def written(call: Call, **arrays: Array) -> list[Vector]:
    call.begin(out=next(iter(arrays.values())))
    return [Vector(call.write(name, array, 1)) for name, array in arrays.items()]


def reduce(call: Call, operation: str, x: ArrayLike) -> Any:
    return call.run(operation, call.vector("x", *call.begin(x)))


def inner(call: Call, x: ArrayLike, y: ArrayLike, conjugates: bool) -> Any:
    first, second = call.begin(x, y)
    return call.dtype.type(
        call.run("dot", call.vector("x", first, conjugates), call.vector("y", second))
    )


def position(call: Call, operation: str, x: ArrayLike) -> int:
    found: int = reduce(call, operation, x)
    if found < 0:
        raise ValueError(f"{call.name}: x is empty")
    return found


@routine()
def copy(call: Call, x: ArrayLike, y: Array) -> Array:
    """`y = x`"""
    (source,) = call.begin(x, out=y)
    output = Vector(call.write("y", y, 1))
    call.run("copy", call.vector("x", source), output)
    return y


@routine()
def swap(call: Call, x: Array, y: Array) -> tuple[Array, Array]:
    """Exchanges the elements of x and y."""
    call.run("swap", *written(call, x=x, y=y))
    return x, y


@routine()
def axpy(call: Call, alpha: complex, x: ArrayLike, y: Array) -> Array:
    """`y += alpha * x`"""
    (source,) = call.begin(x, out=y)
    output = Vector(call.write("y", y, 1))
    call.run("add_vector", call.scalar("alpha", alpha), call.vector("x", source), output)
    return y


@routine()
def scal(call: Call, alpha: complex, x: Array) -> Array:
    """`x *= alpha`"""
    (output,) = written(call, x=x)
    factor = call.scalar("alpha", alpha)
    call.run("scale" if factor.imag else "scale_parts", factor, output)
    return x


@routine(REAL)
def dot(call: Call, x: ArrayLike, y: ArrayLike) -> Any:
    """`sum(x * y)`"""
    return inner(call, x, y, False)


@routine(COMPLEX)
def dotu(call: Call, x: ArrayLike, y: ArrayLike) -> Any:
    """`sum(x * y)`"""
    return inner(call, x, y, False)


@routine(COMPLEX)
def dotc(call: Call, x: ArrayLike, y: ArrayLike) -> Any:
    """`sum(conj(x) * y)`"""
    return inner(call, x, y, True)


@routine()
def nrm2(call: Call, x: ArrayLike) -> Any:
    """The 2-norm, without needless overflow or underflow."""
    value = reduce(call, "norm", x)
    return call.dtype.type(value).real


@routine()
def asum(call: Call, x: ArrayLike) -> Any:
    """`sum(abs(x.real) + abs(x.imag))`"""
    value = reduce(call, "sum_magnitudes", x)
    return call.dtype.type(value).real


@routine()
def iamax(call: Call, x: ArrayLike) -> int:
    """The first index, from 0, of the largest `abs(x.real) + abs(x.imag)`."""
    return position(call, "find_largest", x)


@routine()
def iamin(call: Call, x: ArrayLike) -> int:
    """The first index, from 0, of the smallest `abs(x.real) + abs(x.imag)`."""
    return position(call, "find_smallest", x)


@routine()
def rot(call: Call, x: Array, y: Array, c: float, s: complex) -> tuple[Array, Array]:
    """`x, y = c * x + s * y, c * y - conj(s) * x`"""
    outputs = written(call, x=x, y=y)
    cosine, sine = call.scalar("c", c, is_real=True), call.scalar("s", s)
    call.run("rotate", *outputs, cosine, sine, -sine.conjugate(), cosine)
    return x, y


@routine()
def rotg(call: Call, a: complex, b: complex) -> tuple[Any, Any, Any]:
    """`(c, s, r)`, for the rotation that takes `(a, b)` to `(r, 0)`."""
    call.begin(a, b)
    values = np.array([call.scalar("a", a), call.scalar("b", b), 0, 0])
    values = (values if call.dtype.kind == "c" else values.real).astype(call.dtype)
    call.run("make_rotation", values)
    return values[2].real, values[3], values[0]


@routine(REAL)
def rotm(call: Call, x: Array, y: Array, param: ArrayLike) -> tuple[Array, Array]:
    """Applies the modified rotation that `rotmg` made."""
    outputs = written(call, x=x, y=y)
    values = call.read("param", call.array("param", param), 1)
    if values.size != 5:
        raise ValueError(f"{call.name}: param must have 5 elements, not {values.size}")
    flag, xx, yx, xy, yy = values.tolist()
    if flag == 0:
        xx = yy = 1
    elif flag > 0:
        xy, yx = 1, -1
    if flag != -2:
        call.run("rotate", *outputs, xx, xy, yx, yy)
    return x, y


@routine(REAL)
def rotmg(call: Call, d1: float, d2: float, x1: float, y1: float) -> tuple[Any, Any, Any, Array]:
    """The new `(d1, d2, x1)`, and `param` for the modified rotation that zeroes y1."""
    call.begin(d1, d2, x1, y1)
    given = {"d1": d1, "d2": d2, "x1": x1, "y1": y1}
    values = np.zeros(9, call.dtype)
    values[:4] = [call.scalar(name, value).real for name, value in given.items()]
    call.run("make_modified_rotation", values)
    return values[0], values[1], values[2], values[4:]
