"""Reads the values of options."""

import argparse
import ast
import re
from fractions import Fraction
from typing import Any

import numpy as np

from einsmith import _ml_dtypes

SHORT_DTYPE_NAMES = {
    f"{letter}{bits}": f"{kind}{bits}"
    for letter, kind, widths in [
        ("i", "int", (8, 16, 32, 64)),
        ("u", "uint", (8, 16, 32, 64)),
        ("f", "float", (16, 32, 64)),
        ("c", "complex", (64, 128)),
    ]
    for bits in widths
} | {"bf16": "bfloat16", "f8_e4m3fn": "float8_e4m3fn", "f8_e5m2": "float8_e5m2"}
BYTES = re.compile(r"((?:\d+\.?\d*|\.\d+)(?:e\+?\d\d?)?)\s*(?:([kmgt])(ib|i|b|)|b|)", re.ASCII)
MOST_BYTES = 2**62


def parse_dtype(name: str) -> np.dtype[Any]:
    """A short name counts bits, as in einsmith's messages: i8 is int8, not NumPy's 8 bytes."""
    name = SHORT_DTYPE_NAMES.get(name, name)
    if name in _ml_dtypes.NAMES:
        try:
            return _ml_dtypes.numpy_dtype(name)
        except TypeError as error:
            raise argparse.ArgumentTypeError(str(error)) from None
    try:
        return np.dtype(name)
    except (TypeError, ValueError, SyntaxError):
        raise argparse.ArgumentTypeError(f"unknown dtype {name!r}") from None


def parse_bytes(text: str) -> int:
    """As in the GNU tools, M and MiB are powers of 1024, and MB is a power of 1000."""
    match = BYTES.fullmatch(text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError(f"expected bytes, such as 512M or 2e9, not {text!r}")
    number, prefix, suffix = match.groups()
    unit = (1000 if suffix == "b" else 1024) ** " kmgt".index(prefix or " ")
    return min(int(Fraction(number) * unit), MOST_BYTES)


def parse_optimize(text: str) -> Any:
    """True, false, a path as Python prints it, or a name, which is left for einsmith to judge."""
    text = text.strip()
    if text.lower() in ("true", "false"):
        return text.lower() == "true"
    if text[:1].isalpha():
        return text
    try:
        path = list(ast.literal_eval(re.sub(r"\)\s*\(", "),(", text)))
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        raise argparse.ArgumentTypeError(
            f"expected the name of a search, or a path such as '(1,2),(0,1)', not {text!r}"
        ) from None
    return [path] if path and isinstance(path[0], int) else path
