"""Sparse tensors and their operators, beside PyTorch and SciPy."""

import itertools

import numpy as np
import pytest
import scipy.sparse
import torch

import einsmith as es
from beside_torch import FLOATS, TORCH_DTYPES, agree, assert_close, values, views
from support import DTYPES, INEXACT_DTYPES, assert_same, whole_numbers

pytestmark = [
    pytest.mark.usefixtures("seeded"),
    pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning"),
]

# The shape, how many of its axes are sparse, and the entries, which may repeat.
FORMS = [((7,), 1, 9), ((5, 6), 2, 25), ((4, 3, 5), 3, 30), ((4, 3, 2), 2, 9), ((5, 2, 3), 1, 6),
         ((3, 4), 2, 0), ((0, 4), 2, 0)]  # fmt: skip
aten = torch.ops.aten


def coo(shape, sparse_dim, entries, dtype="float32", special=False):
    rng = np.random.default_rng(abs(int(values((), "float64").item() * 1e9)))
    indices = np.array([rng.integers(0, max(size, 1), entries) for size in shape[:sparse_dim]])
    stored = values((entries, *shape[sparse_dim:]), dtype, special)
    return torch.sparse_coo_tensor(torch.tensor(indices), stored, shape, check_invariants=True)


def all_forms(dtype, special=False):
    for form in FORMS:
        yield coo(*form, dtype, special)
        yield coo(*form, dtype, special).coalesce()


def csr(shape, entries, dtype="float32", index_dtype=torch.int64):
    x = coo(shape, 2, entries, dtype).coalesce().to_sparse_csr()
    indices = x.crow_indices().to(index_dtype), x.col_indices().to(index_dtype)
    return torch.sparse_csr_tensor(*indices, x.values(), shape, check_invariants=True)


def subsets(rank):
    return [list(s) for n in range(1, rank + 1) for s in itertools.combinations(range(rank), n)]


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_structure(dtype):
    for x in all_forms(dtype, special=dtype != "complex64" and dtype != "complex128"):
        ours = es.sparse.sparse_coo_tensor(x._indices(), x._values(), x.shape)
        assert (ours.sparse_dim(), ours.dense_dim(), ours.nnz) == (
            x.sparse_dim(),
            x.dense_dim(),
            x._nnz(),
        )
        assert_close(ours.to_dense(), x.to_dense())
        got, wanted = ours.coalesce(), x.coalesce()
        assert got.is_coalesced()
        assert_close((got.indices(), got.values()), (wanted.indices(), wanted.values()))
        agree(es.sparse.coalesce, torch.Tensor.coalesce, x)
        agree(es.ops.clone, torch.clone, x)
        agree(es.ops.zeros_like, torch.zeros_like, x, dtype=torch.int16)
        agree(es.ops.zeros_like, torch.zeros_like, x, layout=torch.strided)
        assert es.ops.zero_(x.clone())._nnz() == 0
        for dim in range(-1, x.ndim + 2):
            agree(es.ops.unsqueeze, torch.unsqueeze, x, dim)
        for grad in views(x.shape, "complex64"):
            wanted = grad.resolve_conj().resolve_neg().sparse_mask(x.coalesce())
            assert_close(es.sparse.to_dense_backward(grad, x), wanted)
        if x.ndim == x.sparse_dim() == 2:
            assert_close(ours.to_sparse_csr().to_torch(), x.coalesce().to_sparse_csr())
            assert_close(ours.to_sparse_csr().to_sparse_coo().to_torch(), x)


