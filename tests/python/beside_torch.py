"""Makes one call with einsmith and with PyTorch, and compares the outcomes."""

import itertools
import warnings

import numpy as np
import pytest
import torch

from support import DTYPES

# PyTorch has few operators for the wider unsigned types.
TORCH_DTYPES = [name for name in DTYPES if name not in ("uint16", "uint32", "uint64")]
FLOATS = ["float32", "float64"]
REFUSED = (TypeError, ValueError, RuntimeError, IndexError, OverflowError)
SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0]

_seeds = itertools.count()


def reseed():
    global _seeds
    _seeds = itertools.count()


def values(shape, dtype="float32", special=False):
    """A new seeded tensor. Integers include both ends of their range if `special`."""
    rng, dtype = np.random.default_rng(next(_seeds)), np.dtype(dtype)
    if dtype.kind in "fc":
        array = np.asarray(rng.normal(size=shape))
        array = array + 1j * rng.normal(size=shape) if dtype.kind == "c" else array
        odd = SPECIAL
    elif dtype.kind == "b":
        array, odd = rng.random(shape) < 0.5, [False]
    else:
        array = rng.integers(0 if dtype.kind == "u" else -4, 5, shape)
        odd = [np.iinfo(dtype).min, np.iinfo(dtype).max]
    array = np.array(array).astype(dtype)
    if special:
        array = np.where(rng.random(shape) < 0.3, rng.choice(np.array(odd, dtype), shape), array)
    return torch.tensor(array)


def views(shape, dtype="float32", special=False):
    """Tensors of one shape in several layouts."""
    yield values(shape, dtype, special)
    if shape:
        yield values(shape[::-1], dtype, special).permute(*range(len(shape) - 1, -1, -1))
        yield values((*shape[:-1], 2 * shape[-1] + 1), dtype, special)[..., 1::2]
        yield values(shape[1:], dtype, special).expand(shape)
    if dtype.startswith("complex"):
        yield values(shape, dtype, special).conj()
    if dtype.startswith(("float", "complex")):
        yield torch._neg_view(values(shape, dtype, special))


def quietly(function, *arguments, **keywords):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return function(*arguments, **keywords)


def assert_close(got, wanted, **tolerances):
    """Of one type, shape, dtype and layout. Sparse tensors must store the same entries."""
    if isinstance(wanted, tuple | list):
        assert len(got) == len(wanted)
        for one, other in zip(got, wanted, strict=True):
            assert_close(one, other, **tolerances)
        return
    assert isinstance(got, torch.Tensor)
    if not tolerances and wanted.dtype in (torch.float32, torch.complex64):
        tolerances = {"rtol": 2e-5, "atol": 2e-5}
    elif not tolerances and wanted.dtype in (torch.float64, torch.complex128):
        tolerances = {"rtol": 1e-12, "atol": 1e-12}
    if wanted.is_sparse and got.is_sparse:
        got, wanted = got.coalesce(), wanted.coalesce()
    quietly(torch.testing.assert_close, got, wanted, equal_nan=True, **tolerances)


def agree(ours, theirs, *arguments, **keywords):
    """Both refuse the call, or both give the same. Returns the two results, if there are any."""
    try:
        wanted = quietly(theirs, *arguments, **keywords)
    except REFUSED:
        with pytest.raises((TypeError, ValueError)):
            quietly(ours, *arguments, **keywords)
        return None
    got = quietly(ours, *arguments, **keywords)
    assert_close(got, wanted)
    return got, wanted


def same_strides(results):
    """In the axes where they matter."""
    got, wanted = results
    long = [axis for axis, size in enumerate(got.shape) if size > 1 and got.numel()]
    assert [got.stride(axis) for axis in long] == [wanted.stride(axis) for axis in long]
