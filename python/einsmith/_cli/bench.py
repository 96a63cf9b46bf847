"""Times one expression in einsmith and in NumPy, on the same random operands."""

import math
import os
import re
import string
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import einsmith as es

# NumPy's loops without BLAS can win only on small or thin work, and take hours on large work.
MOST_STEPS_FOR_PLAIN_LOOPS = 10**8
SHORTEST_BATCH_SECONDS = 1e-3


def parse_sizes(words: Sequence[str]) -> dict[str, int]:
    """Takes `i=2 j=3`, `i=2,j=3` and `i = 2, j = 3` alike."""
    sizes: dict[str, int] = {}
    text = re.sub(r"\s*=\s*", "=", " ".join(words))
    for item in text.replace(",", " ").split():
        match = re.fullmatch(r"(.)=0*([1-9][0-9]*)", item)
        if not match:
            raise ValueError(f"--sizes takes a label and a size above 0, as in i=64, not {item!r}")
        label, size = match[1], int(match[2])
        if sizes.setdefault(label, size) != size:
            raise ValueError(f"--sizes gives {label} twice: {sizes[label]} and {size}")
    return sizes


def labels_in(text: str) -> list[str]:
    """Whatever else the text holds is left for einsmith's parser to judge."""
    return [c for c in text if c in string.ascii_letters or not (c.isascii() or c == "\ufeff")]


def operand_shapes(expression: str, sizes: dict[str, int]) -> list[tuple[int, ...]]:
    if "..." in expression:
        raise ValueError("bench needs a label for every axis: write out the ellipsis")
    terms = [labels_in(term) for term in expression.partition("->")[0].split(",")]
    used = {label for term in terms for label in term}
    if missing := sorted(used - sizes.keys()):
        raise ValueError(f"--sizes gives no size for {', '.join(missing)}")
    if unused := sorted(sizes.keys() - used):
        raise ValueError(f"--sizes names {', '.join(unused)}, which no operand has")
    return [tuple(sizes[label] for label in term) for term in terms]


def random_operand(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    if dtype.kind not in "fc":
        return rng.integers(0, 2, shape, dtype=dtype)
    parts = 2 if dtype.kind == "c" else 1
    values: NDArray[Any] = rng.random(math.prod(shape) * parts, dtype=np.finfo(dtype).dtype)
    return values.view(dtype).reshape(shape)


def numpy_calls(
    expression: str, operands: list[NDArray[Any]], sizes: dict[str, int]
) -> list[Callable[[], Any]]:
    """NumPy's routes: with an order found in advance, and where it can win, without one."""
    if len(sizes) > len(string.ascii_letters):
        raise ValueError(f"NumPy takes at most 52 labels, and this expression has {len(sizes)}")
    # In sorted order, which is the order of an implicit output.
    letters = dict(zip(sorted(sizes), sorted(string.ascii_letters), strict=False))
    text = "".join(letters.get(c, c) for c in expression if c in letters or c in ",->")
    path = np.einsum_path(text, *operands, optimize=("greedy", 2**62))[0]
    calls: list[Callable[[], Any]] = [lambda: np.einsum(text, *operands, optimize=path)]
    if math.prod(sizes.values()) <= MOST_STEPS_FOR_PLAIN_LOOPS:
        calls.append(lambda: np.einsum(text, *operands))
    return calls


def best_time(call: Callable[[], Any], budget: float) -> float:
    """Seconds per call, in the best of as many batches as fit the budget."""
    best, batch, deadline = math.inf, 1, time.perf_counter() + budget
    while True:
        start = time.perf_counter()
        for _ in range(batch):
            call()
        end = time.perf_counter()
        best = min(best, (end - start) / batch)
        if end >= deadline:
            return best
        if end - start < SHORTEST_BATCH_SECONDS:
            batch *= 4


def check_equal(ours: Any, theirs: Any, dtype: Any) -> None:
    if dtype.kind in "fc":  # No operand is negative, so only complex products cancel.
        tolerance = math.sqrt(np.finfo(dtype).eps) * 10
        scale = np.max(np.abs(theirs), initial=0)
        equal = np.allclose(ours, theirs, rtol=tolerance, atol=tolerance * scale, equal_nan=True)
    else:
        equal = np.array_equal(ours, np.asarray(theirs).astype(dtype))
    if not equal:
        raise RuntimeError("einsmith's result differs from NumPy's")


def compare(expression: str, sizes: dict[str, int], dtype: np.dtype[Any], budget: float) -> None:
    if not 0 <= budget < math.inf:
        raise ValueError(f"--seconds must be finite and not negative, but is {budget}")
    shapes = operand_shapes(expression, sizes)
    flops = es.plan(expression, *shapes, dtype=dtype).flops
    rng = np.random.default_rng(0)
    operands = [random_operand(rng, shape, dtype.newbyteorder("=")) for shape in shapes]
    rivals = numpy_calls(expression, operands, sizes)

    # einsmith goes first, because the threads of NumPy's BLAS spin for a while after a call.
    result = es.einsum(expression, *operands)
    ours = best_time(lambda: es.einsum(expression, *operands), budget)
    check_equal(result, rivals[0](), dtype)
    theirs = min(best_time(call, budget / len(rivals)) for call in rivals)

    info = es.info()
    print(f"{expression.strip()}  {dtype}  target {info['target']}, {info['threads']} threads")
    for name, seconds in [("einsmith", ours), ("NumPy", theirs)]:
        print(f"{name:9}{seconds * 1e3:12.4f} ms {flops / seconds / 1e9:9.1f} GFLOP/s")
    print(f"speed-up {theirs / ours:12.2f}x; the results agree")
    if core := os.environ.get("OPENBLAS_CORETYPE"):
        print(f"OPENBLAS_CORETYPE={core} is set, and may hold NumPy to an older kernel.")
