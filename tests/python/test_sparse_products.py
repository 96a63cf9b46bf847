"""Matrix products that read other libraries' parts, and einsums of several sparse operands."""

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

import einsmith as es
from support import DTYPES, assert_same, whole_numbers

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:Sparse")
SparseTensor = es.sparse.SparseTensor


def strewn(shape, entries, dtype="float64", seed=0):
    rng = np.random.default_rng(seed)
    indices = tuple(rng.integers(0, size, entries).astype(np.int32) for size in shape)
    return scipy.sparse.coo_array((rng.normal(size=entries).astype(dtype), indices), shape=shape)


def banded(size, dtype="float64"):
    offsets = [-700, -30, -1, 0, 1, 30, 700]
    bands = np.random.default_rng(1).normal(size=(7, size)).astype(dtype)
    return scipy.sparse.dia_array((bands, offsets), shape=(size, size)).tocsr()


def with_indices(matrix, dtype):
    matrix = matrix.copy()
    if matrix.format == "coo":
        matrix.coords = tuple(axis.astype(dtype) for axis in matrix.coords)
    else:
        matrix.indptr, matrix.indices = matrix.indptr.astype(dtype), matrix.indices.astype(dtype)
    return matrix


@pytest.fixture
def threads():
    before = es.get_num_threads()
    yield es.set_num_threads
    es.set_num_threads(before)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_narrow_products(form, index, dtype, threads):
    threads(3)
    rng, tolerance = np.random.default_rng(2), 500 * np.finfo(dtype).eps
    long_rows = strewn((40, 900), 9000, dtype).tocsr()
    for given in banded(20_000, dtype), strewn((70_000, 9000), 90_000, dtype), long_rows:
        matrix = with_indices(given.asformat(form), index)
        for shape in (), (0,), (2,), (3,), (4,), (7,), (8,), (15,), (17,):
            for text, exact in ("ij,j...->i...", matrix), ("ji,j...->i...", matrix.T):
                x = rng.normal(size=(exact.shape[1], *shape)).astype(dtype)
                got = es.einsum(text, matrix, x)
                assert got.dtype == dtype
                np.testing.assert_allclose(got, exact @ x.astype(float), 0, tolerance)


@pytest.mark.parametrize("index", ["int32", "int64"])
@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_a_bad_index_anywhere_in_scipys_parts_is_named(form, index):
    limits, size = np.iinfo(index), 9000
    for given in banded(size), strewn((size, size), 60_000), banded(size).astype(int):
        for part in ("row", "col") if form == "coo" else ("indices", "indptr"):
            for place, bad in (0, -1), (4321, limits.max), (777, limits.min), (size - 1, 10**6):
                matrix = with_indices(given.asformat(form), index)
                getattr(matrix, part)[place] = bad
                for text, shape in ("ij,j", size), ("ij,i", size), ("ij,jk", (size, 3)):
                    with pytest.raises(ValueError, match=rf"^einsum: .*{bad}\b"):
                        es.einsum(text, matrix, np.ones(shape, given.dtype))


def test_unsorted_columns_and_no_shared_memory():
    matrix = scipy.sparse.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    x = np.array([1.0, 10, 100])
    assert es.einsum("ij,j->i", matrix, x).tolist() == [402, 0]
    assert es.einsum("ij,j->ij", matrix, x).data.tolist() == [2, 400]
    matrix.sum_duplicates()
    same = es.einsum("ij->ij", matrix)
    for name in "data", "indices", "indptr":
        assert not np.shares_memory(getattr(same, name), getattr(matrix, name))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("rank", [1, 5, 16, 27])
