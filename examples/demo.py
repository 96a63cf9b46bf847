"""Contracts a coupled-cluster term and a batched attention product, beside NumPy."""

import os
import sys
from typing import Any

# Where these are set they force an old OpenBLAS kernel on NumPy, which would flatter einsmith.
os.environ.pop("OPENBLAS_CORETYPE", None)
os.environ.pop("OPENBLAS_L2_SIZE", None)

import numpy as np

import einsmith as es
from timing import best_time

# Name, subscripts, shapes, dtype.
CASES = [
    (
        "coupled-cluster ring term",
        "akic,kjcb->ijab",
        [(90, 14, 14, 90), (14, 14, 90, 90)],
        "float64",
    ),
    ("batched attention scores", "bqhd,bkhd->bhqk", [(4, 512, 12, 64)] * 2, "float32"),
]
TOLERANCE = {"float32": 1e-5, "float64": 1e-13}


def compare(
    name: str, subscripts: str, shapes: list[tuple[int, int, int, int]], dtype: str
) -> bool:
    rng = np.random.default_rng(0)
    operands = [rng.standard_normal(shape).astype(dtype) for shape in shapes]

    def ours() -> Any:
        return es.einsum(subscripts, *operands)

    def numpy() -> Any:
        return np.einsum(subscripts, *operands, optimize=True)

    got, wanted = ours(), numpy()
    error = np.abs(got - wanted).max() / np.abs(wanted).max()
    agree = bool(got.shape == wanted.shape and error <= TOLERANCE[dtype])
    our_time, numpy_time = best_time(ours), best_time(numpy)
    gigaflops = es.plan(subscripts, *operands).flops / 1e9

    print(f"\n{name}: {subscripts}, {dtype}, {' and '.join(map(str, shapes))}")
    print(f"  einsmith {our_time * 1e3:8.1f} ms {gigaflops / our_time:7.1f} GFLOP/s")
    print(f"  NumPy    {numpy_time * 1e3:8.1f} ms {gigaflops / numpy_time:7.1f} GFLOP/s")
    verdict = "the results agree" if agree else "THE RESULTS DIFFER"
    print(f"  speed-up {numpy_time / our_time:8.2f}x; {verdict} (relative error {error:.0e})")
    return agree


def main() -> int:
    info = es.info()
    print(f"einsmith {info['version']} on {info['cpu']}")
    print(f"target {info['target']}, {info['threads']} threads")
    agreements = [compare(*case) for case in CASES]
    return 0 if all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
