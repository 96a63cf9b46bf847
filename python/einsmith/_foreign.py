"""Arrays of libraries that einsmith does not know. Their elements must be all that they mean."""

import inspect
import sys
from collections import UserList, deque
from typing import Any

import numpy as np

# What NumPy, Astropy and PyTorch call a mask, and what Pint, Astropy and unyt call units.
MASKS = ("mask", "_masked_mask")
UNITS = ("unit", "units")


def _has_any(value: object, names: tuple[str, ...]) -> bool:
    """It goes round `__getattr__`, by which pandas and xarray show columns and notes."""
    own = getattr(value, "__dict__", ())
    for name in names:
        if name in own or hasattr(type(value), name):
            found = getattr(value, name, None)
            if found is not None and not inspect.isroutine(found):
                return True
    return False


def _is_instance(value: object, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_dask(value: object) -> bool:
    return _is_instance(value, "dask.array", "Array")


def _held_by(value: Any) -> Any:
    """The arrays in a container that `numpy.asarray` would open."""
    if _is_dask(value):
        return [value._meta]
    if _is_instance(value, "xarray", "DataArray"):
        return [value.data]
    return value if isinstance(value, deque | UserList) else ()


def refuse_richer(value: object, name: str) -> None:
    kind = type(value).__name__
    if _has_any(value, UNITS):
        raise TypeError(
            f"{name} has units ({kind}), which einsmith would drop; pass its bare values"
        )
    if _has_any(value, MASKS):
        raise TypeError(
            f"{name} has a mask ({kind}), which einsmith would ignore; "
            "fill the masked elements first, as numpy.ma.filled does"
        )
    for inner in _held_by(value):
        refuse_richer(inner, name)


def refuse_sparse(value: Any, name: str, where: str = "here") -> None:
    if _is_dask(value):
        value = value._meta
    if hasattr(type(value), "nnz"):
        raise TypeError(f"{name} is sparse ({type(value).__name__}), but must be dense {where}")


def to_array(value: Any, name: str) -> np.ndarray[Any, Any]:
    """For what `refuse_richer` has let through. A lazy array may show its kind only now."""
    if _is_dask(value):
        value = value.compute()
        refuse_richer(value, name)
    refuse_sparse(value, name)
    array: np.ndarray[Any, Any] = np.asanyarray(value)
    refuse_richer(array, name)
    return array
