"""Variances, norms and weight normalisation, beside PyTorch and extended precision."""

import itertools

import numpy as np
import pytest
import torch

import einsmith as es
from beside_torch import FLOATS, agree, assert_close, values, views
from support import INEXACT_DTYPES

pytestmark = pytest.mark.usefixtures("seeded")

SHAPES = [(), (0,), (1,), (3, 0), (4, 37), (3, 1, 5, 2)]
DIMS = [None, (), 0, -1, (0, -1), (2, 0), 4, (1, 1)]
ORDERS = [0, 1, 2, 3, 0.5, 2.5, 11, -1, -2.5, np.inf, -np.inf]


def tensors(dtype):
    return itertools.chain(*(views(shape, dtype) for shape in SHAPES))


@pytest.mark.parametrize("dtype", [*INEXACT_DTYPES, "int32", "bool"])
@pytest.mark.parametrize("name", ["var", "var_mean"])
def test_variance(name, dtype):
    ours, theirs = getattr(es.ops, name), getattr(torch, name)
    for x in tensors(dtype):
        agree(ours, theirs, x)
        agree(ours, theirs, x, False)
        agree(ours, theirs, x, 0, False, True)
        for n, dim in enumerate(DIMS):
            agree(ours, theirs, x, dim, correction=[0, 1, 2, 0.5, -1][n % 5], keepdim=n % 2 == 0)
    agree(ours, theirs, values(3, dtype), 0, unbiased=True, correction=1)
    agree(ours, theirs, values(3, dtype), correction=5)


def test_variance_of_special_values():
    for dtype in FLOATS:
        agree(es.ops.var, torch.var, values((40, 3), dtype, special=True), 1)


@pytest.mark.parametrize("factor", [1, 1 - 0.5j])
@pytest.mark.parametrize("count", [4, 5001])
def test_variance_is_finite_whenever_its_value_is(count, factor):
    # The last row is not affected by the others.
    scales = np.array([1e308, -1e300 / 3, 2e154, 1e-150])
    rows = np.ones((4, count)) * factor
    rows[2:, 1:] = 0
    x = rows * scales[:, None]
    wanted = [0, 0, *(rows[2:].var(1, ddof=1) * scales[2:] * scales[2:])]
    variance, mean = es.ops.var_mean(x, 1)
    np.testing.assert_allclose(variance, wanted, rtol=1e-12)
    np.testing.assert_allclose(mean, rows.mean(1) * scales, rtol=1e-12)
    np.testing.assert_allclose(es.ops.var(x, 1, out=x[:, 0]), wanted, rtol=1e-12)
    assert es.ops.var_mean(np.array([1e308, -1e308, 1e308])) == (np.inf, pytest.approx(1e308 / 3))
    assert es.ops.var_mean(np.array([np.inf, 1]))[1] == np.inf


