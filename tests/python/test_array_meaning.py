"""Other libraries' arrays keep their meaning, and results behave as their own do."""

import collections
import gc
import pickle

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import torch

import einsmith as es
from support import assert_same

each = pytest.mark.parametrize
pytestmark = pytest.mark.filterwarnings("ignore:Sparse CSR tensor support is in beta")
X = np.array([1.0, 2.0, 3.0])


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


class Tagged(np.ndarray):
    """As in Astropy and unyt, a subclass that may have units."""

    units = None


class Quantity:
    """As in Pint, a wrapper that gives NumPy its bare values."""

    units = "m"

    def __init__(self, values):
        self.values = values

    def __array__(self, dtype=None, copy=None):
        return self.values


def in_metres(values):
    array = np.array(values).view(Tagged)
    array.units = "m"
    return array


def with_gradient():
    return torch.ones(3, dtype=torch.float64, requires_grad=True)


def on_a_queue(plan, *operands, **named):
    with es.Queue() as queue:
        return queue.submit(plan, *operands, **named).result()


READERS = {
    "einsum": lambda x: es.einsum("i->", x),
    "tree": lambda x: es.einsum("[0],[0]->[0]", X, x),
    "compute": lambda x: es.compute("y[] = sum[i](x[i])", x=x),
    "plan": lambda x: es.plan("i->", x)(X),
    "call of a plan": lambda x: es.plan("i->", X)(x),
    "queue": lambda x: on_a_queue(es.plan("i->", X), x),
    "matmul": lambda x: es.matmul(X, x),
    "tensordot": lambda x: es.tensordot(x, X, 1),
    "transpose": lambda x: np.asarray(es.transpose(x)),
    "permute": lambda x: es.permute((x, "i"), (np.empty(3), "i")),
    "ops": es.ops.norm,
    "blas": es.blas.nrm2,
    "random": lambda x: es.random.poisson(x, es.random.Generator(0)),
    "sparse": lambda x: es.sparse.sparse_coo_tensor([[0, 1, 2]], x).to_dense(),
    "beside sparse": lambda x: es.matmul(scipy.sparse.eye_array(3), x),
    "beside Dask": lambda x: es.einsum("i,i", da.ones(3), x).compute(scheduler="sync"),
    "beside a gradient": lambda x: es.einsum("i,i", with_gradient(), x).item(),
    "in a dict": lambda x: es.compute(
        "y[] = sum[i](w[i] * x[i])", {"w": with_gradient(), "x": x}
    ).item(),
    "Tensor": lambda x: es.Tensor(x).numpy(),
}
MASKED = np.ma.masked_values(X, 2.0)
RICHER = {
    "masked": (MASKED, "a mask"),
    "masked element in a list": ([1.0, np.ma.masked, 3.0], "a mask"),
    "masked blocks": (da.from_array(MASKED, 2), "a mask"),
    "subclass": (in_metres(X), "units"),
    "wrapper": (Quantity(X), "units"),
    "list of quantities": ([in_metres(x) for x in X], "units"),
    "deque of quantities": (collections.deque(in_metres(x) for x in X), "units"),
}


@each("read", READERS)
@each("kind", RICHER)
def test_masks_and_units_are_refused_by_name(read, kind):
    array, reason = RICHER[kind]
    with pytest.raises((TypeError, es.QueueError), match=f"has {reason}"):
        READERS[read](array)


@each("read", READERS)
def test_a_harmless_subclass_is_read(read):
    np.testing.assert_array_equal(READERS[read](X.view(Tagged)), READERS[read](X))


def test_a_mask_that_only_the_blocks_show_is_refused():
    lazy = da.ones(3).map_blocks(np.ma.masked_array, meta=np.empty(0))
    for read in READERS["beside Dask"], READERS["compute"]:
        with pytest.raises(TypeError, match="has a mask"):
            read(lazy)


def test_masks_and_units_are_refused_in_destinations_and_numbers():
    for call in (
        lambda: es.einsum("i->i", X, out=MASKED.copy()),
        lambda: es.compute("y[i] = x[i]", x=X, y=in_metres(X)),
        lambda: es.permute((X, "i"), (MASKED.copy(), "i")),
        lambda: es.permute((X, "i"), (X.copy(), "i"), alpha=in_metres(2.0)),
        lambda: es.ops.sub(X, X, out=MASKED.copy()),
        lambda: es.blas.scal(2.0, MASKED.copy()),
        lambda: es.blas.scal(in_metres(2.0), X.copy()),
        lambda: es.ops.sub(X, X, alpha=in_metres(2.0)),
    ):
        with pytest.raises(TypeError, match=r"has (a mask|units)"):
            call()


