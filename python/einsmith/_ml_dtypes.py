"""The float types that NumPy lacks. ml_dtypes adds them, and PyTorch has them."""

import importlib
import sys
from typing import Any

import numpy as np

NAMES = ("bfloat16", "float8_e4m3fn", "float8_e5m2")


def numpy_dtype(name: str) -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(getattr(importlib.import_module("ml_dtypes"), name))
    except ImportError:
        raise TypeError(f"a NumPy array of {name} needs the package ml_dtypes") from None
    return dtype


def any_dtype(name: str) -> Any:
    """For showing a type, where no array is needed."""
    try:
        return numpy_dtype(name)
    except TypeError:
        return getattr(sys.modules["torch"], name) if "torch" in sys.modules else name
