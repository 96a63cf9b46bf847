"""A batch is an array of three axes, of which the first counts the matrices."""

import numpy as np
from numpy.typing import ArrayLike

from einsmith.blas._level3 import product, solve
from einsmith.blas._views import Array, Call, Matrix, routine


def read_pivots(call: Call, pivots: ArrayLike | None, factors: Matrix) -> Array | None:
    if pivots is None:
        return None
    given, wanted = call.array("pivots", pivots), factors.array.shape[:2]
    if given.dtype.kind not in "iu":
        raise TypeError(f"{call.name}: pivots must be integers, not {given.dtype}")
    if given.shape != wanted:
        raise ValueError(f"{call.name}: pivots must have shape {wanted}, not {given.shape}")
    narrow = np.array(given, np.intc, order="C")
    if (lost := given[narrow != given]).size:
        raise ValueError(f"{call.name}: a pivot is {lost[0]}, but must be from 1 to {wanted[1]}")
    return narrow


def for_inverse(call: Call, a: ArrayLike, c: Array | None) -> tuple[Matrix, Matrix, Array, Array]:
    (array,) = call.begin(a, out=c)
    output = None if c is None else call.write("c", c, 3)
    source = call.matrix("a", array, axes=3)
    if c is None or output is None:
        c = output = call.new(array.shape, is_cleared=True)
    return source, Matrix(output), c, np.zeros(len(c), np.intc)


@routine()
def gemm_batched(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex = 0,
    c: Array | None = None,
    *,
    op_a: str = "N",
    op_b: str = "N",
) -> Array:
    """`gemm` for each matrix."""
    return product(call, 3, alpha, a, b, beta, c, op_a, op_b)


@routine()
def trsm_batched(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: Array,
    *,
    side: str = "L",
    uplo: str = "L",
    op: str = "N",
    diag: str = "N",
) -> Array:
    """`trsm` for each matrix."""
    return solve(call, 3, alpha, a, b, (side, uplo, op, diag))


@routine()
def getrf_batched(call: Call, a: Array, *, pivot: bool = True) -> tuple[Array | None, Array]:
    """Factors each matrix in place, as `P @ A = L @ U`. Returns `(pivots, info)`, both from 1."""
    call.begin(out=a)
    output = Matrix(call.write("a", a, 3))
    pivots, info = np.zeros(a.shape[:2], np.intc) if pivot else None, np.zeros(len(a), np.intc)
    call.run("factor", output, pivots, info)
    return pivots, info


@routine()
def getrs_batched(
    call: Call, a: ArrayLike, pivots: ArrayLike | None, b: Array, *, op: str = "N"
) -> Array:
    """`b = inv(op(A)) @ b` for each matrix, from what `getrf_batched` left."""
    (array,) = call.begin(a, out=b)
    output = Matrix(call.write("b", b, 3))
    factors = call.matrix("a", array, axes=3)
    call.run("solve_factored", call.op(op), factors, read_pivots(call, pivots, factors), output)
    return b


@routine()
def getri_batched(
    call: Call, a: ArrayLike, pivots: ArrayLike | None, c: Array | None = None
) -> tuple[Array, Array]:
    """`(inverses, info)`, from what `getrf_batched` left."""
    factors, output, c, info = for_inverse(call, a, c)
    call.run("invert_factored", factors, read_pivots(call, pivots, factors), output, info)
    return c, info


@routine()
def matinv_batched(call: Call, a: ArrayLike, c: Array | None = None) -> tuple[Array, Array]:
    """`(inverses, info)`, for matrices of any order."""
    source, output, c, info = for_inverse(call, a, c)
    call.run("invert", source, output, info)
    return c, info
