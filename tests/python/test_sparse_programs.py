"""Index programs with sparse arguments, beside NumPy and PyTorch on the same tensors made dense."""

import re

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

import einsmith as es

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:Sparse")

N = 6
SHAPES = {"a": (N, N), "b": (N, N), "t": (N, N, 3), "v": (N,), "x": (N, 3), "w": (N, 3), "c": (3,),
          "z": (N,), "u": (1, 3)}  # fmt: skip
SPARSE = "abtv"
ROWS = torch.arange(N)[:, None]


def attention(a, x, w):
    weights = torch.where(a != 0, torch.exp(x @ w.T), 0)
    return weights / (weights.sum(1, keepdim=True) + 1) @ x


# A text, what PyTorch makes of its arguments, and whether the result is sparse.
PROGRAMS = [
    ("y[i,f] = relu(sum[j](a[i,j] * x[j,f]) + c[f])", lambda a, x, c: (a @ x + c).relu(), False),
    ("y[i,j] = a[i,j] * sum[d](x[i,d] * w[j,d])", lambda a, x, w: a * (x @ w.T), True),
    ("y[j,i] = tanh(a[i,j]) / exp(z[i])", lambda a, z: (a.tanh() / z.exp()[:, None]).T, True),
    ("y[i,j,f] = a[i,j] * (x[i,f] - x[j,f])", lambda a, x: a[..., None] * (x[:, None] - x), True),
    ("y = sum[i,j](a[i,j] ** 2 * z[j])", lambda a, z: (a**2 * z).sum(), False),
    ("y[j] = mean[i,f](a[i,j] * x[i,f])", lambda a, x: (a.T @ x).mean(1) / N, False),
    ("y[f] = sum[i,j](a[i,j] * u[j,f] * x[i,f])", lambda a, u, x: a.sum(1) @ (u * x), False),
    ("y[i,...] = sum[j](a[i,j] * x[j,...])", lambda a, x: a @ x, False),
    ("y[i] = sum[j](a[i,j] * sum[k](b[j,k] * z[k]))", lambda a, b, z: a @ b @ z, False),
    ("y[i] = sum[j](a[i,j] * sum[k](b[i,k] * z[k]))", lambda a, b, z: a.sum(1) * (b @ z), False),
    ("y[i] = sum[j](where(j < i, a[i,j] * z[j], 0))", lambda a, z: a.tril(-1) @ z, False),
    ("y[i,j] = a[i,j] * (i - j)", lambda a: a * (ROWS - ROWS.T), True),
    ("y[i,j] = a[i,j] - 2 * b[j,i]", lambda a, b: a - 2 * b.T, True),
    ("y[i,j] = a[i,j] * exp(b[i,j]) * cos(v[j])", lambda a, b, v: a * b.exp() * v.cos(), True),
    ("y = sum[i,j]((a[i,j] - a[j,i]) ** 2)", lambda a: ((a - a.T) ** 2).sum(), False),
    ("y[i] = a[i,i] * z[i]", lambda a, z: a.diagonal() * z, True),
    ("y[i,f] = sum[j](t[i,j,f] * x[j,f])", lambda t, x: (t * x).sum(1), False),
    ("y[i,j] = sum[f](t[i,j,f] * c[f])", lambda t, c: t @ c, True),
    ("y[i,j] = sin(a[i,j]); y[i,j] *= z[j]", lambda a, z: a.sin() * z, True),
    (
        "s[f,i,j] = a[i,j] * c[f]; y[f,j] = sum[i](s[f,i,j])",
        lambda a, c: c[:, None] * a.sum(0),
        False,
    ),
    (
        """s[i,j] = where(a[i,j] != 0, exp(sum[d](x[i,d] * w[j,d])), 0); n[i] = sum[j](s[i,j]) + 1
        y[i,f] = sum[j](s[i,j] / n[i] * x[j,f])""",
        attention,
        False,
    ),
]


def random(shape, seed, dtype=torch.float64):
    return torch.randn(tuple(shape), dtype=dtype, generator=torch.Generator().manual_seed(seed))