@pytest.mark.parametrize(
    ("dtype", "mean"), [("float32", 1e6), ("float64", 1e11), ("complex64", 1e5)]
)
@pytest.mark.parametrize(
    ("shape", "dim"),
    [((100,), 0), ((5_000_011,), 0), ((70_001, 96), 0), ((3, 4099), 1), ((50, 3, 701), (0, 2))],
)
def test_variance_is_stable_at_a_large_mean(shape, dim, dtype, mean):
    x = values(shape, dtype).numpy()
    x += np.linspace(mean, mean + 3, x.size).reshape(shape).astype(dtype)
    exact = x.astype(np.promote_types(dtype, "float64")) - mean
    variance, average = es.ops.var_mean(x, dim)
    np.testing.assert_allclose(
        variance, exact.var(dim, ddof=1), rtol=1e-5 if dtype == "float64" else 2e-7
    )
    np.testing.assert_allclose(average, exact.mean(dim) + mean, rtol=16 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", [*INEXACT_DTYPES, "int64"])
def test_norm(dtype):
    def vector_norm(x, p, dim, keepdim, dtype=None):
        return torch.linalg.vector_norm(x, p, dim, keepdim, dtype=dtype)

    for n, (x, p) in enumerate(itertools.product(tensors(dtype), ORDERS)):
        agree(es.ops.norm, vector_norm, x, p, DIMS[n % len(DIMS)], n % 3 == 0)
    for wanted in [torch.float32, torch.float64, torch.complex64, torch.complex128, torch.int64]:
        agree(es.ops.norm, vector_norm, values((3, 4), dtype), 3, 0, False, dtype=wanted)
    for x, dim in itertools.product(views((3, 4, 2), dtype), [0, (0, 2), (0, 1, 2), (1, 1)]):
        agree(es.ops.frobenius_norm, torch.frobenius_norm, x, dim, True)
    for p in ["fro", "nuc", None, "max"]:
        agree(es.ops.norm, torch.norm, values((3, 4), dtype), p)
    agree(es.ops.frobenius_norm, torch.linalg.vector_norm, values((2, 3, 4), dtype))


@pytest.mark.parametrize("p", ORDERS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_norms_of_special_values(dtype, p):
    agree(es.ops.norm, torch.linalg.vector_norm, values((60, 3), dtype, special=True), p, 1)


def test_a_huge_order_gives_the_extreme():
    x = np.float32([0.5, -3, 3])
    assert [es.ops.norm(x, p) for p in (1e18, 1e300, -1e300)] == [3, 3, 0.5]


@pytest.mark.parametrize("p", [2, 3, 2.5, 30, -2, -3.5])
@pytest.mark.parametrize("dtype", INEXACT_DTYPES)
def test_norms_neither_overflow_nor_underflow(dtype, p):
    info = np.finfo(dtype)
    rows = values((4, 50), dtype).numpy()
    scales = np.array([info.max / 64, 1, info.tiny * 2**16, np.sqrt(info.tiny)], info.dtype)
    wanted = np.linalg.norm(rows.astype(complex), p, axis=1) * scales
    for chosen in [slice(None), [0], [2], [3]]:
        got = es.ops.norm(rows[chosen] * scales[chosen, None], p, 1)
        np.testing.assert_allclose(got, wanted[chosen], rtol=16 * info.eps)


@pytest.mark.parametrize("dtype", [*INEXACT_DTYPES, "int32"])
def test_nuclear_norm(dtype):
    for shape in [(1, 1), (1, 7), (7, 2), (0, 3), (6, 6), (70, 45), (5,), (2, 3, 4)]:
        for x in views(shape, dtype):
            agree(es.ops.nuclear_norm, torch.nuclear_norm, x)
    agree(es.ops.nuclear_norm, torch.nuclear_norm, values((3, 4), dtype), True)
    for dim in [(0, 1), (2, 0), (-1, 1), (0,), (1, 1), (0, 1, 2)]:
        agree(es.ops.nuclear_norm, torch.nuclear_norm, values((5, 300, 4), dtype), dim, True)


@pytest.mark.parametrize("dtype", INEXACT_DTYPES)
def test_nuclear_norm_of_hard_matrices(dtype):
    info = np.finfo(dtype)
    u, _, v = np.linalg.svd(
        values((40, 30), dtype).numpy().astype(np.promote_types(dtype, float)), False
    )
    for singular in [np.eye(30)[0], np.logspace(0, -18, 30), np.ones(30), np.zeros(30)]:
        for scale in [1, float(info.max) / 64, float(info.tiny) * 2**30]:
            got = es.ops.nuclear_norm(((u * singular) @ v * scale).astype(dtype))
            np.testing.assert_allclose(got, singular.sum() * scale, rtol=30 * info.eps)
    np.testing.assert_allclose(es.ops.nuclear_norm(np.diag([3, 0, -4]).astype(dtype)), 7)
    for bad, name in (np.nan, "NaN"), (-np.inf, "an infinity"):
        with pytest.raises(ValueError, match=f"matrix 1 holds {name}"):
            es.ops.nuclear_norm(np.array([[[1.0]], [[bad]]], dtype), (1, 2))


@pytest.mark.parametrize("factor", [1.0, 1 + 0j, 1 + 1j])
def test_nuclear_norm_of_repeated_singular_values(factor):
    rng = np.random.default_rng(0)
    for rows, columns in rng.integers(8, 70, (40, 2)):
        for pattern in [
            np.ones((rows, columns)),
            rng.random((rows, columns)) < 0.05,
            np.kron(np.eye(2 + rows % 7), np.ones((2 + columns % 7, 3))),
            np.diag(rng.integers(0, 3, rows)) + np.diag(rng.integers(0, 2, rows - 1), 1),
        ]:
            x = pattern * factor
            np.testing.assert_allclose(es.ops.nuclear_norm(x), np.linalg.norm(x, "nuc"), rtol=1e-12)


@pytest.mark.parametrize("dtype", FLOATS)
def test_weight_norm(dtype):
    backward = torch.ops.aten._weight_norm_interface_backward
    for shape in [(5,), (4, 37), (6, 3, 2, 5)]:
        for v, dim in itertools.product(views(shape, dtype), range(-2, len(shape) + 1)):
            both = agree(es.ops.norm_except_dim, torch.norm_except_dim, v, 3, dim)
            if not both or dim < -1:
                continue
            g = values(tuple(both[1].shape), dtype)
            v_plain = v.resolve_neg().contiguous()
            assert_close(es.ops.weight_norm(v, g, dim), torch._weight_norm(v_plain, g, dim))
            if dim in (0, len(shape) - 1):
                w, norms = es.ops.weight_norm_cuda_interface(v, g, dim)
                assert_close((w, norms), torch.ops.aten._weight_norm_interface(v_plain, g, dim))
                grad = values(shape, dtype)
                got = es.ops.weight_norm_differentiable_backward(grad, v, g, norms, dim)
                torch.testing.assert_close(
                    got, backward(grad, v_plain, g, norms, dim), rtol=1e-3, atol=1e-4
                )
    assert np.isnan(es.ops.weight_norm(np.zeros((1, 3), dtype), np.ones((1, 1), dtype))).all()
    huge = np.full((2, 4), np.finfo(dtype).max / 4, dtype)
    np.testing.assert_allclose(es.ops.weight_norm(huge, np.full(2, 64, dtype)), 32, rtol=1e-6)
    with pytest.raises(ValueError, match="dim is 1, but must be the first or last axis"):
        es.ops.weight_norm_interface(np.ones((2, 2, 2)), np.ones((1, 2, 1)), 1)


@pytest.mark.parametrize("dim", [0, 1, 2, -1])
@pytest.mark.parametrize("dtype", INEXACT_DTYPES)
def test_weight_norm_does_not_depend_on_the_scale(dtype, dim):
    info = np.finfo(dtype)
    v = np.arange(-11, 13).reshape(2, 3, 4) * (1 + 1j if np.dtype(dtype).kind == "c" else 1)
    norms = np.sqrt(np.sum(abs(v) ** 2, tuple({0, 1, 2} - {dim}), keepdims=True))
    g = (np.arange(norms.size).reshape(norms.shape) + 2).astype(dtype)
    for scale in float(info.smallest_subnormal), 2.0 ** (info.maxexp - 5):
        got = es.ops.weight_norm((v * scale).astype(dtype), g, dim)
        np.testing.assert_allclose(got, v * g / norms, rtol=16 * info.eps)


@pytest.mark.parametrize("dim", [0, 2])
def test_weight_norm_backward_by_finite_differences(dim):
    v, grad, dv = (values((4, 3, 4), "float64").numpy() for _ in range(3))
    g, dg = (values(4, "float64").numpy() for _ in range(2))
    norms = es.ops.weight_norm_interface(v, g, dim)[1]
    grad_v, grad_g = es.ops.weight_norm_interface_backward(grad, v, g, norms, dim)
    step = 1e-6
    up, down = (es.ops.weight_norm(v + s * dv, g + s * dg, dim) for s in (step, -step))
    slope = np.vdot(grad, up - down) / (2 * step)
    np.testing.assert_allclose(np.vdot(grad_v, dv) + np.vdot(grad_g, dg), slope, rtol=1e-7)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize("dim", [None, (0,), (1, 63), tuple(range(1, 64))])
def test_reductions_of_64_axes(dim, dtype):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((2, 3, *[1] * 61, 4)).astype(dtype)
    x += 1j * rng.standard_normal(x.shape) if x.dtype.kind == "c" else 0
    variance, mean = es.ops.var_mean(x, dim, keepdim=True, correction=0)
    squares = abs(x - x.mean(dim, keepdims=True)) ** 2
    for got, wanted in (
        (es.ops.var(x, dim, correction=0), squares.mean(dim)),
        (variance, squares.mean(dim, keepdims=True)),
        (mean, x.mean(dim, keepdims=True)),
        (es.ops.norm(x, 2, dim), np.sqrt((abs(x) ** 2).sum(dim))),
    ):
        assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
        np.testing.assert_allclose(got.ravel(), wanted.ravel(), rtol=1e-5)
