from collections.abc import Callable

from numpy.typing import ArrayLike

from einsmith.blas._views import (
    BAND,
    COMPLEX,
    DENSE,
    PACKED,
    REAL,
    Array,
    Call,
    Matrix,
    Structure,
    Vector,
    routine,
)

SYMMETRIC, HERMITIAN = Structure.SYMMETRIC, Structure.HERMITIAN


def stored(call: Call, a: Array, storage: int, structure: Structure, uplo: str) -> Matrix:
    if storage == PACKED:
        return call.part(call.packed(call.read("ap", a, 1, PACKED)), structure, uplo)
    return call.part(call.band(a) if storage == BAND else call.matrix("a", a), structure, uplo)


def product(
    call: Call,
    view: Callable[[Array], Matrix],
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex,
    y: Array | None,
) -> Array:
    array, factor = call.begin(a, x, out=y)
    output = None if y is None else call.write("y", y, 1)
    matrix = view(array)
    if y is None:
        y = output = call.new((max(matrix.shape[0], 0),), call.scalar("beta", beta))
    scalars = call.scalar("alpha", alpha), call.scalar("beta", beta)
    call.run(
        "multiply_vector", scalars[0], matrix, call.vector("x", factor), scalars[1], (output, False)
    )
    return y


def in_place(
    call: Call, operation: str, storage: int, a: ArrayLike, x: Array, uplo: str, op: str, diag: str
) -> Array:
    (array,) = call.begin(a, out=x)
    output = Vector(call.write("x", x, 1))
    call.run(
        operation, call.with_op(stored(call, array, storage, call.triangle(diag), uplo), op), output
    )
    return x


def outer(
    call: Call, conjugates: bool, alpha: complex, x: ArrayLike, y: ArrayLike, a: Array | None
) -> Array:
    first, second = call.begin(x, y, out=a)
    a = call.new((first.size, second.size), is_cleared=True) if a is None else a
    output = Matrix(call.write("a", a, 2))
    vectors = call.vector("x", first), call.vector("y", second, conjugates)
    call.run("update", call.scalar("alpha", alpha), *vectors, output)
    return a


