"""Faults that users have met in other einsum libraries, each cut down to a small input."""

import numpy as np
import pytest
from numpy import ones

import einsmith as es
from support import DTYPES, assert_same, run_python

routes = pytest.mark.parametrize("optimize", [True, False, "optimal"])


@routes
def test_out_may_be_an_input(optimize):
    x = ones((2, 3, 2), np.int64)
    es.einsum("j,ijk->ijk", [1, 2, 3], x, out=x, optimize=optimize)
    assert x.tolist() == [[[1, 1], [2, 2], [3, 3]]] * 2


@routes
def test_out_may_have_no_axes(optimize):
    out = np.zeros(())
    assert es.einsum("i,i->", [1.0, 2.0], [3.0, 4.0], out=out, optimize=optimize) is out
    assert out == 11


@routes
@pytest.mark.parametrize("order", "FC")
def test_order_is_obeyed(order, optimize):
    got = es.einsum("bft,mf->bmt", ones((2, 5, 10)), ones((8, 5)), order=order, optimize=optimize)
    assert_same(got, np.full((2, 8, 10), 5.0))
    assert got.flags[order]


@routes
@pytest.mark.parametrize("shapes", [[(10, 2), (1, 2)], [(1, 2), (10, 2)]])
def test_kept_label_of_size_one_broadcasts(shapes, optimize):
    assert_same(es.einsum("ti,ti->t", *map(ones, shapes), optimize=optimize), np.full(10, 2.0))


def test_strict_refuses_to_broadcast():
    a, b = [[0], [1], [2], [3]], [[0, 2, 4]]
    assert es.einsum("ik,jk->ij", a, b).tolist() == [[0], [6], [12], [18]]
    with pytest.raises(ValueError, match=r"\bk\b.*\b1\b.*\b3\b"):
        es.einsum("ik,jk->ij", a, b, strict=True)


def test_summed_axis_of_length_zero_gives_zeros():
    a, b, zeros = ones((3, 0)), ones((0, 4)), np.zeros((3, 4))
    assert_same(es.einsum("ij,jk->ik", a, b), zeros)
    assert_same(es.einsum("ij,jk->ik", a, b, out=ones((3, 4))), zeros)
    assert_same(es.tensordot(a, b, 1), zeros)
    assert_same(es.matmul(a, b), zeros)


@pytest.mark.parametrize("target", [es.info()["target"], "portable"])
def test_empty_sum_fills_every_lane(target):
    source = f"""
        for dtype in {DTYPES}:
            out = es.einsum("ij->i", np.ones((99, 0), dtype), out=np.ones(99, dtype))
            assert not out.any(), dtype
    """
    run_python(source, {"EINSMITH_TARGET": target})


@routes
@pytest.mark.parametrize(
    ("subscripts", "shapes"), [("abc,a,b->c", [(1, 1, 0), 1, 1]), ("ij,j->i", [(0, 3), 3])]
)
def test_empty_result(subscripts, shapes, optimize):
    got = es.einsum(subscripts, *(ones(s, np.float32) for s in shapes), optimize=optimize)
    assert_same(got, np.empty(0, np.float32))


@routes
@pytest.mark.parametrize(
    ("subscripts", "shapes", "dtype", "shape", "value"),
    [
        ("obk,ijk->ioj", [(2, 4, 8)] * 2, np.int64, (2, 2, 4), 32),
        ("ij,jk->k", [(3, 3)] * 2, np.float64, 3, 9),
        ("iijk,kl->jl", [(2, 2, 3, 4), (4, 5)], np.float64, (3, 5), 8),
        ("ijij->", [(3, 3, 3, 3)], np.float64, (), 9),
        ("i...->i", [(3, 3, 3)], np.int64, 3, 9),
    ],
)
def test_sums_within_one_operand(subscripts, shapes, dtype, shape, value, optimize):
    got = es.einsum(subscripts, *(ones(s, dtype) for s in shapes), optimize=optimize)
    assert_same(got, np.full(shape, value, dtype)[()])


