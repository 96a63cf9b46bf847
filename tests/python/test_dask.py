import sys

import dask.array as da
import numpy as np
import pytest

import einsmith as es
from support import HERE, assert_same, run_process, whole_numbers


@pytest.mark.parametrize("dtype", ["float16", "int8", "bool", "complex128"])
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk", [(5, 7), (7, 4)]),
        ("...ij,...j->...i", [(3, 1, 4, 5), (2, 5)]),
        ("iij,j,k->ki", [(5, 5, 4), (1,), (3,)]),
        ("ij,ji", [(4, 5), (5, 4)]),
        ("ij->ji", [(4, 5)]),
    ],
)
def test_einsum_is_lazy_and_equals_numpy(subscripts, shapes, dtype):
    arrays = [whole_numbers(shape, dtype, seed) for seed, shape in enumerate(shapes)]
    lazy = [da.from_array(a, chunks=2 + n) if n < 2 else a for n, a in enumerate(arrays)]
    result, wanted = es.einsum(subscripts, *lazy), np.einsum(subscripts, *arrays)
    assert isinstance(result, da.Array)
    assert (result.shape, result.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_array_equal(result.compute(scheduler="sync"), wanted, strict=True)


@pytest.mark.parametrize(
    ("subscripts", "chunks"),
    [
        ("ii->i", [((1, 3), (2, 2))]),
        ("iij->", [((4,), (1, 1, 2), (0, 1))]),
        ("ij,jk", [((0, 1), (2, 0, 3)), ((1, 4), (2, 1))]),
        ("ij,jk", [((1, 2), (0, 0)), ((0,), (2, 1))]),
    ],
)
def test_uneven_and_empty_chunks(subscripts, chunks):
    arrays = [whole_numbers(tuple(map(sum, own)), seed=n) for n, own in enumerate(chunks)]
    result = es.einsum(subscripts, *map(da.from_array, arrays, chunks))
    np.testing.assert_array_equal(result.compute(scheduler="sync"), np.einsum(subscripts, *arrays))


def test_the_other_products_are_lazy_too():
    a, b = whole_numbers((2, 3, 4)), whole_numbers((4, 3), seed=1)
    lazy = da.from_array(a, chunks=2)
    for name, others in ("matmul", [b]), ("tensordot", [b, ([1, -1], [1, 0])]), ("transpose", []):
        result = getattr(es, name)(lazy, *others).compute(scheduler="sync")
        np.testing.assert_array_equal(result, getattr(np, name)(a, *others), strict=True)
    with pytest.raises(ValueError, match="label 'j'"):
        es.matmul(lazy, np.ones((1, 2)))


def test_nothing_is_computed_for_a_call_or_its_refusal():
    x = da.ones((4, 4), chunks=2).map_blocks(lambda block: 1 / 0, meta=np.empty((0, 0)))
    assert es.einsum(x, [0, 1], x, [1, 2], dtype="complex128").dtype == np.complex128
    with pytest.raises(ValueError, match="label 'j'"):
        es.einsum("ij,jk", x, np.ones((3, 2)))
    with pytest.raises(ValueError, match="label 'j'"):
        es.einsum("ij,jk", x, np.ones((1, 2)), strict=True)
    with pytest.raises(TypeError, match="Dask arrays takes no out"):
        es.einsum("ij->i", x, out=np.ones(4))
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        es.einsum("i->", x[x > 0])


def test_run_without_a_client_is_a_call():
    x, shares = whole_numbers((3, 3)), []
    np.testing.assert_array_equal(es.plan("ij,jk", x, x).run(x, x, progress=shares.append), x @ x)
    assert shares[-1] == 1
    assert es.plan("y[] = sum[i,j](x[i,j])", x=x).run(x=x, progress=True) == x.sum()


def test_a_cluster_gives_the_right_result_though_a_worker_dies():
    done = run_process(sys.executable, HERE / "on_a_cluster.py")
    assert (done.returncode, done.stdout) == (0, "right\n"), done.stderr[-3000:]
    assert "Exception while handling" not in done.stderr


def test_halves_are_rounded_once():
    x, y = np.array([300, 300, -300, -299], "float16"), np.full(4, 200, "float16")
    lazy = da.from_array(x, 2)
    for result in es.einsum("i,i", lazy, y), es.matmul(lazy, y), es.tensordot(lazy, y, 1):
        assert_same(result.compute(scheduler="sync"), np.float16(200))
    pairs = es.einsum("i,i,i", lazy, y, y / 400, optimize=False)
    assert_same(pairs.compute(scheduler="sync"), np.float16(100))


def test_many_blocks_add_up_accurately():
    x = np.random.default_rng(0).random((300, 8), np.float32)
    got = es.einsum("ij->j", da.from_array(x, (1, 8))).compute(scheduler="sync")
    assert_same(got, x.sum(0, dtype=float).astype("float32"))
