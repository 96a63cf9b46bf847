"""Run by Debian's Python, whose NumPy links to the system's BLAS. Plain loops are the oracle."""

import sys
from pathlib import Path

import numpy as np

loaded = {line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines()}
assert [path for path in loaded if "blas" in path] == [f"{sys.argv[1]}/lib/einsmith/libblas.so.3"]

rng = np.random.default_rng(0)
for dtype in (np.float32, np.float64, np.complex64, np.complex128):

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