def arguments_for(function, dtype):
    arguments = {}
    for name in function.__code__.co_varnames[: function.__code__.co_argcount]:
        x = random(SHAPES[name], ord(name), dtype)
        if name in SPARSE:
            is_stored = random(x.shape[:2], ord(name) + 100) > 0
            x = x * is_stored.reshape(*x.shape[:2], *[1] * (x.ndim - 2))
            x = x.to_sparse_csr() if name == "a" else x.to_sparse(min(x.ndim, 2))
        arguments[name] = x
    return arguments


@pytest.mark.parametrize(("text", "function", "is_sparse"), PROGRAMS)
def test_values_and_types(text, function, is_sparse):
    given = arguments_for(function, torch.float32)
    wanted = function(*(x.to_dense() for x in given.values())).numpy()

    def plain(x):
        if x.layout == torch.strided:
            return x.numpy()
        parts = x.to_sparse_coo()
        # Each entry is stored twice, in halves.
        indices, halves = parts.indices().repeat(1, 2), torch.cat([parts.values() / 2] * 2)
        return es.sparse.sparse_coo_tensor(indices.numpy(), halves.numpy(), x.shape)

    got = es.compute(text, {name: plain(x) for name, x in given.items()})
    assert isinstance(got, es.sparse.SparseTensor) == is_sparse
    np.testing.assert_allclose(
        got.to_dense() if is_sparse else got, wanted, 1e-5, 1e-5, strict=True
    )


@pytest.mark.parametrize(("text", "function", "is_sparse"), PROGRAMS)
def test_gradients(text, function, is_sparse):
    leaves = {
        name: x.requires_grad_() for name, x in arguments_for(function, torch.float64).items()
    }
    plain = [x.detach().to_dense().requires_grad_() for x in leaves.values()]
    got, wanted = es.compute(text, **leaves), function(*plain)
    assert (got.layout != torch.strided) == is_sparse
    assert got.layout == es.compute(text, {name: x.detach() for name, x in leaves.items()}).layout
    assert_close(got.to_dense(), wanted)
    weights = random(wanted.shape, 0)
    slopes, true = (
        torch.autograd.grad((y.to_dense() * weights).sin().sum(), inputs, allow_unused=True)
        for y, inputs in ((got, [*leaves.values()]), (wanted, plain))
    )
    for slope, exact, x in zip(slopes, true, plain, strict=True):
        exact = torch.zeros_like(x) if exact is None else exact * (x != 0)
        assert_close(torch.zeros_like(x) if slope is None else slope.to_dense(), exact)


def random_expression(rng, depth):
    if depth == 0:
        return rng.choice(
            ["a[i,j]", "a[j,i]", "b[i,j]", "b[i,j]", "v[j]", "z[i]", "z[j]", "0", "2"]
        )
    forms = [
        *("({} * {})", "({} * {})", "({} + {})", "({} - {})", "max({}, {})", "scale({}, {})"),
        *("where({} > 0, {}, {})", "where({} != 0, {}, 0)", "tanh({})", "cos({})", "({} ** 2)"),
        *("clamp({}, -1, 1)", "({} * (j - i))", "({} * sum[d](x[i,d] * x[j,d]))", "f64({} >= {})"),
    ]
    return rng.choice(forms).format(*(random_expression(rng, rng.integers(depth)) for _ in "abc"))


def test_a_random_program_is_refused_or_equals_the_dense_one():
    rng, taken = np.random.default_rng(0), 0
    for _ in range(400):
        size = rng.choice([1, 2, 5])
        dense = {name: rng.normal(size=[size] * len(SHAPES[name])) for name in "abvxz"}
        given = dict(dense)
        for name in "abv":
            dense[name] *= rng.random(dense[name].shape) < 0.5
            given[name] = scipy.sparse.coo_array(dense[name])
        left = rng.choice(["y[i,j] = ({})", "y[j] = sum[i]({})", "y = mean[i,j]({})"])
        text = left.format(random_expression(rng, 3))
        try:
            got = es.compute(text, given)
        except ValueError as error:
            assert re.search("is sparse|has no size", str(error)), text
            continue
        taken += 1
        got = got.toarray() if scipy.sparse.issparse(got) else got
        np.testing.assert_allclose(
            got, es.compute(text, dense), 1e-12, 1e-12, True, text, strict=True
        )
    assert taken > 100