def test_a_list_that_holds_itself_is_refused():
    loop = []
    loop += [loop, loop]
    with pytest.raises(ValueError, match="operand 0 has more than 64 levels"):
        es.einsum("...->", loop)


MAKERS = {
    "einsum": lambda x: es.einsum("ij,kj->ik", x, x, order="C"),
    "compute": lambda x: es.compute("y[i,j] = 2 * x[i,j]", x=x),
    "matmul": lambda x: es.matmul(x, x),
    "queue": lambda x: on_a_queue(es.plan("ij,ij->ij", x, x), x, x),
    "clone": es.ops.clone,
    "unique": es.ops.unique,
    "random": lambda x: es.random.poisson(abs(x), es.random.Generator(0)),
}


@each("make", MAKERS)
@each("size", [3, 1024])
def test_a_numpy_result_owns_its_memory(make, size):
    result = MAKERS[make](normal(size, size))
    values = result.ravel().copy()
    assert result.flags.owndata and result.base is None
    result.setflags(write=False)
    result.setflags(write=True)
    assert_same(pickle.loads(pickle.dumps(result, protocol=5)), result)
    for count in 2 * values.size, 2:
        result.resize(count, refcheck=False)
        assert_same(result, np.concatenate([values, np.zeros_like(values)])[:count])


def test_a_view_of_a_wrapper_is_as_writable_as_its_array():
    es.Tensor(X.copy()).numpy().setflags(write=True)
    with pytest.raises(ValueError, match="WRITEABLE"):
        es.Tensor(np.broadcast_to(X, 3)).numpy().setflags(write=True)


@each("make", MAKERS)
@each("size", [3, 200])
def test_a_pytorch_result_owns_its_memory(make, size):
    x = normal(size, size)
    result, wanted = MAKERS[make](torch.from_numpy(x)), torch.from_numpy(MAKERS[make](x))
    gc.collect()
    assert not result._is_view() and torch.equal(result, wanted)
    assert torch.equal(pickle.loads(pickle.dumps(result)), wanted)
    result.resize_(2 * size * size)
    assert torch.equal(result[: wanted.numel()], wanted.ravel())
    assert MAKERS[make](torch.from_numpy(x)).share_memory_().is_shared()


@each("size", [3, 200])
def test_a_pytorch_result_is_made_in_any_mode(size):
    x = torch.ones(size, size, dtype=torch.bfloat16)
    with torch.inference_mode():
        assert es.matmul(x, x).is_inference()
    with torch.device("meta"):
        assert torch.equal(es.matmul(x, x), size * x)
    slope = torch.func.grad(lambda w: (w * es.matmul(x, x)).sum())(torch.ones(size, size))
    assert (slope == size).all()


SPARSE_MAKERS = {
    "softmax": lambda s, d: es.sparse.softmax(s, 1),
    "coalesce": lambda s, d: es.sparse.coalesce(s),
    "sum": lambda s, d: es.sparse.sum(s, 1),
    "backward": lambda s, d: es.sparse.to_dense_backward(d, s),
    "unsqueeze": lambda s, d: es.ops.unsqueeze(s, 0),
    "identity": lambda s, d: es.einsum("ij->ij", s),
    "product": lambda s, d: es.einsum("ij,ij->ij", s, d),
    "transpose": lambda s, d: es.transpose(s),
}


def parts_of(s):
    if scipy.sparse.issparse(s):
        return [s.data, *(s.coords if s.format == "coo" else (s.indices, s.indptr))]
    if str(s.layout).endswith("csr"):
        return [s.values(), s.crow_indices(), s.col_indices()]
    return [s._values(), s._indices()] if torch.is_tensor(s) else [s.values(), s.indices()]


@each("make", SPARSE_MAKERS)
@each(
    "convert",
    [
        scipy.sparse.csr_array,
        scipy.sparse.coo_array,
        lambda d: torch.from_numpy(d).to_sparse(),
        lambda d: torch.from_numpy(d).to_sparse_csr(),
        lambda d: es.sparse.from_scipy(scipy.sparse.csr_array(d)),
    ],
)
def test_changing_a_sparse_result_changes_no_input(make, convert):
    dense = normal(4, 4)
    s = convert(dense)
    for part in parts_of(SPARSE_MAKERS[make](s, dense)):
        part[...] = 0
    for part, wanted in zip(parts_of(s), parts_of(convert(dense)), strict=True):
        assert part.tolist() == wanted.tolist()


