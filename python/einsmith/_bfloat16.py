"""NumPy has no bfloat16 of its own. ml_dtypes adds one, and PyTorch has one."""

import importlib
import sys
from typing import Any

import numpy as np


def numpy_dtype() -> np.dtype[Any]:
    try:
        dtype: np.dtype[Any] = np.dtype(importlib.import_module("ml_dtypes").bfloat16)
    except ImportError:
        raise TypeError("a NumPy array of bfloat16 needs the package ml_dtypes") from None
    return dtype


def any_dtype() -> Any:
    """For showing a type, where no array is needed."""
    try:
        return numpy_dtype()
    except TypeError:
        return sys.modules["torch"].bfloat16 if "torch" in sys.modules else "bfloat16"