def test_rows_of_several_factors(rank, dtype, threads):
    threads(3)
    rng, shape = np.random.default_rng(3), (50, 9000, 70, 4)
    indices = np.array([rng.integers(0, size, 40_000) for size in shape])
    stored = rng.normal(size=40_000).astype(dtype)
    factors = [rng.normal(size=(size, rank)).astype(dtype) for size in shape]
    for axes in 3, 4:
        x = es.sparse.sparse_coo_tensor(indices[:axes], stored, shape[:axes])
        for mode in range(axes):
            others = [axis for axis in range(axes) if axis != mode]
            wanted = np.zeros((shape[mode], rank))
            rows = np.prod([factors[axis][indices[axis]] for axis in others], 0, dtype=float)
            np.add.at(wanted, indices[mode], stored[:, None] * rows)
            listed = [item for axis in others for item in (factors[axis], [axis, 9])]
            for own in x, x.coalesce():
                got = es.einsum(own, range(axes), *listed, [mode, 9])
                np.testing.assert_allclose(got, wanted, 0, 5000 * np.finfo(dtype).eps)
    for axis in range(3):
        bad = indices[:3].copy()
        bad[axis, 31_000] = shape[axis]
        x = es.sparse.sparse_coo_tensor_unsafe(bad, stored, shape[:3])
        with pytest.raises(ValueError, match=f"entry 31000 .* out of range in axis {axis}"):
            es.einsum("ijk,jr,kr->ir", x, *factors[1:3])


@pytest.mark.parametrize("dtype", ["float32", "float64", "complex64"])
@pytest.mark.parametrize(
    ("rows", "inner", "columns", "entries"),
    [(3000, 2000, 4000, 12_000), (60, 300, 5000, 6000), (40, 300, 10**8, 9000)],
)
def test_two_matrices(rows, inner, columns, entries, dtype, threads):
    a, b = strewn((rows, inner), entries, dtype), strewn((inner, columns), entries, dtype, 1)
    a, b = (a * (1 + 2j), b * (3 - 1j)) if dtype == "complex64" else (a, b)
    used, places = np.unique(b.col, return_inverse=True)
    wanted = a @ scipy.sparse.coo_array((b.data, (b.row, places)))
    wanted.sort_indices()
    results = []
    for count in 1, 2, 5:
        threads(count)
        got = es.matmul(a.tocsr(), with_indices(b.tocsr(), "int64" if count == 2 else "int32"))
        assert isinstance(got, scipy.sparse.csr_array)
        assert got.dtype == dtype
        np.testing.assert_array_equal(got.indptr, wanted.indptr)
        np.testing.assert_array_equal(got.indices, used[wanted.indices])
        np.testing.assert_allclose(got.data, wanted.data, 0, 500 * np.finfo(dtype).eps)
        results.append(got.data.tobytes())
    assert len(set(results)) == 1


def test_long_rows_among_many_columns():
    """Such rows are too long to rank, and too short to repay a scan of a bit for each column."""
    columns = 2**22
    left = es.sparse.sparse_csr_tensor([0, 2], [0, 1], [2.0, 3.0])
    starts = np.r_[0, 100, np.full(columns - 1, 200)].astype(np.int32)
    places = np.r_[np.arange(100) * 14 + 7, np.arange(100) * 14].astype(np.int32) * 2000
    right = es.sparse.sparse_csr_tensor(starts, places, np.ones(200, bool), (columns, columns))
    es.sparse.resize_as_sparse_(left, es.ops.zeros((1, columns), layout="sparse_csr"))
    got = es.matmul(left, right)
    assert_same(got.col_indices(), np.sort(places).astype(np.int64))
    assert got.values().tolist() == [3, 2] * 100


