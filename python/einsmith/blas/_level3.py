from numpy.typing import ArrayLike

from einsmith.blas._views import COMPLEX, PACKED, Array, Call, Matrix, Structure, routine

SYMMETRIC, HERMITIAN = Structure.SYMMETRIC, Structure.HERMITIAN


def product(
    call: Call,
    axes: int,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex,
    c: Array | None,
    op_a: str,
    op_b: str,
) -> Array:
    """Of matrices, or with three axes of batches."""
    first, second = call.begin(a, b, out=c)
    output = None if c is None else call.write("c", c, axes)
    left, right = call.matrix("a", first, op_a, axes), call.matrix("b", second, op_b, axes)
    alpha, beta = call.scalar("alpha", alpha), call.scalar("beta", beta)
    if c is None or output is None:
        c = output = call.new((*first.shape[:-2], left.shape[0], right.shape[1]), beta)
    call.run(
        "multiply_matrix" if axes == 2 else "multiply_batch",
        alpha,
        left,
        right,
        beta,
        Matrix(output),
    )
    return c


def solve(
    call: Call,
    axes: int,
    alpha: complex,
    a: ArrayLike,
    b: Array,
    options: tuple[str, str, str, str],
) -> Array:
    side, uplo, op, diag = options
    (array,) = call.begin(a, out=b)
    output = call.facing(side, Matrix(call.write("b", b, axes)))
    triangle = call.part(call.matrix("a", array, axes=axes), call.triangle(diag), uplo)
    call.run(
        "solve_matrix" if axes == 2 else "solve_batch",
        call.scalar("alpha", alpha),
        call.facing(side, call.with_op(triangle, op)),
        output,
    )
    return b


def mirrored(
    call: Call,
    structure: Structure,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex,
    c: Array | None,
    side: str,
    uplo: str,
) -> Array:
    first, second = call.begin(a, b, out=c)
    alpha, beta = call.scalar("alpha", alpha), call.scalar("beta", beta)
    c = call.new(call.matrix("b", second).shape, beta) if c is None else c
    output = call.facing(side, Matrix(call.write("c", c, 2)))
    left = call.facing(side, call.part(call.matrix("a", first), structure, uplo))
    call.run(
        "multiply_matrix", alpha, left, call.facing(side, call.matrix("b", second)), beta, output
    )
    return c


def rank_k(
    call: Call,
    structure: Structure,
    terms: int,
    alpha: complex,
    factors: tuple[ArrayLike, ...],
    beta: complex,
    c: Array | None,
    uplo: str,
    op: str,
) -> Array:
    arrays = call.begin(*factors, out=c)
    is_hermitian = structure == HERMITIAN
    if call.dtype.kind == "c" and call.op(op) == (1 if is_hermitian else 2):
        raise ValueError(
            f"{call.name}: op must be 'N' or {'C' if is_hermitian else 'T'!r}, not {op!r}"
        )
    alpha = call.scalar("alpha", alpha, is_real=is_hermitian and len(arrays) == 1)
    beta = call.scalar("beta", beta, is_real=is_hermitian)
    output = None if c is None else call.write("c", c, 2)
    views = [call.matrix(name, array, op) for name, array in zip("ab", arrays, strict=False)]
    if c is None or output is None:
        c = output = call.new((views[0].shape[0],) * 2, beta, is_cleared=True)
    triangle = call.part(Matrix(output), structure, uplo)
    call.run("multiply_matrix", alpha, views[0], views[-1].transposed(is_hermitian), beta, triangle)
    if terms == 2:
        alpha = alpha.conjugate() if is_hermitian else alpha
        call.run("multiply_matrix", alpha, views[1], views[0].transposed(is_hermitian), 1, triangle)
    return c


