"""Run by Debian's Python, whose NumPy links to the system's BLAS. Plain loops are the oracle."""

import ctypes
import itertools
import sys
from pathlib import Path

import numpy as np

loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
assert [path for path in loaded if "blas" in path] == [f"{sys.argv[1]}/lib/einsmith/libblas.so.3"]

blas = ctypes.CDLL("libblas.so.3")


def triangle_of_product(name, uplo, a, b, c, by_rows):
    """One triangle of 2 a^H b - c, by CBLAS in row-major order or by the Fortran symbol."""
    a, b, c = (np.array(x, order="C" if by_rows else "F") for x in (a, b, c))
    k, n = a.shape
    alpha, beta = np.array(2, a.dtype), np.array(-1, a.dtype)
    if by_rows:
        arguments = [
            101,
            121 if uplo == "U" else 122,
            113,
            111,
            n,
            k,
            alpha,
            a,
            n,
            b,
            n,
            beta,
            c,
            n,
        ]
    else:
        k, n = np.array(k, "i4"), np.array(n, "i4")
        arguments = [uplo.encode(), b"C", b"N", n, k, alpha, a, k, b, k, beta, c, n]

    def passed(x):
        if by_rows and (x is alpha or x is beta) and a.dtype.kind == "f":
            return np.ctypeslib.as_ctypes_type(a.dtype)(x.item())
        return ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else x

    blas[f"cblas_{name}" if by_rows else f"{name}_"](*map(passed, arguments))
    return c


rng = np.random.default_rng(0)
for prefix, dtype in zip(
    "sdcz", (np.float32, np.float64, np.complex64, np.complex128), strict=True
):

    def random(*shape, dtype=dtype):
        values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
        return (values if np.dtype(dtype).kind == "c" else values.real).astype(dtype)

    def check(got, subscripts, *operands, dtype=dtype):
        wanted = np.einsum(subscripts, *operands)
        assert np.abs(got - wanted).max() < 3000 * np.finfo(dtype).eps * np.abs(wanted).max()

    a, b, x = random(301, 301), random(301, 77), random(301)
    check(a @ b, "ij,jk", a, b)
    check(a.T @ a, "ji,jk", a, a)
    check(x @ b, "i,ij", x, b)
    check(np.vdot(x, x), "i,i", x.conj(), x)
    check(b, "ij,jk", a, np.linalg.solve(a, b))
    positive = a @ a.conj().T + np.eye(301, dtype=dtype)
    lower = np.linalg.cholesky(positive)
    check(positive, "ik,jk", lower, lower.conj())
    values, vectors = np.linalg.eigh(positive)
    check(positive, "ik,jk", vectors * values, vectors.conj())
    check(b, "ij,jk", *np.linalg.qr(b))

    other, old = a[:, :77], a[:77, 77:154]
    whole = 2 * np.einsum("ki,kj", b.conj(), other) - old
    for name, uplo, by_rows in itertools.product(("gemmt", "gemmtr"), "UL", (False, True)):
        own = np.tri(77, dtype=bool).T if uplo == "U" else np.tri(77, dtype=bool)
        got = triangle_of_product(prefix + name, uplo, b, other, old, by_rows)
        check(got, "ij", np.where(own, whole, old))