def times(sparse, factor):
    """Of a dense tensor whose zeros stand for absent entries."""
    return sparse * torch.where(sparse != 0, factor, 0)


@pytest.mark.parametrize("left", ["y[i,j] = {}", "y[i] = sum[j]({})"])
@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("a[i,j] * z[i] + b[i,j]", lambda a, b, v, z: times(a, z) + b),
        ("a[i,j] / exp(-abs(z[i])) - a[j,i]", lambda a, b, v, z: times(a, z.abs().exp()) - a.T),
        ("2 * z[i] * a[i,j] * b[i,j]", lambda a, b, v, z: 2 * times(a * b, z)),
        ("b[i,j] * v[i] * z[i]", lambda a, b, v, z: times(b * v[:, None], z)),
        ("b[i,j] * cos(scale(z[i], a[i,j]))", lambda a, b, v, z: b * times(a, z).cos()),
        ("(a[i,j] + 2 * a[j,i]) * z[i] + b[i,j]", lambda a, b, v, z: times(a + 2 * a.T, z) + b),
    ],
)
def test_an_absent_factor_gives_zero_at_the_entries_of_another_tensor(left, text, function):
    given = arguments_for(function, torch.float64)
    a, b, v, z = (x.to_dense() for x in given.values())
    a[:2], a[:, :2], v[:2], b[:2] = 0, 0, 0, 1
    z[0], z[1] = torch.inf, torch.nan
    given |= {"a": a.to_sparse_csr(), "b": b.to_sparse(), "v": v.to_sparse(), "z": z}
    z.requires_grad_()
    wanted = function(a, b, v, z.nan_to_num(1, 1)[:, None])
    wanted = wanted.sum(1) if "sum" in left else wanted
    got = es.compute(left.format(text), given).to_dense()
    assert_close(got, wanted)
    assert_close(*(torch.autograd.grad(y.sin().sum(), z) for y in (got, wanted)))


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float32, np.complex64])
def test_a_product_of_two_patterns_keeps_its_type(dtype):
    a, b = np.random.default_rng(0).integers(0, 3, (2, N, N)).astype(dtype)
    given = {"a": scipy.sparse.csr_array(a), "b": scipy.sparse.csr_array(b)}
    got = es.compute("y[i,j] = a[i,j] * b[i,j]", given)
    np.testing.assert_array_equal(got.toarray(), a * b, strict=True)


def test_a_constant_matrix_under_transforms():
    matrix = scipy.sparse.random_array((5, N), density=0.5, format="csr", rng=0)
    x, dense = random((N,), 1), torch.tensor(matrix.toarray())

    def ours(x):
        return es.compute("y = sum[i](tanh(sum[j](a[i,j] * x[j])))", a=matrix, x=x)

    def theirs(x):
        return (dense @ x).tanh().sum()

    for transform in torch.func.grad, torch.func.hessian:
        assert_close(transform(ours)(x), transform(theirs)(x))
    batch = random((3, N), 2)
    assert_close(torch.vmap(ours)(batch), torch.vmap(theirs)(batch))
    assert torch.autograd.gradgradcheck(ours, x.requires_grad_())


def test_results_destinations_and_numbers():
    a = scipy.sparse.csr_array(np.array([[0, 2, 0], [-3, 0, 4]], np.int16))
    y = np.ones(2)
    text = "s[i,j] = a[i,j] ** p; y[i] += sum[j](s[i,j]); h[j] = any[i](a[i,j] > 0); return s, y, h"
    s, same, has = es.compute(text, a=a, y=y, p=2)
    assert isinstance(s, scipy.sparse.csr_array)
    assert (s.dtype, s.data.tolist()) == (np.int16, [4, 9, 16])
    assert not np.shares_memory(s.indices, a.indices)
    assert same is y
    assert y.tolist() == [5, 26]
    assert has.tolist() == [False, True, True]
    with pytest.raises(ValueError, match="not known to be 0"):
        es.compute(text, a=a, y=y, p=0)
    assert es.compute("y[i] = sum[j](a[i,j])", a=a).dtype == np.int64
    assert es.compute("y[i] = sum[j](a[i,j] * x[j])", a=a, x=[1, 1, np.nan])[0] == 2
    empty = scipy.sparse.csr_array((2, 3))
    assert es.compute("y[i] = sum[j](a[i,j]) + 1", a=empty).tolist() == [1, 1]
    assert es.compute("y[i] = sum[j](a[i,j] * exp(b[i,j]))", a=a, b=empty).tolist() == [2, 1]
    assert es.compute("y[i,j] = 2 * a[i,j]", a=empty).nnz == 0