def test_constructors():
    def made(name):
        return lambda *a, **k: getattr(es.sparse, name)(*a, **k).to_torch()

    def checked(constructor):
        return lambda *a, **k: constructor(*a, check_invariants=True, **k)

    t = torch.tensor
    for arguments in [
        (t([[0, 4], [2, 1]]), t([1.0, 2])),
        (t([[0, 4]], dtype=torch.int32), values((2, 3))),
        (t([[0, 4]]), t([1, 2]), (9,)),
        (torch.empty(2, 0, dtype=torch.int64), t([])),
        (torch.empty(0, 2, dtype=torch.int64), values((2, 3))),
        (t([[3]]), t(2.0)),
        ((2, 3),),
        (t([[0, 4]]), t([1, 2]), (4,)),
        (t([[0, -1]]), t([1, 2])),
        (t([[0, 1]]), t([1, 2, 3])),
        (t([0, 1]), t([1, 2])),
        (t([[0, 1]]), values((2, 3)), (2, 4)),
        (t([[0, 1]]), t([1, 2]), (2, 4)),
    ]:
        agree(made("sparse_coo_tensor"), checked(torch.sparse_coo_tensor), *arguments)
        agree(
            made("sparse_coo_tensor"),
            checked(torch.sparse_coo_tensor),
            *arguments,
            dtype=torch.float64,
        )
    for arguments in [
        (t([0, 2, 2, 3]), t([1, 4, 0]), t([1.0, 2, 3])),
        (t([0, 1]).int(), t([1]).int(), t([True]), (1, 5)),
        (t([0, 1]), t([1]).int(), t([1.0])),
        (t([0, 1]), t([1]), t([1.0]), (2, 2)),
        (t([0, 1]), t([1]), t([1.0, 2.0])),
    ]:
        agree(made("sparse_csr_tensor"), checked(torch.sparse_csr_tensor), *arguments)
    empty = es.sparse.sparse_coo_tensor_with_dims(1, 2, (4, 3, 2), dtype="int8")
    assert (empty.indices().shape, empty.values().shape, empty.dtype) == ((1, 0), (0, 3, 2), "int8")
    assert_same(es.sparse.sparse_coo_tensor([[1]], [2.0]).to_dense(), np.array([0, 2.0]))
    assert es.ops.zeros(2, 3, layout="sparse_csr").crow_indices().tolist() == [0, 0, 0]


BAD_COO = [
    ([[0, 1, 2], [1, 5, 9]], r"entry 1 has index \(1, 5\), which is out of range in axis 1"),
    ([[0, 1, -1], [1, 0, 0]], r"entry 2 has index \(-1, 0\), which is out of range in axis 0"),
    ([[0, 1, 2**63 - 1], [1, 0, -(2**63)]], "entry 2 has index"),
]
BAD_CSR = [
    ([1, 1, 2, 3], [0, 1, 2], r"crow_indices\[0\] is 1, but must be 0"),
    ([0, 2, 1, 3], [0, 1, 2], r"crow_indices\[2\] is 1, which is less than the 2 before it"),
    ([0, 2**31 - 1, -(2**31), 3], [0, 1, 2], r"crow_indices\[2\] is -2147483648"),
    ([0, 1, 2, 9], [0, 1, 2], r"crow_indices\[3\] is 9, but must be the number of entries, 3"),
    ([0, 1, 1, 3], [0, 1, 4], r"entry 2, in row 2, has column 4, which is out of range"),
    ([0, 1, 1, 3], [-1, 1, 2], r"entry 0, in row 0, has column -1"),
]


def uses_of(x):
    return [
        x.to_dense,
        x.to_scipy,
        x.to_torch,
        lambda: es.sparse.sum(x, 0),
        lambda: es.sparse.softmax(x, 1),
        lambda: es.sparse.addmm(np.ones(5), x, np.ones((4, 5))),
        lambda: es.sparse.hspmm(x, np.ones((4, 5))),
        lambda: es.sparse.to_dense_backward(np.ones((3, 4)), x),
        lambda: es.einsum("ij,j", x, np.ones(4)),
        lambda: es.einsum("ij,i", x, np.ones(3)),
    ]


