"""The four forms of `unique`, beside PyTorch and NumPy."""

import itertools

import numpy as np
import pytest
import torch

import einsmith as es
from beside_torch import FLOATS, TORCH_DTYPES, agree, values, views
from support import DTYPES, assert_same

pytestmark = pytest.mark.usefixtures("seeded")

FLAGS = [
    {"return_inverse": inverse, "return_counts": counts}
    for inverse, counts in itertools.product([False, True], repeat=2)
]
BOTH = FLAGS[-1]


def with_repeats(shape, dtype):
    for x in views(shape, "int8"):
        yield (x // 3).to(getattr(torch, dtype))


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_beside_pytorch(dtype):
    shapes = [(), (0,), (0, 3), (2, 0, 0), (1,), (200,), (150, 2), (2, 9, 3)]
    for n, x in enumerate(itertools.chain(*(with_repeats(shape, dtype) for shape in shapes))):
        if x.is_complex() and not x.numel():
            continue
        for dim in [None, 0, 1, -1, 3]:
            agree(es.ops.unique, torch.unique, x, dim=dim, **FLAGS[n % 4])
            agree(es.ops.unique_consecutive, torch.unique_consecutive, x, dim=dim, **FLAGS[n % 4])


def test_atens_forms_give_three_results():
    x = values((9, 2), "int64")
    aten = torch.ops.aten
    agree(es.ops.unique2, aten._unique2, x, True, True, True)
    agree(es.ops.unique_dim, aten.unique_dim, x, 0, True, True, True)
    agree(es.ops.unique_dim_consecutive, aten.unique_dim_consecutive, x, 0, True, True)
    assert [tuple(part.shape) for part in es.ops.unique2(x, sorted=False)[1:]] == [(0,), (0,)]


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_is_distinct_and_zeros_are_equal(dtype):
    x = np.array([np.nan, 0.0, -np.inf, -np.nan, -np.nan, -0.0, 0.0, np.inf], dtype)
    found, inverse, counts = es.ops.unique(x, **BOTH)
    assert_same(found, np.array([-np.inf, 0, np.inf, np.nan, np.nan, np.nan], dtype))
    assert (inverse.tolist(), counts.tolist()) == ([3, 1, 0, 4, 5, 1, 1, 2], [1, 3, 1, 1, 1, 1])
    assert es.ops.unique_consecutive(x, return_counts=True)[1].tolist() == [1, 1, 1, 1, 1, 2, 1]
    assert es.ops.unique(x[:, None], dim=0, return_counts=True)[1].tolist() == counts.tolist()
    assert np.isnan(es.ops.unique(np.full(50_000, np.nan, dtype))).sum() == 50_000


@pytest.mark.parametrize("dim", [None, 0])
def test_any_byte_but_zero_is_true(dim):
    stored = np.uint8([0, 2, 1, 255, 0, 255])
    x, truths = stored.view(bool), torch.tensor(stored != 0)
    for name in "unique", "unique_consecutive":
        got = getattr(es.ops, name)(x, dim=dim, **BOTH)
        wanted = getattr(torch, name)(truths, dim=dim, **BOTH)
        assert [part.tolist() for part in got] == [part.tolist() for part in wanted]


# Few, some and many distinct values of a narrow or a wide range take different algorithms.
@pytest.mark.parametrize("distinct", [3, 900, 20_000, 10**6])
@pytest.mark.parametrize("dtype", DTYPES[:-2])
def test_long_inputs(dtype, distinct):
    rng, dtype = np.random.default_rng(distinct), np.dtype(dtype)
    wide = rng.integers(
        0, 2 if dtype.kind == "b" else 256, distinct * dtype.itemsize, np.uint8
    ).view(dtype)
    if dtype.kind == "f":
        wide = wide[np.isfinite(wide)]
    for pool in wide, (np.arange(distinct) - 5).astype(dtype):
        x = rng.choice(pool, 150_001)
        wanted = np.unique(x, **BOTH)
        for got, one in zip(es.ops.unique(x, **BOTH), wanted, strict=True):
            assert_same(got, one)
        assert_same(es.ops.unique(x), wanted[0])
        assert_same(es.ops.unique(x, return_counts=True)[1], wanted[2])
        assert_same(es.ops.unique_consecutive(np.sort(x), return_counts=True)[1], wanted[2])


def test_a_sample_that_misleads():
    x = np.random.default_rng(0).normal(size=512 * 400)
    x[::400] = 1
    assert_same(es.ops.unique(x), np.unique(x))


def test_many_slices():
    x = np.random.default_rng(0).integers(-3, 4, (80_000, 5))
    for got, wanted in zip(
        es.ops.unique(x, dim=0, **BOTH), np.unique(x, axis=0, **BOTH), strict=True
    ):
        assert_same(got, wanted)