def test_progress_ends_once():
    told, a = [], scipy.sparse.eye_array(N, format="csc")
    text = "y[i] = sum[j](a[i,j] * z[j]); s[i,j] = a[i,j] * y[j]"
    es.compute(text, a=a, z=np.ones(N), progress=told.append)
    assert told.index(1) == len(told) - 1


def test_a_shape_beyond_64_bits_is_refused():
    a = es.sparse.sparse_coo_tensor([[1], [2]], [1.0], (2**40, 2**40))
    with pytest.raises(ValueError, match=f"'a' has shape .{2**40}, .* einsum takes"):
        es.compute("y = sum[i,j](a[i,j])", a=a)


def test_a_huge_matrix_is_never_made_dense():
    size, rng = 10**6, np.random.default_rng(0)
    a = scipy.sparse.random_array((size, size), density=2e-8, format="csr", rng=0)
    x, (i, j) = rng.normal(size=(size, 2)), a.tocoo().coords
    got = es.compute("y[i,f] = relu(sum[j](a[i,j] * x[j,f]) + 1)", a=a, x=x)
    np.testing.assert_allclose(got, np.maximum(a @ x + 1, 0), 0, 1e-13)
    got = es.compute("e[i,j] = a[i,j] * sum[d](x[i,d] * x[j,d])", a=a, x=x)
    np.testing.assert_allclose(got.data, a.data * (x[i] * x[j]).sum(1), 0, 1e-13)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("y[i,j] = exp(a[i,j])", "'a' is sparse, but this is not known to be 0 .* column 14"),
        ("y[i] = sum[j](a[i,j] + z[j])", "not known to be 0"),
        ("y[i,j] = z[i] / a[i,j]", "not known to be 0"),
        ("y[i,j] = where(a[i,j] != 0, 1, z[j])", "not known to be 0"),
        ("y[i,j] = max(a[i,j], 1)", "not known to be 0"),
        ("y[i] = max[j](a[i,j])", "can reduce it, but not 'max'"),
        ("y[i,j] = softmax[j](a[i,j])", "can reduce it, but not 'softmax'"),
        ("y[i,j] = a[i,j] * softmax[j](z[j])", "'softmax' needs every value of index 'j'"),
        ("y[i] = sum[j<i](a[i,j])", "takes no bound"),
        ("y[i] = sum[j](a[i,j] * z[j+1])", "index 'j' cannot stand in a computed subscript"),
        ("y[j] = a[0,j]", "takes a named index alone"),
        ("y[...] = a[...]", "takes a named index alone"),
        ("y[i,k] = sum[j](a[i,j] * a[j,k])", "'a' is sparse in index 'k', .* einsum"),
        ("y[i] = sum[j](thin[i,j] * z[j])", "index 'j' is 6 in 'z' and 1 .* does not broadcast"),
        ("y[f,i,j] = a[i,j] * z[f]", r"sparse in its axes \(1, 2\)"),
        ("a[i,j] = 2 * a[i,j]", "'a' is sparse, and cannot be written"),
        ("d[i,j] = 2 * a[i,j]", "takes no destination"),
        ("y[i] = sum[j](a[i,j] * c[j])", "index 'j' is 6 in 'a' and 3 in 'c'"),
    ],
)
def test_refusals(text, message):
    a = scipy.sparse.eye_array(N, format="csr")
    given = {"a": a, "thin": a[:, :1], "z": np.ones(N), "c": np.ones(3), "d": np.ones((N, N))}
    with pytest.raises(ValueError, match=f"^compute: .*{message}"):
        es.compute(text, given)
    assert given["d"].all()