def update(
    call: Call,
    storage: int,
    structure: Structure,
    alpha: complex,
    vectors: tuple[ArrayLike, ...],
    a: Array | None,
    uplo: str,
) -> Array:
    """Of rank one or two, by the number of vectors."""
    arrays = call.begin(*vectors, out=a)
    order, is_hermitian = arrays[0].size, structure == HERMITIAN
    if a is None:
        a = call.new(
            (order, order) if storage == DENSE else (order * (order + 1) // 2,), is_cleared=True
        )
    matrix = (
        Matrix(call.write("a", a, 2))
        if storage == DENSE
        else call.packed(call.write("ap", a, 1, PACKED))
    )
    call.run(
        "update" if len(arrays) == 1 else "update_both_ways",
        call.scalar("alpha", alpha, is_real=is_hermitian and len(arrays) == 1),
        call.vector("x", arrays[0]),
        call.vector("y", arrays[-1], is_hermitian),
        call.part(matrix, structure, uplo),
    )
    return a


@routine()
def gemv(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    op: str = "N",
) -> Array:
    """`y = alpha * op(a) @ x + beta * y`"""
    return product(call, lambda a: call.matrix("a", a, op), alpha, a, x, beta, y)


@routine()
def gbmv(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    ku: int,
    m: int | None = None,
    op: str = "N",
) -> Array:
    """As `gemv`, for a band of m rows, by default square, whose (i, j) is `a[ku + i - j, j]`."""
    return product(call, lambda a: call.with_op(call.band(a, m, ku), op), alpha, a, x, beta, y)


@routine()
def symv(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """`y = alpha * A @ x + beta * y`, for a symmetric A."""
    return product(call, lambda a: stored(call, a, DENSE, SYMMETRIC, uplo), alpha, a, x, beta, y)


@routine(REAL)
def sbmv(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """`y = alpha * A @ x + beta * y`, for a symmetric band A."""
    return product(call, lambda a: stored(call, a, BAND, SYMMETRIC, uplo), alpha, a, x, beta, y)


@routine(REAL)
def spmv(
    call: Call,
    alpha: complex,
    ap: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """`y = alpha * A @ x + beta * y`, for a symmetric packed A."""
    return product(call, lambda a: stored(call, a, PACKED, SYMMETRIC, uplo), alpha, ap, x, beta, y)


@routine(COMPLEX)
def hemv(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """`y = alpha * A @ x + beta * y`, for a Hermitian A."""
    return product(call, lambda a: stored(call, a, DENSE, HERMITIAN, uplo), alpha, a, x, beta, y)


@routine(COMPLEX)
def hbmv(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """`y = alpha * A @ x + beta * y`, for a Hermitian band A."""
    return product(call, lambda a: stored(call, a, BAND, HERMITIAN, uplo), alpha, a, x, beta, y)


@routine(COMPLEX)
def hpmv(
    call: Call,
    alpha: complex,
    ap: ArrayLike,
    x: ArrayLike,
    beta: complex = 0,
    y: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """`y = alpha * A @ x + beta * y`, for a Hermitian packed A."""
    return product(call, lambda a: stored(call, a, PACKED, HERMITIAN, uplo), alpha, ap, x, beta, y)


@routine()
def trmv(
    call: Call, a: ArrayLike, x: Array, *, uplo: str = "L", op: str = "N", diag: str = "N"
) -> Array:
    """`x = op(A) @ x`, for a triangular A."""
    return in_place(call, "multiply_vector_in_place", DENSE, a, x, uplo, op, diag)


@routine()
def tbmv(
    call: Call, a: ArrayLike, x: Array, *, uplo: str = "L", op: str = "N", diag: str = "N"
) -> Array:
    """`x = op(A) @ x`, for a triangular band A."""
    return in_place(call, "multiply_vector_in_place", BAND, a, x, uplo, op, diag)


@routine()
def tpmv(
    call: Call, ap: ArrayLike, x: Array, *, uplo: str = "L", op: str = "N", diag: str = "N"
) -> Array:
    """`x = op(A) @ x`, for a triangular packed A."""
    return in_place(call, "multiply_vector_in_place", PACKED, ap, x, uplo, op, diag)


@routine()
def trsv(
    call: Call, a: ArrayLike, x: Array, *, uplo: str = "L", op: str = "N", diag: str = "N"
) -> Array:
    """`x = inv(op(A)) @ x`, for a triangular A."""
    return in_place(call, "solve_vector", DENSE, a, x, uplo, op, diag)


@routine()
def tbsv(
    call: Call, a: ArrayLike, x: Array, *, uplo: str = "L", op: str = "N", diag: str = "N"
) -> Array:
    """`x = inv(op(A)) @ x`, for a triangular band A."""
    return in_place(call, "solve_vector", BAND, a, x, uplo, op, diag)


@routine()
def tpsv(
    call: Call, ap: ArrayLike, x: Array, *, uplo: str = "L", op: str = "N", diag: str = "N"
) -> Array:
    """`x = inv(op(A)) @ x`, for a triangular packed A."""
    return in_place(call, "solve_vector", PACKED, ap, x, uplo, op, diag)


@routine(REAL)
def ger(call: Call, alpha: complex, x: ArrayLike, y: ArrayLike, a: Array | None = None) -> Array:
    """`a += alpha * outer(x, y)`"""
    return outer(call, False, alpha, x, y, a)


@routine(COMPLEX)
def geru(call: Call, alpha: complex, x: ArrayLike, y: ArrayLike, a: Array | None = None) -> Array:
    """`a += alpha * outer(x, y)`"""
    return outer(call, False, alpha, x, y, a)


@routine(COMPLEX)
def gerc(call: Call, alpha: complex, x: ArrayLike, y: ArrayLike, a: Array | None = None) -> Array:
    """`a += alpha * outer(x, conj(y))`"""
    return outer(call, True, alpha, x, y, a)


@routine()
def syr(
    call: Call, alpha: complex, x: ArrayLike, a: Array | None = None, *, uplo: str = "L"
) -> Array:
    """Adds `alpha * outer(x, x)` to a triangle."""
    return update(call, DENSE, SYMMETRIC, alpha, (x,), a, uplo)


@routine(REAL)
def spr(
    call: Call, alpha: complex, x: ArrayLike, ap: Array | None = None, *, uplo: str = "L"
) -> Array:
    """Adds `alpha * outer(x, x)` to a packed triangle."""
    return update(call, PACKED, SYMMETRIC, alpha, (x,), ap, uplo)


@routine(COMPLEX)
def her(
    call: Call, alpha: float, x: ArrayLike, a: Array | None = None, *, uplo: str = "L"
) -> Array:
    """Adds `alpha * outer(x, conj(x))` to a triangle."""
    return update(call, DENSE, HERMITIAN, alpha, (x,), a, uplo)


@routine(COMPLEX)
def hpr(
    call: Call, alpha: float, x: ArrayLike, ap: Array | None = None, *, uplo: str = "L"
) -> Array:
    """Adds `alpha * outer(x, conj(x))` to a packed triangle."""
    return update(call, PACKED, HERMITIAN, alpha, (x,), ap, uplo)


@routine()
def syr2(
    call: Call,
    alpha: complex,
    x: ArrayLike,
    y: ArrayLike,
    a: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """Adds `alpha * outer(x, y)` and its transpose to a triangle."""
    return update(call, DENSE, SYMMETRIC, alpha, (x, y), a, uplo)


@routine(REAL)
def spr2(
    call: Call,
    alpha: complex,
    x: ArrayLike,
    y: ArrayLike,
    ap: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """Adds `alpha * outer(x, y)` and its transpose to a packed triangle."""
    return update(call, PACKED, SYMMETRIC, alpha, (x, y), ap, uplo)


@routine(COMPLEX)
def her2(
    call: Call,
    alpha: complex,
    x: ArrayLike,
    y: ArrayLike,
    a: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """Adds `alpha * outer(x, conj(y))` and its adjoint to a triangle."""
    return update(call, DENSE, HERMITIAN, alpha, (x, y), a, uplo)


@routine(COMPLEX)
def hpr2(
    call: Call,
    alpha: complex,
    x: ArrayLike,
    y: ArrayLike,
    ap: Array | None = None,
    *,
    uplo: str = "L",
) -> Array:
    """Adds `alpha * outer(x, conj(y))` and its adjoint to a packed triangle."""
    return update(call, PACKED, HERMITIAN, alpha, (x, y), ap, uplo)
