"""The least and the greatest distance between two sets of points."""

import numpy as np
import pytest

import einsmith as es

SQUARED = "sum[d]((p[i,d] - q[j,d])**2)"


def points(count, dimensions, seed, order="C"):
    rng = np.random.default_rng(seed)
    return np.asarray(rng.standard_normal((count, dimensions), "f4"), order=order)


def squared_distances(p, q):
    return sum((a[:, None].astype("f8") - b) ** 2 for a, b in zip(p.T, q.T, strict=True))


@pytest.mark.parametrize("dimensions", [2, 3])
@pytest.mark.parametrize("order", "CF")
def test_extremes_take_one_step_at_each_size(dimensions, order):
    for count in 2101, 2150:
        p, q = points(count, dimensions, 0, order), points(2300, dimensions, 1, order)
        squares = squared_distances(p, q)
        for text, wanted in [
            (f"y[i] = min[j]({SQUARED})", squares.min(1)),
            (f"s[i,j] = {SQUARED}; y[j] = max[i](s[i,j])", squares.max(0)),
            (f"y[i] = min[j](sqrt({SQUARED}))", np.sqrt(squares.min(1))),
        ]:
            np.testing.assert_allclose(es.compute(text, p=p, q=q), wanted, rtol=1e-6)
            assert len(es.plan(text, p=p, q=q).steps) == 1


@pytest.mark.parametrize("distance", [SQUARED, f"sqrt({SQUARED})"])
def test_a_distance_equals_its_minimum_somewhere(distance):
    p, q = points(2100, 3, 2), points(2100, 3, 3)
    for text in [
        f"s[i,j] = {distance}; m[i] = min[j](s[i,j]); y[i] = any[j](s[i,j] == m[i])",
        f"m[i] = min[j]({distance}); y[i] = any[j]({distance} == m[i])",
    ]:
        assert es.compute(text, p=p, q=q).all()


def test_the_least_root_is_nan_where_any_root_is():
    x = np.array([[4, 9, -1], [4, np.nan, 1], [9, np.inf, 4], [-0.0, 1, 2]], "f4")
    with np.errstate(invalid="ignore"):
        wanted = np.sqrt(x).min(1)
    np.testing.assert_array_equal(es.compute("y[i] = min[j](sqrt(x[i,j]))", x=x), wanted)