def test_a_sparse_pytorch_result_can_grow():
    result = es.sparse.softmax(torch.eye(3).to_sparse(), 1)
    result.add_(torch.ones(3, 3).to_sparse())
    assert torch.equal(result.to_dense(), torch.eye(3) + 1)


@each(
    "wrap",
    [
        lambda x: x,
        es.Tensor,
        lambda x: es.transpose(es.Tensor(es.Tensor(x), ["N"]).to("cpu")),
        lambda x: es.ops.unbind(es.Tensor(x[None]))[0],
        lambda x: es.Tensor(x).numpy()[:],
        lambda x: es.Tensor(x.numpy()),
        lambda x: es.sparse.sparse_coo_tensor([[0, 1, 2]], x).values(),
    ],
)
@each(
    "write",
    [
        lambda out: es.einsum("i->i", X, out=out),
        lambda out: es.matmul(np.eye(3), X, out=out),
        lambda out: es.compute("y[i] = x[i]", x=X, y=out),
        lambda out: es.permute((X, "i"), (out, "i")),
        lambda out: es.ops.sub(X, 0, out=out),
        lambda out: on_a_queue(es.plan("i->i", X), X, out=out),
    ],
)
def test_autograd_sees_a_write_through_any_wrapper(wrap, write):
    x = torch.ones(3, dtype=torch.float64)
    out, y = wrap(x), (with_gradient() * x).sum()
    write(out)
    assert x.tolist() == X.tolist()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_blas_keeps_pytorchs_types_and_versions():
    x = torch.ones(3)
    assert es.blas.gemv(1, torch.ones(2, 3, dtype=torch.int64), x).dtype == np.float32
    y = (with_gradient() * x).sum()
    es.blas.scal(2.0, x.numpy())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_a_wrapper_of_a_copy_is_not_written():
    for array in X.astype(">f8"), torch.ones(3, dtype=torch.complex128).conj():
        with pytest.raises(ValueError, match="read-only"):
            es.einsum("i->i", X, out=es.Tensor(array))


@each(
    "convert",
    [scipy.sparse.csr_array, scipy.sparse.dok_array, lambda d: torch.from_numpy(d).to_sparse()],
)
def test_the_products_take_a_sparse_operand(convert):
    a, b = normal(3, 4) * (normal(3, 4, seed=1) > 0), normal(2, 4, 3, seed=2)
    s, turned = convert(a), es.transpose(convert(a), (-1, 0))
    for got, wanted in (
        (es.matmul(s, b), a @ b),
        (es.matmul(b, s), b @ a),
        (es.matmul(s, b[0, :, 0].tolist()), a @ b[0, :, 0]),
        (es.tensordot(b, s, ([1, 2], [1, 0])), np.tensordot(b, a, ([1, 2], [1, 0]))),
        (turned.to_dense() if torch.is_tensor(s) else turned.toarray(), a.T),
    ):
        np.testing.assert_allclose(got, wanted, rtol=1e-12)
    with pytest.raises(ValueError, match=r"^matmul: label 'j'"):
        es.matmul(s, np.ones((1, 2)))


@each(
    "read",
    ["plan", "call of a plan", "permute", "ops", "beside Dask", "Tensor"],
)
@each(
    "convert",
    [
        scipy.sparse.coo_array,
        lambda x: torch.from_numpy(x).to_sparse(),
        lambda x: es.sparse.sparse_coo_tensor([[0, 1, 2]], x),
    ],
)
def test_the_rest_refuse_a_sparse_operand_by_name(read, convert):
    with pytest.raises(TypeError, match=r"is sparse|has layout torch.sparse"):
        READERS[read](convert(X))


@each("convert", [scipy.sparse.csr_array, lambda a: da.from_array(a, 20)])
@each(
    ("subscripts", "options"),
    [
        ("ij,jk,k->i", {"optimize": False}),
        ("ij,jk,k->i", {"optimize": [(0, 1), (0, 1)]}),
        ("[[0,1],[1,2]->[0,2]],[2]->[0]", {}),
    ],
)
def test_a_given_order_is_followed(convert, subscripts, options):
    a, b, c = (abs(normal(*shape, seed=len(shape))) for shape in [(50, 50), (50, 40), (40,)])
    scaled = [(x * scale).astype("float32") for x, scale in [(a, 1e30), (b, 1e-30), (c, 1e-30)]]
    got = es.einsum(subscripts, convert(scaled[0]), *scaled[1:], **options)
    np.testing.assert_allclose(np.asarray(got), a @ b @ c * 1e-30, rtol=1e-5)
