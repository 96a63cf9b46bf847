"""Times one expression in einsmith and in NumPy, on the same random operands."""

import math
import os
import re
import string
import time
from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

import einsmith as es
from einsmith import _ml_dtypes
from einsmith._cli.operands import operand_shapes, random_operands
from einsmith._path import tree_operands

# NumPy's loops without BLAS can win only on small or thin work, and take hours on large work.
MOST_STEPS_FOR_PLAIN_LOOPS = 10**8
SHORTEST_BATCH_SECONDS = 1e-3


def letters_for(labels: Collection[Any]) -> dict[Any, str]:
    """In sorted order, which is the order of an implicit output."""
    if len(labels) > len(string.ascii_letters):
        raise ValueError(f"NumPy takes at most 52 labels, and this expression has {len(labels)}")
    return dict(zip(sorted(labels), sorted(string.ascii_letters), strict=False))


def numpy_calls(
    expression: str, operands: list[NDArray[Any]], sizes: dict[str, int]
) -> list[Callable[[], Any]]:
    """NumPy's routes: with an order found in advance, and where it can win, without one."""
    letters = letters_for(sizes)
    text = "".join(letters.get(c, c) for c in expression if c in letters or c in ",->")
    path = np.einsum_path(text, *operands, optimize=("greedy", 2**62))[0]
    calls: list[Callable[[], Any]] = [lambda: np.einsum(text, *operands, optimize=path)]
    if math.prod(sizes.values()) <= MOST_STEPS_FOR_PLAIN_LOOPS:
        calls.append(lambda: np.einsum(text, *operands))
    return calls


def numpy_tree_calls(tree: str, operands: list[NDArray[Any]]) -> list[Callable[[], Any]]:
    """NumPy has no trees, so it gets one einsum for each node. einsmith has checked the text."""
    arrays = list(operands)  # then the result of each node
    nodes: list[tuple[str, list[int]]] = []  # the subscripts, and the inputs' places in `arrays`
    leaves = iter(range(len(operands)))
    unfinished: list[list[tuple[int, list[int]]]] = [[]]  # each input's place and ids
    for token in re.findall(r"(?:->)?\[[0-9,]*\]|\[", "".join(tree.split())):
        ids = [int(number) for number in re.findall("[0-9]+", token)]
        if token == "[":
            unfinished.append([])
        elif token[0] == "[":
            unfinished[-1].append((next(leaves), ids))
        else:
            inputs = unfinished.pop()
            letters = letters_for({n for _, term in inputs for n in term})
            text = ",".join("".join(letters[n] for n in term) for _, term in inputs)
            nodes.append((text + "->" + "".join(letters[n] for n in ids), [n for n, _ in inputs]))
            if unfinished:
                unfinished[-1].append((len(operands) + len(nodes) - 1, ids))

    def evaluate() -> Any:
        del arrays[len(operands) :]
        for text, places in nodes:
            path = ["einsum_path", tuple(range(len(places)))]
            arrays.append(np.einsum(text, *(arrays[n] for n in places), optimize=path))
        return arrays[-1]

    return [evaluate]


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


def compare(
    expression: str,
    sizes: dict[str, int],
    dtype: np.dtype[Any],
    options: dict[str, Any],
    budget: float,
) -> None:
    if not 0 <= budget < math.inf:
        raise ValueError(f"--seconds must be finite and not negative, but is {budget}")
    if dtype.name in _ml_dtypes.NAMES:
        raise ValueError(f"NumPy has no einsum of {dtype.name} to compare with")
    shapes = operand_shapes(expression, sizes)
    flops = es.plan(expression, *shapes, dtype=dtype, **options).flops
    operands = random_operands(shapes, dtype)
    if tree_operands(expression):
        peers = numpy_tree_calls(expression, operands)
    else:
        peers = numpy_calls(expression, operands, sizes)

    # einsmith goes first, because the threads of NumPy's BLAS spin for a while after a call.
    result = es.einsum(expression, *operands, **options)
    ours = best_time(lambda: es.einsum(expression, *operands, **options), budget)
    check_equal(result, peers[0](), dtype)
    theirs = min(best_time(call, budget / len(peers)) for call in peers)

    info = es.info()
    print(f"{expression.strip()}  {dtype}  target {info['target']}, {info['threads']} threads")
    for name, seconds in [("einsmith", ours), ("NumPy", theirs)]:
        print(f"{name:9}{seconds * 1e3:12.4f} ms {flops / seconds / 1e9:9.1f} GFLOP/s")
    print(f"speed-up {theirs / ours:12.2f}x; the results agree")
    if core := os.environ.get("OPENBLAS_CORETYPE"):
        print(f"OPENBLAS_CORETYPE={core} is set, and may hold NumPy to an older kernel.")