@pytest.mark.parametrize(("indices", "message"), BAD_COO)
def test_bad_coo_indices_are_named(indices, message):
    parts = indices, np.ones(3), (3, 4)
    for call in [
        lambda: es.sparse.sparse_coo_tensor(*parts),
        lambda: es.sparse.validate_sparse_coo_tensor_args(*parts),
        lambda: es.sparse.sparse_coo_tensor_with_dims_and_tensors(2, 0, (3, 4), *parts[:2]),
        *uses_of(es.sparse.sparse_coo_tensor_unsafe(*parts)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


@pytest.mark.parametrize("dtype", ["int32", "int64"])
@pytest.mark.parametrize(("starts", "columns", "message"), BAD_CSR)
def test_bad_csr_indices_are_named(starts, columns, message, dtype):
    parts = np.array(starts, dtype), np.array(columns, dtype), np.ones(3), (3, 4)
    for call in [
        lambda: es.sparse.sparse_csr_tensor(*parts),
        lambda: es.sparse.validate_sparse_csr_tensor_args(*parts),
        *uses_of(es.sparse.sparse_csr_tensor_unsafe(*parts)),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_entries_out_of_order_are_named():
    for second in 1, 2:
        with pytest.raises(
            ValueError, match=f"entry 2, in row 2, has column {second} after column 2"
        ):
            es.sparse.sparse_csr_tensor([0, 1, 1, 3], [3, 2, second], np.ones(3))
        with pytest.raises(ValueError, match=rf"entry 2 has index \(1, {second}\) after \(1, 2\)"):
            es.sparse.sparse_coo_tensor_with_dims_and_tensors(
                2, 0, (2, 4), [[0, 1, 1], [3, 2, second]], np.ones(3), is_coalesced=True
            )
    with pytest.raises(TypeError, match="indices is float64, but must be of an integer type"):
        es.sparse.sparse_coo_tensor([[0.5]], [1.0])


def test_conversions_share_memory():
    matrix = scipy.sparse.random_array((30, 20), density=0.2, format="csr", rng=0)
    ours = es.sparse.from_scipy(matrix)
    for back in ours.to_scipy(), es.sparse.from_torch(ours.to_torch()).to_scipy():
        for name in "data", "indices", "indptr":
            assert np.shares_memory(getattr(back, name), getattr(matrix, name))
    x = coo((5, 6), 2, 20)
    ours = es.sparse.from_torch(x)
    assert ours.to_torch()._indices().data_ptr() == x._indices().data_ptr()
    assert ours.to_scipy().row.ctypes.data == x._indices().data_ptr()
    assert ours.to_scipy().data.ctypes.data == x._values().data_ptr()
    assert not np.shares_memory(es.ops.clone(ours).values(), x._values())


def test_every_scipy_format():
    dense = whole_numbers((6, 5))
    unsorted = scipy.sparse.csr_array(([1.0, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    formats = [
        scipy.sparse.coo_array(dense).asformat(name)
        for name in ["coo", "csr", "csc", "bsr", "lil", "dok", "dia"]
    ]
    for matrix in [
        *formats,
        unsorted,
        scipy.sparse.csr_matrix(dense),
        scipy.sparse.coo_array(dense[0]),
    ]:
        assert_same(es.sparse.from_scipy(matrix).to_dense(), matrix.toarray())
        result = es.sparse.coalesce(matrix)
        assert scipy.sparse.isspmatrix(result) == scipy.sparse.isspmatrix(matrix)
        assert_same(result.toarray(), matrix.toarray())
    assert unsorted.indices.tolist() == [2, 0, 2]
    with pytest.raises(TypeError, match="cannot be changed in place"):
        es.ops.zero_(unsorted)
    for call in es.ops.var, lambda x: es.plan("y[i,j] = x[i,j]", x=x):
        with pytest.raises(TypeError, match=r"sparse|to_dense"):
            call(es.sparse.from_scipy(unsorted))


def test_in_place_forms():
    def on_copy(function):
        return lambda x, other: function(x.clone(), other)

    forms = [((4, 5), 2, 6), ((6, 5), 2, 3), ((3, 5), 2, 0), ((4, 5), 1, 0), ((4, 5, 2), 2, 3)]
    for first, second in itertools.product(forms, repeat=2):
        x, other = coo(*first), coo(*second, "float64")
        agree(
            on_copy(es.sparse.resize_as_sparse_), on_copy(torch.Tensor.resize_as_sparse_), x, other
        )
        ours = es.sparse.from_torch(x)
        assert es.sparse.copy_sparse_to_sparse_(ours, other) is ours
        assert_close(ours.to_torch(), other.float())
        assert_close(es.sparse.copy_sparse_to_sparse_(x, other), other.float())
    for x in es.sparse.from_torch(coo((3, 2), 1, 4)), es.sparse.from_torch(csr((3, 2), 4)):
        wanted = torch.nn.functional.pad(x.to_dense(), (0, 3, 0, 1))
        template = es.ops.zeros(4, 5, layout=x.layout) if x.dense_dim() == 0 else coo((4, 5), 1, 0)
        assert_close(es.ops.resize_as_(x, template).to_dense(), wanted)
    x, other = csr((3, 4), 5), csr((5, 6), 11)
    assert_close(es.sparse.copy_sparse_to_sparse_(x, other), other)
    assert es.ops.zero_(x)._nnz() == 0


@pytest.mark.parametrize("dtype", [*INEXACT_DTYPES, "int32", "uint8"])
def test_sums_and_norms(dtype):
    for x in all_forms(dtype):
        agree(es.sparse.sum, torch.sparse.sum, x)
        for p in 2, 1, 0, 2.5, np.inf:
            if x._nnz() > 0:
                agree(es.sparse.native_norm, torch.native_norm, x, p)
        for dim in [*subsets(x.ndim), [-1], [7], [0, 0]]:
            if dtype not in INEXACT_DTYPES and x.sparse_dim() <= max(dim) % x.ndim:
                continue  # PyTorch fails to sum dense axes of integers
            if both := agree(es.sparse.sum, torch.sparse.sum, x, dim):
                y = both[0]
                assert not y.is_sparse or y.is_coalesced()
                entries = 5 if y.numel() else 0
                grad = (
                    coo(y.shape, y.sparse_dim(), entries, dtype)
                    if y.is_sparse
                    else values(y.shape, dtype)
                )
                spread = np.expand_dims(grad.to_dense().numpy(), dim)
                wanted = torch.tensor(np.broadcast_to(spread, x.shape)).sparse_mask(x.coalesce())
                assert_close(es.sparse.sum_backward(grad, x, dim), wanted)
    hybrid = coo((4, 5), 1, 9, dtype)
    assert_close(es.sparse.sum(hybrid, 1).to_dense(), hybrid.to_dense().sum(1, dtype=hybrid.dtype))
    x = coo((4, 5), 2, 9, dtype)
    for grad in coo((5,), 1, 3, dtype), values(5, dtype):
        agree(es.sparse.sum_backward, aten._sparse_sum_backward, grad, x, [0])
    agree(es.sparse.sum, torch.sparse.sum, x, dtype=torch.complex64)
    for arguments in [([0], False, None), ([], True, None), ([], False, torch.float64)]:
        agree(es.sparse.native_norm, torch.native_norm, x, 2, *arguments)


@pytest.mark.parametrize("name", ["softmax", "log_softmax"])
@pytest.mark.parametrize("dtype", [*FLOATS, "int32"])
def test_softmax(dtype, name):
    ours, theirs = getattr(es.sparse, name), getattr(torch.sparse, name)
    backward = (
        getattr(es.sparse, f"{name}_backward_data"),
        getattr(aten, f"_sparse_{name}_backward_data"),
    )
    for x in all_forms(dtype):
        for dim in range(-1, x.ndim + 1) if x._nnz() > 0 else []:
            agree(ours, theirs, x, dim, dtype=torch.float64)
            if both := agree(ours, theirs, x, dim):
                y = both[1].coalesce()
                grad = torch.sparse_coo_tensor(
                    y.indices(), values(y.values().shape, dtype), y.shape, check_invariants=True
                )
                agree(*backward, grad, y, dim % x.ndim, x)
    if dtype in FLOATS:
        agree(ours, theirs, coo((30, 4), 2, 70, dtype, special=True), 1)
        agree(ours, theirs, coo((0, 4), 2, 0, dtype), 1)
        x = csr((6, 7), 20, dtype)
        assert_close(ours(x, 0, False).to_sparse_coo(), theirs(x.to_sparse_coo(), 0))
        with pytest.raises(ValueError, match="half_to_float"):
            ours(x, 0, True)
        named = es.sparse.from_torch(x).refine_names("row", "column")
        assert ours(named, "row").names == ("row", "column")
        assert_close(ours(named, "row").to_torch(), ours(x, 0))


@pytest.mark.parametrize("dim", [0, 1, 2])
@pytest.mark.parametrize("name", ["softmax", "log_softmax", "sum", "to_dense"])
def test_backward_forms_by_finite_differences(name, dim):
    x = coo((4, 5, 3), 2, 14, "float64").coalesce()
    change = values(x.values().shape, "float64")

    def forward(step):
        moved = es.sparse.sparse_coo_tensor(x.indices(), x.values() + step * change, x.shape)
        return moved if name == "to_dense" else getattr(es.sparse, name)(moved, dim)

    y = forward(0)
    grad = coo(y.shape, y.sparse_dim(), 12, "float64")  # of another pattern
    if name == "to_dense":
        got = es.sparse.to_dense_backward(grad.to_dense(), x)
    elif name == "sum":
        got = es.sparse.sum_backward(grad, x, dim)
    else:
        got = getattr(es.sparse, f"{name}_backward_data")(grad, y, dim, x)
    slope = (grad.to_dense() * (forward(1e-6).to_dense() - forward(-1e-6).to_dense())).sum() / 2e-6
    np.testing.assert_allclose((got.values() * change).sum(), slope, rtol=1e-6)


@pytest.mark.parametrize("dtype", [*INEXACT_DTYPES, "int8", "int64"])
def test_products(dtype):
    for width in [0, 1, 2, 3, 7, 8, 17, 33, 64, 100, 261]:
        matrices = [
            coo((9, 6), 2, 20, dtype),
            coo((9, 6), 2, 0, dtype),
            csr((9, 6), 20, dtype, torch.int32),
        ]
        for matrix, dense in zip(matrices * 2, views((6, width), dtype), strict=False):
            x, plain = values(width, dtype), dense.resolve_conj().resolve_neg()
            wanted = torch.addmm(x, matrix.to_dense(), plain, beta=2, alpha=3)
            assert_close(es.sparse.addmm(x, matrix, dense, beta=2, alpha=3), wanted)
            if width > 0 and matrix._nnz() > 0:
                assert_close(
                    es.sparse.hspmm(matrix, dense), torch.hspmm(matrix.to_sparse_coo(), plain)
                )
        for a, b in zip(views((9, width), dtype), views((width, 6), dtype), strict=True):
            if dtype in INEXACT_DTYPES:
                wanted = 3 * (a @ b).sparse_mask(matrices[2]).values() + 2 * matrices[2].values()
                got = es.sparse.sampled_addmm(matrices[2], a, b, beta=2, alpha=3).values()
                torch.testing.assert_close(got, wanted, rtol=1e-4, atol=1e-4)


def test_the_rules_of_products():
    matrix, rows, nan = coo((3, 4), 2, 5), csr((3, 4), 5), torch.full((3, 2), np.nan)
    for arguments in [
        (nan, matrix, values((4, 2))),
        (nan, matrix, values((3, 2))),
        (nan[:2], matrix, values((4, 2))),
        (nan, matrix, values((4, 2), "float64")),
        (nan, coo((3, 4), 1, 2), values((4, 2))),
    ]:
        agree(es.sparse.addmm, torch.sparse.addmm, *arguments, beta=0)
    for arguments in [
        (rows, values((3, 2)), values((2, 4))),
        (matrix, values((3, 2)), values((2, 4))),
        (rows, values((3, 2)), values((2, 5))),
        (rows, values((3, 2), "float64"), values((2, 4), "float64")),
    ]:
        agree(es.sparse.sampled_addmm, torch.sparse.sampled_addmm, *arguments, beta=0.5)
    a, b = values((3, 2)), values((2, 4))
    for out in csr((1, 1), 0), es.sparse.from_torch(csr((3, 4), 2)), rows:
        wanted = torch.sparse.sampled_addmm(rows, a, b).to_dense()
        assert es.sparse.sampled_addmm(rows, a, b, out=out) is out
        assert_close(out.to_dense(), wanted)
    out = coo((1,), 1, 1)
    assert_close(es.sparse.hspmm(matrix, b.T, out=out), torch.hspmm(matrix, b.T))
    assert out.shape == (3, 2)


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int32"])
@pytest.mark.parametrize("width", [1, 20])
def test_large_and_skewed(dtype, width):
    rng, shape = np.random.default_rng(0), (3000, 40_000)
    indices = [
        (shape[0] * rng.random(300_000) ** 6).astype(int),
        rng.integers(0, shape[1], 300_000),
    ]
    matrix = scipy.sparse.coo_array((whole_numbers(300_000, dtype), indices), shape=shape)
    right, left = whole_numbers((shape[1], width), dtype), whole_numbers((shape[0], width), dtype)
    ours = es.sparse.from_scipy(matrix)
    for x in ours, ours.coalesce(), ours.to_sparse_csr(), matrix.tocsr():
        assert_same(es.einsum("ij,jk->ik", x, right), matrix @ right)
        assert_same(es.einsum("ij,ik->jk", x, left), matrix.T @ left)
    for dim in 0, 1:
        np.testing.assert_array_equal(es.sparse.sum(ours, dim).to_dense(), matrix.sum(dim))
    assert (ours.to_sparse_csr().to_scipy() != matrix.tocsr()).nnz == 0


def test_long_sums_are_blocked():
    count = 2**24 + 2**20
    ones = np.ones(count, np.float32)
    x = es.sparse.sparse_coo_tensor(np.zeros((2, count), np.int64), ones, (1, 1))
    assert es.sparse.addmm(ones[:1], x, ones[:1, None], beta=0) == count
    assert es.sparse.sum(x) == x.coalesce().values() == x.to_dense() == count


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
@pytest.mark.parametrize("period", [1, 2, 64])
def test_long_sums_of_one_cell_among_many(period, dtype):
    count = 2**20
    places = np.arange(count)
    places[period - 1 :: period] = 0
    x = es.sparse.sparse_coo_tensor(places[None], np.full(count, 0.1, dtype), (count + 1,))
    np.testing.assert_allclose(x.to_dense(), 0.1 * np.bincount(places, minlength=count + 1), 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_long_sampled_products_are_blocked(dtype):
    terms = 2**20 + 3
    a = np.full((2, terms), 0.1, dtype) * np.float32([[1], [3]])
    b = np.full((terms, 3), 1 + 2j if dtype == "complex64" else 1, dtype) * np.float32([1, 2, 7])
    pattern = es.sparse.sparse_csr_tensor([0, 3, 5], [0, 1, 2, 0, 2], np.ones(5, dtype))
    wanted = (a.astype(complex) @ b)[[0, 0, 0, 1, 1], [0, 1, 2, 0, 2]]
    for got in (
        es.sparse.sampled_addmm(pattern, a, b, beta=0),
        es.einsum("ij,ik,kj->ij", pattern, a, b),
    ):
        np.testing.assert_allclose(got.values(), wanted, rtol=3e-4)


def test_duplicates_add_in_their_own_type_before_a_whole_sum():
    for stored in np.int8([100, 100]), [True, True], [0.5, 0.5]:
        x = torch.sparse_coo_tensor([[0, 0]], torch.tensor(stored), (2,), check_invariants=True)
        for dtype in None, torch.int32:
            assert_close(es.sparse.sum(x, dtype=dtype), torch.sparse.sum(x, dtype=dtype))


def test_shapes_beyond_64_bits():
    indices = np.array([[5, 2**50, 5, 5], [2**60, 1, 2**60, 0], [3, 2**40, 3, 9]])
    x = es.sparse.sparse_coo_tensor(indices, [1.0, 2, 4, 8])
    assert x.coalesce().indices().T.tolist() == [[5, 0, 9], [5, 2**60, 3], [2**50, 1, 2**40]]
    assert es.sparse.sum(x, 2).values().tolist() == [8, 5, 2]
    assert es.sparse.softmax(x, 0).values().tolist() == [1, 1, 1]
    assert es.einsum("ijk->", x) == 15
    assert es.einsum("ijk->kji", x).shape == x.shape[::-1]
    with pytest.raises((ValueError, MemoryError), match="to_dense"):
        x.to_dense()


@pytest.mark.parametrize("seed", range(8))
def test_random_einsums_equal_numpy(seed):
    rng = np.random.default_rng(seed)
    for _ in range(60):
        sizes = dict(
            zip(
                "ijklm",
                rng.choice([0, 1, 2, 3, 4, 5], 5, p=[0.02, 0.08, 0.2, 0.3, 0.2, 0.2]),
                strict=True,
            )
        )
        inputs = [
            "".join(rng.choice(list(sizes), rng.integers(n == 0, 4)))
            for n in range(rng.integers(1, 5))
        ]
        output = "".join(rng.permutation(sorted(set("".join(inputs))))[: rng.integers(0, 4)])
        dtypes = (
            [rng.choice(DTYPES)] * 4
            if rng.random() < 0.7
            else rng.choice(["int8", *INEXACT_DTYPES], 4)
        )
        operands = []
        for labels, dtype in zip(inputs, dtypes, strict=False):
            own = {label: size if rng.random() < 0.93 else 1 for label, size in sizes.items()}
            operands.append(
                whole_numbers([own[label] for label in labels], dtype, rng.integers(1000))
            )
        shape = operands[0].shape
        sparse_dim = rng.integers(1, len(shape) + 1)
        entries = rng.integers(0, 12) if all(shape) else 0
        indices = [rng.integers(0, max(size, 1), entries) for size in shape[:sparse_dim]]
        stored = whole_numbers((entries, *shape[sparse_dim:]), dtypes[0], rng.integers(1000))
        operands[0] = np.zeros(shape, dtypes[0])
        np.add.at(operands[0], tuple(indices), stored)
        x = es.sparse.sparse_coo_tensor(np.array(indices), stored, shape)
        x = [x, x.coalesce(), x.to_sparse_csr() if x.ndim == 2 else x][rng.integers(3)]

        order = rng.permutation(len(inputs))
        subscripts = ",".join(inputs[n] for n in order) + "->" + output
        got = es.einsum(subscripts, *([x, *operands[1:]][n] for n in order))
        wanted = np.einsum(subscripts, *(operands[n] for n in order))
        if isinstance(got, es.sparse.SparseTensor):
            got.to_torch()  # which checks a claim to be coalesced
            got = got.to_dense()
        np.testing.assert_array_equal(got, wanted, subscripts, strict=True)


def test_einsum_never_makes_the_operand_dense():
    size, rng = 10**6, np.random.default_rng(0)
    i, j, k = indices = rng.integers(0, size, (3, 50_000))
    stored, a, b = (
        whole_numbers(50_000),
        whole_numbers((size, 4), seed=1),
        whole_numbers((size, 4), seed=2),
    )
    matrix = es.sparse.sparse_coo_tensor(indices[:2], stored, (size, size))
    cube = es.sparse.sparse_coo_tensor(indices, stored, (size,) * 3)
    wanted = np.zeros((size, 4))
    np.add.at(wanted, i, stored[:, None] * a[j] * b[k])
    assert_same(es.einsum("ijk,jr,kr->ir", cube, a, b), wanted)
    assert_same(es.einsum("ij,ia,jb->ab", matrix, a, b), (stored[:, None] * a[i]).T @ b[j])
    assert_same(es.einsum("ij,ir,jr->ij", matrix, a, b).values(), stored * (a[i] * b[j]).sum(1))


def test_the_options_of_einsum():
    dense, y = whole_numbers((3, 3), "float32"), whole_numbers((3, 2), "float32")
    x = scipy.sparse.csr_array(dense)
    out = np.empty((2, 3)).T
    assert es.einsum("ij,jk", x, y, out=out) is out
    assert_same(out, (dense @ y).astype(float))
    assert es.einsum(x, [0, 1], y, [1, 2], order="F", dtype="float64").flags.f_contiguous
    assert isinstance(es.einsum("ij,j->ij", x, y[:, 0]), scipy.sparse.csr_array)
    assert_same(es.einsum("ij,k->ijkk", x, y[0]).to_dense(), dense[..., None, None] * np.diag(y[0]))
    assert_same(es.einsum("ij->jii", x).toarray(), dense.T[..., None] * np.eye(3, dtype="f"))
    assert_close(es.einsum("...j,jk", torch.tensor(dense).to_sparse(), y), torch.tensor(dense @ y))
    for arguments, keywords, error, message in [
        (("ij,kj", x, y), {}, ValueError, "label 'j' is 3 in operand 0 and 2 in operand 1"),
        (("ij->ji", x), {"out": dense}, ValueError, "takes no out"),
        (("ij,jk", x, y), {"out": dense}, ValueError, r"out has shape \(3, 3\)"),
        (("ij,jk", x, y), {"dtype": "int8"}, TypeError, "cannot cast operand 0"),
        (("ij,jk", x, y), {"memory_limit": 9}, ValueError, "'memory_limit' is not for a sparse"),
    ]:
        with pytest.raises(error, match=message):
            es.einsum(*arguments, **keywords)
