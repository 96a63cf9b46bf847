"""tensordot, matmul and transpose, beside NumPy's."""

import numpy as np
import pytest

import einsmith as es
from support import DTYPES, assert_same, whole_numbers


@pytest.mark.parametrize(
    ("left", "right", "axes"),
    [
        ((2, 3, 4), (3, 4, 5), 2),
        ((2, 3), (3, 5), np.int64(1)),
        ((2, 3), (4,), 0),
        ((2, 3), (2, 3), 2),
        ((2, 3, 4), (4, 5, 2), ([0, 2], [2, 0])),
        ((2, 3, 4), (4, 5, 2), np.array([[-1, 0], [0, -1]])),
        ((2, 3), (5, 2), (0, 1)),
        ((2,), (3,), ((), ())),
    ],
)
def test_tensordot(left, right, axes):
    a, b = whole_numbers(left), whole_numbers(right, "int32")
    assert_same(es.tensordot(a, b, axes=axes), np.tensordot(a, b, axes=axes))


@pytest.mark.parametrize("axes", [1, 3, ([0], [0, 1]), ([2], [0]), ([0, 0], [0, 0]), (0, 0, 0)])
def test_tensordot_refuses_bad_axes(axes):
    with pytest.raises(ValueError, match="tensordot"):
        es.tensordot(np.ones((2, 1)), np.ones((2, 3)), axes)


@pytest.mark.parametrize(
    ("left", "right"),
    [(4, 4), (4, (4, 5)), ((3, 4), 4), ((2, 3, 4), 4), (4, (2, 4, 5)), ((2, 1, 3, 4), (6, 4, 5))],
)
@pytest.mark.parametrize("dtype", DTYPES)
def test_matmul(left, right, dtype):
    a, b = whole_numbers(left, dtype), whole_numbers(right, dtype)
    assert_same(es.matmul(a, b), np.matmul(a, b))


def test_matmul_options():
    a, b = whole_numbers((3, 4)), whole_numbers((4, 5))
    out = np.empty((3, 5), np.float32)
    assert es.matmul(a, b, out) is out
    assert_same(out, (a @ b).astype(np.float32))
    assert_same(es.matmul(a, b, dtype=np.float32), out)
    assert es.matmul(a, b, order="F").flags.f_contiguous
    with pytest.raises(TypeError, match="safe"):
        es.matmul(a, b, out=out, casting="safe")


@pytest.mark.parametrize(("left", "right"), [((), 3), ((2, 1), (3, 2)), ((2, 3, 3), (4, 3, 3))])
def test_matmul_refuses_bad_shapes(left, right):
    with pytest.raises(ValueError, match="matmul"):
        es.matmul(np.ones(left), np.ones(right))


@pytest.mark.parametrize(
    ("shape", "axes"), [((2, 3, 4), None), ((2, 3, 4), (1, -1, 0)), (3, 0), ((), None)]
)
def test_transpose_is_a_view(shape, axes):
    a = whole_numbers(shape)
    assert es.transpose(a, axes).__array_interface__ == np.transpose(a, axes).__array_interface__


@pytest.mark.parametrize("axes", [(0,), (0, 0), (0, 2), (0, 1, 2)])
def test_transpose_refuses_bad_axes(axes):
    with pytest.raises(ValueError, match="transpose"):
        es.transpose(np.ones((2, 3)), axes)