def test_the_kinds_of_result():
    a, x = strewn((6, 6), 14), np.random.default_rng(4).normal(size=(6, 6))
    d, r, c = a.toarray(), a.tocsr(), a.tocsc()
    for text, operands, kind in [
        ("ij,jk->ik", (r, r), scipy.sparse.csr_array),
        ("ij,jk->ki", (c, r), scipy.sparse.csr_array),
        ("ij,jk->ik", (r, a), scipy.sparse.coo_array),
        ("ij,ji->ij", (r, r), scipy.sparse.csr_array),
        ("ij,kl->ijkl", (r, r), scipy.sparse.coo_array),
        ("ij,j,jk->ik", (r, x[0], r), scipy.sparse.csr_array),
        ("ij,jk,kl->il", (r, r, c), scipy.sparse.csr_array),
        ("ij,jk,ik->ik", (r, r, x), scipy.sparse.csr_array),
        ("ij,jk,jr,kr->ik", (r, r, x, x), scipy.sparse.csr_array),
        ("ij,jk,kl->il", (r, r, x), np.ndarray),
        ("ij,jk,kl->il", (r, x, r), np.ndarray),
        ("ij,ij->i", (r, c), np.ndarray),
        ("ij,ij->", (r, a), np.float64),
        ("ij,jk,ki->", (r, r, r), np.float64),
    ]:
        wanted = np.einsum(text, *(d if scipy.sparse.issparse(one) else one for one in operands))
        # From left to right, the last product of that one sums sparse labels, and so is dense.
        for optimize in True, text == "ij,jk,jr,kr->ik":
            got = es.einsum(text, *operands, optimize=optimize)
            assert isinstance(got, kind), text
            np.testing.assert_allclose(
                got.toarray() if scipy.sparse.issparse(got) else got, wanted, 0, 1e-13
            )
    np.testing.assert_allclose(es.tensordot(r, c, (0, 1)).toarray(), d.T @ d.T, 0, 1e-13)
    t = torch.tensor(d).to_sparse_csr()
    assert_close(es.matmul(t, t).to_dense(), torch.tensor(d @ d))
    out = np.empty((6, 6), order="F")
    assert es.einsum("ij,jk,kl->il", r, r, x, out=out) is out
    np.testing.assert_allclose(out, d @ d @ x, 0, 1e-13)
    with pytest.raises(ValueError, match="is sparse, and takes no out"):
        es.einsum("ij,jk->ik", r, r, out=out)
    bad = es.sparse.sparse_csr_tensor_unsafe([0, 1, 2], [0, 2], [1.0, 2.0], (2, 2))
    for text in "ij,jk->ik", "ij,ij->ij", "ij,ji->", "ij,kl->ijkl":
        with pytest.raises(ValueError, match="has column 2, which is out of range"):
            es.einsum(text, bad, bad)


@pytest.mark.parametrize("seed", range(6))
def test_random_einsums_of_several_equal_numpy(seed):
    rng = np.random.default_rng(seed)
    for _ in range(80):
        extents = rng.choice([0, 1, 2, 3, 4], 5, p=[0.02, 0.08, 0.3, 0.3, 0.3])
        sizes = dict(zip("ijklm", extents, strict=True))
        count, dtype = rng.integers(2, 6), rng.choice(DTYPES)
        inputs = ["".join(rng.choice(list(sizes), rng.integers(1, 4))) for _ in range(count)]
        output = "".join(rng.permutation(sorted(set("".join(inputs))))[: rng.integers(0, 4)])
        ours, dense = [], []
        for place, labels in zip(rng.permutation(count), inputs, strict=True):
            own = {label: size if rng.random() < 0.93 else 1 for label, size in sizes.items()}
            shape = [own[label] for label in labels]
            if place > 1 and rng.random() < 0.6:
                dense.append(whole_numbers(shape, dtype, rng.integers(1000)))
                ours.append(dense[-1])
                continue
            axes = len(shape) if rng.random() < 0.8 else rng.integers(1, len(shape) + 1)
            entries = rng.integers(0, 14) if all(shape) else 0
            indices = [rng.integers(0, max(size, 1), entries) for size in shape[:axes]]
            stored = whole_numbers((entries, *shape[axes:]), dtype, rng.integers(1000))
            dense.append(np.zeros(shape, dtype))
            np.add.at(dense[-1], tuple(indices), stored)
            x = es.sparse.sparse_coo_tensor(np.array(indices), stored, shape)
            ours.append([x, x.coalesce(), x.to_sparse_csr() if x.ndim == 2 else x][rng.integers(3)])
        text = ",".join(inputs) + "->" + output
        got = es.einsum(text, *ours, optimize=bool(rng.random() < 0.8))
        if isinstance(got, SparseTensor):
            assert got.is_coalesced()
            got.to_torch()  # which checks that claim
            got = got.to_dense()
        wanted = np.einsum(text, *dense)
        assert got.dtype == wanted.dtype
        if wanted.dtype.kind in "fc":
            np.testing.assert_allclose(
                got, wanted, 1e-5, 1e-5 * abs(wanted).max(initial=0), True, text
            )
        else:
            np.testing.assert_array_equal(got, wanted, text, strict=True)