@routes
def test_more_than_52_integer_labels(optimize):
    shear = np.array([[1.0, 1.0], [0.0, 1.0]])
    chain = [item for n in range(60) for item in (shear, [n, n + 1])]
    assert es.einsum(*chain, [0, 60], optimize=optimize).tolist() == [[1, 60], [0, 1]]


def test_forty_labels_in_one_step():
    a = ones((2, 2) + (1,) * 18)
    assert es.einsum(a, range(20), a, range(20, 40), []) == 16


def test_labels_may_be_numpy_integers():
    ij, jk, ik = np.array([0, 1]), np.array([1, 2], np.uint8), list(np.array([0, 2]))
    assert_same(es.einsum(ones((4, 3)), ij, ones((3, 5)), jk, ik), np.full((4, 5), 3.0))


@routes
def test_dtype_and_casting_are_obeyed(optimize):
    single, double = np.eye(3, dtype=np.float32), np.eye(3)
    assert_same(es.einsum("ij,jk->ik", single, single, dtype="f8", optimize=optimize), double)
    with pytest.raises(TypeError, match=r"float64.*float32"):
        es.einsum("ij,jk->ik", double, double, dtype="f4", optimize=optimize)
    got = es.einsum("ij,jk->ik", double, double, dtype="f4", casting="same_kind", optimize=optimize)
    assert_same(got, single)


def test_small_integers_wrap_unless_widened():
    a = ones((1000, 1), np.uint8)
    assert_same(es.einsum("ij,ij->j", a, a), np.array([232], np.uint8))
    assert_same(es.einsum("ij,ij->j", a, a, dtype=np.int64), np.array([1000]))


def test_booleans_use_and_and_or():
    assert_same(es.einsum("ij->i", ones((3, 3), bool)), ones(3, bool))
    a = ones((2, 1, 1), bool)
    assert_same(es.einsum("bij,bjk->bik", a, a), a)
    # 256 trues must not wrap to false, and a true is the byte 1.
    assert es.einsum("ij->i", ones((2, 256), bool)).view(np.uint8).tolist() == [1, 1]


@pytest.mark.parametrize("optimize", [True, [(0, 1)], ["einsum_path", (0, 1)]])
def test_mixed_dtypes_with_a_path(optimize):
    got = es.einsum("i,ix->x", np.array([1, 8]), ones((2, 3)), optimize=optimize)
    assert_same(got, np.full(3, 9.0))


def test_dtype_without_a_kernel_is_refused():
    a = ones((6, 6), np.longdouble)
    with pytest.raises(TypeError, match=f"operand 0 has dtype {a.dtype}"):
        es.einsum("ij,jk->ik", a, a)


def test_read_only_input():
    identity = np.eye(3)
    assert_same(es.einsum("ia,a->ia", identity, identity.diagonal()), identity)


def test_byte_swapped_input():
    got = es.einsum("ij,j->i", np.arange(9.0).reshape(3, 3), np.arange(3, dtype=">f8"))
    assert_same(got, np.array([5.0, 14.0, 23.0]))


def test_many_labels_are_contracted_in_pairs():
    subscripts = "gfl,egh,efj,mjk,cdn,bck,bdi,oih->lmno"
    terms = subscripts.partition("->")[0].split(",")
    operands = [ones([6 if label in "bcdefg" else 4 for label in term]) for term in terms]
    assert es.plan(subscripts, *operands).flops < 1e6
    assert_same(es.einsum(subscripts, *operands), np.full((4,) * 4, 6.0**6 * 4**4))


@routes
def test_errors_speak_of_the_operands_as_given(optimize):
    a = ones((12, 8192, 2))
    with pytest.raises(ValueError, match=r"\bi\b.*8192 in operand 0.*12 in operand 1"):
        es.einsum("bix,iox->box", a, a, optimize=optimize)
    with pytest.raises(ValueError, match=r"operand 1 has 2 axes.* 1 label"):
        es.einsum("A,A->A", ones(2), ones((2, 2)), optimize=optimize)