@routine()
def gemm(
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
    """`c = alpha * op_a(a) @ op_b(b) + beta * c`"""
    return product(call, 2, alpha, a, b, beta, c, op_a, op_b)


@routine()
def symm(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex = 0,
    c: Array | None = None,
    *,
    side: str = "L",
    uplo: str = "L",
) -> Array:
    """`c = alpha * A @ b + beta * c`, or with `b @ A`, for a symmetric A."""
    return mirrored(call, SYMMETRIC, alpha, a, b, beta, c, side, uplo)


@routine(COMPLEX)
def hemm(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex = 0,
    c: Array | None = None,
    *,
    side: str = "L",
    uplo: str = "L",
) -> Array:
    """`c = alpha * A @ b + beta * c`, or with `b @ A`, for a Hermitian A."""
    return mirrored(call, HERMITIAN, alpha, a, b, beta, c, side, uplo)


@routine()
def syrk(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    beta: complex = 0,
    c: Array | None = None,
    *,
    uplo: str = "L",
    op: str = "N",
) -> Array:
    """A triangle of `c = alpha * op(a) @ op(a).T + beta * c`."""
    return rank_k(call, SYMMETRIC, 1, alpha, (a,), beta, c, uplo, op)


@routine(COMPLEX)
def herk(
    call: Call,
    alpha: float,
    a: ArrayLike,
    beta: float = 0,
    c: Array | None = None,
    *,
    uplo: str = "L",
    op: str = "N",
) -> Array:
    """A triangle of `c = alpha * op(a) @ op(a).H + beta * c`."""
    return rank_k(call, HERMITIAN, 1, alpha, (a,), beta, c, uplo, op)


@routine()
def syr2k(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex = 0,
    c: Array | None = None,
    *,
    uplo: str = "L",
    op: str = "N",
) -> Array:
    """A triangle of `c = alpha * op(a) @ op(b).T + beta * c`, with that product's transpose too."""
    return rank_k(call, SYMMETRIC, 2, alpha, (a, b), beta, c, uplo, op)


@routine(COMPLEX)
def her2k(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: float = 0,
    c: Array | None = None,
    *,
    uplo: str = "L",
    op: str = "N",
) -> Array:
    """A triangle of `c = alpha * op(a) @ op(b).H + beta * c`, with that product's adjoint too."""
    return rank_k(call, HERMITIAN, 2, alpha, (a, b), beta, c, uplo, op)


@routine()
def syrkx(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: complex = 0,
    c: Array | None = None,
    *,
    uplo: str = "L",
    op: str = "N",
) -> Array:
    """A triangle of `c = alpha * op(a) @ op(b).T + beta * c`."""
    return rank_k(call, SYMMETRIC, 1, alpha, (a, b), beta, c, uplo, op)


@routine(COMPLEX)
def herkx(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    beta: float = 0,
    c: Array | None = None,
    *,
    uplo: str = "L",
    op: str = "N",
) -> Array:
    """A triangle of `c = alpha * op(a) @ op(b).H + beta * c`."""
    return rank_k(call, HERMITIAN, 1, alpha, (a, b), beta, c, uplo, op)


@routine()
def trmm(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    b: ArrayLike,
    c: Array | None = None,
    *,
    side: str = "L",
    uplo: str = "L",
    op: str = "N",
    diag: str = "N",
) -> Array:
    """`c = alpha * op(A) @ b`, or `alpha * b @ op(A)`, for a triangular A. c may be b."""
    first, second = call.begin(a, b, out=c)
    c = call.new(call.matrix("b", second).shape) if c is None else c
    output = call.facing(side, Matrix(call.write("c", c, 2)))
    triangle = call.part(call.matrix("a", first), call.triangle(diag), uplo)
    triangle, alpha = call.facing(side, call.with_op(triangle, op)), call.scalar("alpha", alpha)
    if triangle.shape != (output.shape[0],) * 2:
        raise ValueError(f"{call.name}: a has shape {first.shape}, but c has {c.shape}")
    if c is not b:
        source = call.facing(side, call.matrix("b", second))
        call.run("add_matrices", 1, source, 0, source, output)
    call.run("multiply_matrix_in_place", alpha, triangle, output)
    return c


@routine()
def trsm(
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
    """`b = alpha * inv(op(A)) @ b`, or `alpha * b @ inv(op(A))`, for a triangular A."""
    return solve(call, 2, alpha, a, b, (side, uplo, op, diag))


@routine()
def geam(
    call: Call,
    alpha: complex,
    a: ArrayLike,
    beta: complex,
    b: ArrayLike,
    c: Array | None = None,
    *,
    op_a: str = "N",
    op_b: str = "N",
) -> Array:
    """`c = alpha * op_a(a) + beta * op_b(b)`"""
    first, second = call.begin(a, b, out=c)
    output = None if c is None else call.write("c", c, 2)

    def view(name: str, array: Array, op: str) -> Matrix:
        is_in_place = output is not None and array is output and call.op(op) == 0
        return Matrix(array) if is_in_place else call.matrix(name, array, op)

    left, right = view("a", first, op_a), view("b", second, op_b)
    if c is None or output is None:
        c = output = call.new(left.shape)
    call.run(
        "add_matrices",
        call.scalar("alpha", alpha),
        left,
        call.scalar("beta", beta),
        right,
        Matrix(output),
    )
    return c


@routine()
def dgmm(
    call: Call, a: ArrayLike, x: ArrayLike, c: Array | None = None, *, side: str = "L"
) -> Array:
    """`c = diag(x) @ a`, or `a @ diag(x)`."""
    array, factors = call.begin(a, x, out=c)
    c = call.new(array.shape) if c is None else c
    output = Matrix(call.write("c", c, array.ndim))
    matrix = output if array is output.array and array.ndim == 2 else call.matrix("a", array)
    call.run(
        "scale_rows",
        call.vector("x", factors),
        call.facing(side, matrix),
        call.facing(side, output),
    )
    return c


@routine()
def tpttr(call: Call, ap: ArrayLike, a: Array | None = None, *, uplo: str = "L") -> Array:
    """Copies a packed triangle into a square."""
    (array,) = call.begin(ap, out=a)
    a = call.new(call.packed(array).shape, is_cleared=True) if a is None else a
    views = Matrix(call.write("a", a, 2)), call.packed(call.read("ap", array, 1, PACKED))
    call.run(
        "copy_triangle", *(call.part(view, Structure.TRIANGULAR, uplo) for view in views[::-1])
    )
    return a


@routine()
def trttp(call: Call, a: ArrayLike, ap: Array | None = None, *, uplo: str = "L") -> Array:
    """Packs a square's triangle, column by column."""
    (array,) = call.begin(a, out=ap)
    order = array.shape[0] if array.ndim == 2 else 0
    ap = call.new((order * (order + 1) // 2,)) if ap is None else ap
    views = call.packed(call.write("ap", ap, 1, PACKED)), call.matrix("a", array)
    call.run(
        "copy_triangle", *(call.part(view, Structure.TRIANGULAR, uplo) for view in views[::-1])
    )
    return ap
