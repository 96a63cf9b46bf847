"""Makes operands from an expression and --sizes."""

import math
import re
import string
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from einsmith import _ml_dtypes
from einsmith._path import tree_operands


def parse_sizes(words: Sequence[str]) -> dict[str, int]:
    """Takes `i=2 j=3`, `i=2,j=3` and `i = 2, j = 3` alike. A tree's labels are its ids."""
    sizes: dict[str, int] = {}
    text = re.sub(r"\s*=\s*", "=", " ".join(words))
    for item in text.replace(",", " ").split():
        match = re.fullmatch(r"0*([0-9]+|[^=]+)=0*([1-9][0-9]*)", item)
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
        raise ValueError("--sizes needs a label for every axis: write out the ellipsis")
    terms = tree_operands(expression) or [
        labels_in(term) for term in expression.partition("->")[0].split(",")
    ]
    used = {label for term in terms for label in term}
    if missing := sorted(used - sizes.keys()):
        raise ValueError(f"--sizes gives no size for {', '.join(missing)}")
    if unused := sorted(sizes.keys() - used):
        raise ValueError(f"--sizes names {', '.join(unused)}, which no operand has")
    return [tuple(sizes[label] for label in term) for term in terms]


def is_inexact(dtype: np.dtype[Any]) -> bool:
    return dtype.kind in "fc" or dtype.name in _ml_dtypes.NAMES


def random_operand(
    rng: np.random.Generator, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    if not is_inexact(dtype):
        return rng.integers(0, 2, shape, dtype=dtype)
    if dtype.itemsize <= 2:
        return rng.random(shape, np.float32).astype(dtype)
    parts = 2 if dtype.kind == "c" else 1
    values: NDArray[Any] = rng.random(math.prod(shape) * parts, dtype=np.finfo(dtype).dtype)
    return values.view(dtype).reshape(shape)


def random_operands(shapes: Sequence[tuple[int, ...]], dtype: np.dtype[Any]) -> list[NDArray[Any]]:
    rng = np.random.default_rng(0)
    return [random_operand(rng, shape, dtype.newbyteorder("=")) for shape in shapes]
