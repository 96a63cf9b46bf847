"""Quantised weights, and products of narrow integers."""

import sys

import numpy as np
import pytest

import einsmith as es
import random_quantised
from support import HERE, TARGETS, assert_same, run_process


def test_products_agree_with_wide_types(threads):
    random_quantised.check(range(1000, 1090), 300)


@pytest.mark.parametrize("target", TARGETS)
def test_each_target_agrees(target):
    script = HERE / "random_quantised.py"
    run_process(sys.executable, script, "90", "40", env={"EINSMITH_TARGET": target})


@pytest.mark.parametrize("batch", [1, 4, 64])
def test_packed_weights_are_never_stored_unpacked(batch):
    text = f"y[b,o] = sum[g,k<16,z<2](x[b,32*g+2*k+z] * ({random_quantised.NIBBLE}))"
    arrays = {"x": np.ones((batch, 1024), "f4"), "w": np.ones((512, 512), "u1")}
    plan = es.plan(text, arrays | {"s": np.ones((512, 32), "f4")})
    assert len(plan.steps) == 1
    assert "int64" not in plan.explain()


@pytest.mark.parametrize("terms", [131_070, 131_072, 300_000])
def test_a_sum_of_bytes_stays_exact_beyond_int32(terms):
    x = np.full((2, terms), -128, "i1")
    wanted = np.full((2, 2), terms << 14)
    assert_same(es.compute("y[a,b] = sum[i](i32(x[a,i]) * x[b,i])", x=x), wanted)
    assert_same(es.einsum("ai,bi->ab", x, x.copy(), dtype="i8"), wanted)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_int64_arithmetic_on_narrow_values_keeps_its_range(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    x = rng.choice([limits.min, limits.max, 0, 1, limits.max // 3], 200).astype(dtype)
    a, z = x.astype("i8")[:, None], np.arange(40)
    for text, wanted in [
        ("x[i] << z", a << z),
        ("(x[i] >> z) & 15", (a >> z) & 15),
        ("((x[i] ^ z) | -z) * x[i]", ((a ^ z) | -z) * a),
        ("(x[i] & -z) * (x[i] - z) - (z << 26)", (a & -z) * (a - z) - (z << 26)),
        ("-i64(x[i]) + abs(x[i] - z) * 65536", -a + abs(a - z) * 65536),
    ]:
        assert_same(es.compute(f"y[i,z<40] = {text}", x=x), wanted)


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2"])
@pytest.mark.parametrize("shape", [(40_000, 2), (30_000, 3), (5000, 16), (300, 300)])
def test_a_narrow_integer_wraps_beside_one_that_was_read_across_rows(dtype, shape):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = rng.integers(limits.min, limits.max, (2, *shape), dtype)
    text, chosen = "where(b[j,i] > 9, a[j,i], b[j,i] * a[j,i])", np.where(b > 9, a, b * a)
    for program, wanted in [
        (f"y[i,j] = f32({text})", chosen.T.astype("f4")),
        (f"y[j] = max[i]({text})", chosen.max(1)),
        (f"y[j] = sum[i]({text})", chosen.sum(1)),
    ]:
        assert_same(es.plan(program, a=a, b=b)(a, b), wanted)
