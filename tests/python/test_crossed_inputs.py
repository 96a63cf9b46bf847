"""Reductions whose inputs lie across each other, or leave lanes idle."""

from typing import Any

import numpy as np
import pytest

import einsmith as es

DTYPES = ["float32", "float64"]


def floats(dtype: str, *shape: int) -> np.ndarray:
    return np.random.default_rng(shape).uniform(0.5, 1.5, shape).astype(dtype)


def check(text: str, wanted: Any, **arrays: np.ndarray) -> es.Plan:
    """`compute` may run kernels that other sizes share, and a plan has its own."""
    plan = es.plan(text, arrays)
    for got in plan(*arrays.values()), es.compute(text, arrays):
        np.testing.assert_allclose(got, wanted, rtol=32 * np.finfo(got.dtype).eps)
    return plan


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_matrix_in_two_orders_is_packed_where_its_rows_alias(dtype: str) -> None:
    a = floats(dtype, 1024, 1024)[:1021, :1021]
    wide = a.astype("float64")
    plan = check("y[] = sum[i,j](a[i,j] * a[j,i])", (wide * wide.T).sum(), a=a)
    assert "buffers for input" in plan.steps[0]["kernel"]
    check("y[i] = sum[j](a[i,j] * a[j,i])", (wide * wide.T).sum(1), a=a)
    check("y[j] = max[i](a[i,j] + sqrt(a[j,i]))", (wide + np.sqrt(wide.T)).max(0), a=a)


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_input_with_short_rows_across_the_others(dtype: str) -> None:
    x, z = floats(dtype, 40, 7, 277), floats(dtype, 40, 277, 7)
    terms = x.astype("float64") * np.sqrt(z.astype("float64").transpose(0, 2, 1)) + 1
    for result, over, axes in ("d", "a,b", (0, 1)), ("a", "b,d", (1, 2)), ("a,d", "b", 1):
        text = f"y[{result}] = sum[{over}](x[a,b,d] * sqrt(z[a,d,b]) + 1)"
        check(text, terms.sum(axes), x=x, z=z)


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("columns", [2, 3, 4])
def test_costly_terms_down_a_narrow_matrix(dtype: str, columns: int) -> None:
    x = floats(dtype, 20_011, columns)
    terms = np.tanh(x.astype("float64"))
    check("y[d] = sum[i](tanh(x[i,d]))", terms.T.copy().sum(1), x=x)
    check("y[d] = min[i](tanh(x[i,d]))", terms.min(0), x=x)


@pytest.mark.parametrize("dtype", DTYPES)
def test_forces_divide_once_for_each_pair(dtype: str) -> None:
    p, q, m = floats(dtype, 301, 3), floats(dtype, 517, 3) + 2, floats(dtype, 517)
    text = """r[i,j] = sum[d]((q[j,d] - p[i,d]) ** 2)
              f[i,d] = sum[j](m[j] * (q[j,d] - p[i,d]) / r[i,j])"""
    gaps = q.astype("float64") - p[:, None]
    wanted = (gaps * (m / (gaps**2).sum(2))[:, :, None]).sum(1)
    plan = check(text, wanted, p=p, q=q, m=m)
    (dividing,) = [step["formula"] for step in plan.steps if "/" in step["formula"]]
    assert not dividing.startswith("f[")
