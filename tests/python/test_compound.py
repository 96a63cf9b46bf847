"""argmax, argmin, logsumexp, softmax, any and all, against NumPy, SciPy and PyTorch."""

from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import einsmith as es

special = pytest.importorskip("scipy.special")
torch = pytest.importorskip("torch")


def floats(*shape: int, dtype: str = "f8") -> Any:
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


@pytest.mark.parametrize("name", ["argmax", "argmin"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i1", "u8", "bool"])
def test_the_first_extreme_wins(name: str, dtype: str) -> None:
    x = (floats(37, 301) * 3 + 3).clip(0).astype(dtype)
    if x.dtype.kind == "f":
        x[0], x[1], x[2, [200, 17]], x[3, [5, 9]] = -np.inf, np.inf, np.nan, np.inf
    for text, axis in [(f"y[i] = {name}[j](x[i,j])", 1), (f"y[j] = {name}[i](x[i,j])", 0)]:
        assert_array_equal(es.compute(text, x=x), getattr(np, name)(x, axis), strict=True)


def test_nearest_centres() -> None:
    p, c = floats(3000, 8), floats(50, 8)
    y = es.compute("y[i] = argmin[j](sum[d]((p[i,d] - c[j,d]) ** 2))", p=p, c=c)
    assert_array_equal(y, ((p[:, None] - c) ** 2).sum(2).argmin(1))


@pytest.mark.parametrize("name", ["any", "all"])
@pytest.mark.parametrize("columns", [0, 1, 3, 100])
def test_any_and_all(name: str, columns: int) -> None:
    x = floats(40, columns).round()
    y = es.compute(f"y[i] = {name}[j](x[i,j])", x=x)
    assert_array_equal(y, getattr(np, name)(x, 1), strict=True)


@pytest.mark.parametrize(("dtype", "error"), [("f2", 1e-3), ("f4", 1e-6), ("f8", 1e-14)])
def test_exponentials_stay_in_range(dtype: str, error: float) -> None:
    x = floats(9, 333, dtype=dtype)
    x[0] += 1e4
    x[1] -= 1e4
    x[2, ::2], x[3], x[4, 7], x[5, 7] = -np.inf, -np.inf, np.inf, np.nan
    y = es.compute("y[i] = logsumexp[j](x[i,j])", x=x)
    p = es.compute("p[i,j] = softmax[j](x[i,j])", x=x)
    assert y.dtype == p.dtype == dtype
    wide = torch.from_numpy(x).double()
    assert_allclose(y, wide.logsumexp(1), rtol=error)
    rows = [0, 1, 2, 5, 6, 7, 8]
    assert_allclose(p[rows], wide[rows].softmax(1), rtol=error, atol=error / 1000)
    assert (p[3] == 0).all()
    assert np.isnan(p[4, 7])


def test_integers_empty_axes_and_several_indices() -> None:
    n = np.arange(12).reshape(3, 4)
    assert_allclose(es.compute("p[i,j] = softmax[i,j](n[i,j])", n=n), special.softmax(n))
    assert_allclose(es.compute("p[...,j] = softmax[j](n[...,j])", n=n), special.softmax(n, 1))
    assert_allclose(es.compute("y = logsumexp[...](n[...])", n=n), special.logsumexp(n))
    assert_array_equal(es.compute("y[i] = logsumexp[j](x[i,j])", x=np.ones((2, 0))), [-np.inf] * 2)


def test_a_chain_is_summed_link_by_link() -> None:
    arrays = {"a": floats(20, 30), "b": floats(30, 40), "c": floats(40, 25), "d": floats(20)}
    a, b, c, d = arrays.values()
    text = "y[i,l] = logsumexp[j,k](a[i,j] + b[j,k] + d[i] + c[k,l])"
    expected = np.log(np.exp(a) @ np.exp(b) @ np.exp(c)) + d[:, None]
    assert_allclose(es.compute(text, arrays), expected, rtol=1e-12)
    assert es.plan(text, arrays).flops < 20 * 30 * 40 * 25


@pytest.mark.filterwarnings("ignore:`torch.jit.script` is deprecated")
@pytest.mark.parametrize(
    "text",
    [
        "y[i,j] = softmax[j](x[i,j]) * v[j,i]",
        "y[i] = logsumexp[j](x[i,j] + v[j,i])",
        "y[i,d] = sum[j](softmax[j](x[i,j]) * v[j,d])",
        "p[a,b] = softmax[b](x[a,b]); y[i,d] = sum[j](p[i,j] * v[j,d])",
        "p[a,b] = softmax[b](x[a,b]); y[i,d] = sum[j](p[j,i] * v[j,d])",
        "p[a,b] = softmax[b](x[a,b]); y[d] = sum[j](p[j,j] * v[j,d])",
    ],
)
def test_derivatives_and_products(text: str) -> None:
    x, v = torch.randn(2, 4, 4, generator=torch.Generator().manual_seed(0)).double().unbind()
    p = x.softmax(1)
    expected = {
        "* v[j,i]": p * v.T,
        "+ v[j,i]": (x + v.T).logsumexp(1),
        "p[j,i]": p.T @ v,
        "p[j,j]": p.diag() @ v,
    }

    def function(x: Any, v: Any) -> Any:
        return es.compute(text, x=x, v=v)

    assert_allclose(function(x, v), next((y for k, y in expected.items() if k in text), p @ v))
    leaves = (x.clone().requires_grad_(), v.clone().requires_grad_())
    assert torch.autograd.gradcheck(function, leaves, check_forward_ad=True, fast_mode=True)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)


@pytest.mark.parametrize("text", ["y[i,j] = softmax[j](x[i,j])", "y[i] = logsumexp[j](x[i,j])"])
def test_a_row_of_minus_infinity_has_no_gradient(text: str) -> None:
    x = torch.from_numpy(floats(3, 5))
    x[1] = -torch.inf
    y = es.compute(text, x=x.requires_grad_())
    [gradient] = torch.autograd.grad(y, x, torch.from_numpy(floats(*y.shape)))
    assert (gradient[1] == 0).all()
    assert (gradient[::2] != 0).all()


@pytest.mark.parametrize(
    ("text", "x", "message"),
    [
        ("y[i] = argmax[j](x[i,j])", np.ones((2, 0)), "'argmax' over nothing has no value"),
        ("y = argmin[i,j](x[i,j])", np.ones((2, 2)), "'argmin' takes one index, not 2"),
        ("y[i] = softmax[j](x[i,j])", np.ones((2, 2)), "index 'j' is neither on the left nor"),
        ("y = logsumexp[i](x[i])", np.ones(2, "c8"), "'logsumexp' does not take complex64"),
    ],
)
def test_errors(text: str, x: Any, message: str) -> None:
    with pytest.raises((ValueError, TypeError), match=message):
        es.compute(text, x=x)


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("dtype", ["f4", "i8"])
def test_an_extreme_of_a_sum_is_taken_index_by_index(name, dtype):
    a, b, c = (100 * np.random.default_rng(0).normal(size=(3, 30, 30))).astype(dtype)
    plan = es.plan(f"y[i,l] = {name}[j,k](a[i,j] + b[j,k] + c[k,l])", a=a, b=b, c=c)
    terms = a[:, :, None, None] + b[:, :, None] + c
    assert_allclose(plan(a, b, c), getattr(np, name)(terms, (1, 2)), rtol=1e-6)
    assert plan.flops < 5 * 30**3


@pytest.mark.parametrize("name", ["max", "min"])
@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "i4", "u4"])
def test_an_extreme_is_of_the_sums_after_they_wrap(name, dtype):
    limits = np.iinfo(dtype)
    a, b = np.random.default_rng(0).integers(limits.min, limits.max, (2, 9, 9), dtype)
    y = es.compute(f"y[i] = {name}[j,k](a[i,j] + b[j,k])", a=a, b=b)
    assert_array_equal(y, getattr(np, name)(a[:, :, None] + b, (1, 2)), strict=True)