def test_huge_operands_are_never_made_dense():
    size = 2**50
    a = es.sparse.sparse_coo_tensor([[7, 7, size - 1], [size - 2, 5, 5]], [2.0, 3, 4], (size, size))
    got = es.einsum("ij,kj->ik", a, a)
    assert got.indices().tolist() == [[7, 7, size - 1, size - 1], [7, size - 1, 7, size - 1]]
    assert got.values().tolist() == [13, 12, 12, 16]
    assert es.einsum("ij,ij->", a, a) == 29
    assert es.einsum("ij,ij->ji", a, a).values().tolist() == [9, 16, 4]
    # A full column times a full row would have 10^10 entries, so the vector must come first.
    n = 100_000
    column = es.sparse.sparse_coo_tensor([np.arange(n), np.zeros(n, int)], np.ones(n), (n, n))
    assert_same(es.einsum("ij,kj,k->i", column, column, np.ones(n)), np.full(n, float(n)))


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    ("text", "forms"),
    [
        *(("ij,jk->ik", "rr"), ("ij,jk->ki", "or"), ("ij,ij->ij", "oo"), ("ij,ij->", "ro")),
        *(("ij,jk,kl->il", "rrd"), ("ij,j,jk->ik", "odo"), ("ij,jk,ki->", "ooo")),
        *(("ijk,kl->il", "ho"), ("ii,ij->j", "oo"), ("uj,ij->ij", "oo"), ("ij,jk,l->lij", "ood")),
    ],
)
def test_gradients_of_several(text, forms, dtype):
    """The forms are CSR, COO, hybrid and dense. The label u is an axis of size 1."""
    sizes, generator = dict(zip("ijklu", (4, 5, 3, 2, 1), strict=True)), torch.Generator()

    def random(shape, seed, dtype=dtype):
        return torch.randn(tuple(shape), dtype=dtype, generator=generator.manual_seed(seed))

    def loss_of(result):
        dense = result.to_dense()
        return (dense * random(dense.shape, 9)).sin().real.sum()

    leaves = []
    for n, (term, form) in enumerate(zip(text.split("->")[0].split(","), forms, strict=True)):
        x = random([sizes[label] for label in term], n)
        if form != "d":
            is_stored = random(x.shape[:2], 20 + n, torch.float64) > -0.3
            x = x * is_stored.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
            x = x.to_sparse_csr() if form == "r" else x.to_sparse(2)
        leaves.append(x.requires_grad_())
    text = text.replace("u", "i")
    plain = [x.detach().to_dense().requires_grad_() for x in leaves]
    got, wanted = es.einsum(text, *leaves), torch.einsum(text, *plain)
    assert got.layout == es.einsum(text, *(x.detach() for x in leaves)).layout
    assert_close(got.to_dense(), wanted)
    slopes = torch.autograd.grad(loss_of(got), leaves)
    true = torch.autograd.grad(loss_of(wanted), plain)
    for slope, exact, leaf, x in zip(slopes, true, leaves, plain, strict=True):
        assert slope.layout == leaf.layout
        assert_close(slope.to_dense(), exact * (x != 0))
