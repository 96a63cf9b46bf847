"""The derivatives of sparse products, beside PyTorch's for the same tensors made dense."""

import inspect

import numpy as np
import pytest
import scipy.sparse
import torch
from torch.testing import assert_close

import einsmith as es

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script", "ignore:Sparse")

SIZES = dict(zip("ijklu", (4, 5, 3, 2, 1), strict=True))


def random(shape, dtype=torch.float64, seed=0):
    return torch.randn(tuple(shape), dtype=dtype, generator=torch.Generator().manual_seed(seed))


def sparse_with(shape, sparse_dim, dtype=torch.float64):
    dense = random(shape, dtype, 1)
    is_stored = random(shape[:sparse_dim], seed=2) > -0.2
    return (
        dense * is_stored.reshape(*is_stored.shape, *[1] * (len(shape) - sparse_dim))
    ).to_sparse(sparse_dim)


def loss_of(result):
    dense = result.to_dense()
    return (dense * random(dense.shape, dense.dtype, 3)).sin().real.sum()


def check(ours, theirs, sparse, *dense):
    """`theirs` takes the sparse operand made dense."""
    leaves = [x.detach().requires_grad_() for x in (sparse, *dense)]
    plain = [x.detach().to_dense().requires_grad_() for x in leaves]
    got, wanted, without = ours(*leaves), theirs(*plain), ours(sparse, *dense)
    assert got.layout == without.layout
    assert_close(got.to_dense(), wanted)
    # PyTorch's `to_dense` of a sparse result has no second derivative.
    has_second = bool(dense) and got.layout == torch.strided
    slopes = torch.autograd.grad(loss_of(got), leaves, create_graph=has_second)
    true = torch.autograd.grad(loss_of(wanted), plain, create_graph=True)
    assert slopes[0].layout == sparse.layout
    assert_close(slopes[0].to_dense(), true[0] * (plain[0] != 0))
    assert_close(slopes[1:], true[1:])
    if has_second:
        second = torch.autograd.grad(loss_of(slopes[1]), leaves)
        true = torch.autograd.grad(loss_of(true[1]), plain)
        assert_close(second[0].to_dense(), true[0] * (plain[0] != 0))
        assert_close(second[1:], true[1:])


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize(
    ("text", "sparse_dim"),
    [
        *(("ij,jk->ik", 2), ("ij,jk->ik", 1), ("ij,i->j", 2), ("ij,ij->", 2), ("ij->i", 2)),
        *(("ijk,jl,kl->il", 3), ("ijk,kl->il", 2), ("ij,kl->i", 2), ("ij,jkk->ik", 2)),
        *(("ij,ik,jk->ij", 2), ("ij->ji", 2), ("ij,k->jki", 2), ("ijk,kl->jli", 2)),
        *(("ii,ij->j", 2), ("iij,j->i", 3), ("iji,k->kji", 2), ("ijj,j->i", 1)),
        *(("uj,ij->i", 2), ("uj,ij->ij", 2), ("iuk,ij->ikj", 1), ("ij,uj->ij", 2)),
    ],
)
def test_einsum(text, sparse_dim, dtype):
    """The label u stands for an axis of size 1 that is broadcast."""
    first, *others = ([SIZES[label] for label in term] for term in text.split("->")[0].split(","))
    text = text.replace("u", "j" if text.startswith("iu") else "i")
    dense = [random(shape, dtype, 4 + n) for n, shape in enumerate(others)]
    functions = (lambda *xs, m=m: m.einsum(text, *xs) for m in (es, torch))
    check(*functions, sparse_with(first, sparse_dim, dtype), *dense)


@pytest.mark.parametrize("dtype", [torch.float64, torch.complex128])
@pytest.mark.parametrize("layout", [torch.sparse_coo, torch.sparse_csr])
def test_products_by_name(layout, dtype):
    s = sparse_with((4, 5), 2, dtype).to_sparse(layout=layout)
    a, b, c = (random(shape, dtype, 4) for shape in [(4, 3), (5, 3), (3,)])
    alpha = 2 - 1j if dtype.is_complex else 2
    check(es.matmul, torch.matmul, s, b)
    check(lambda s, a: es.matmul(a.T, s), lambda s, a: a.T @ s, s, a)
    check(lambda s, a: es.tensordot(s, a, (0, 0)), lambda s, a: s.T @ a, s, a)
    check(es.transpose, torch.t, s)
    check(es.sparse.hspmm, torch.matmul, s, b)
    check(
        lambda s, a, b: es.einsum("ij,ik,jk->ji", s, a, b, optimize=False),
        lambda s, a, b: (s * (a @ b.T)).T,
        *(s, a, b),
    )
    check(
        lambda s, b, c: es.sparse.addmm(c, s, b, 0.5, alpha),
        lambda s, b, c: torch.addmm(c, s, b, beta=0.5, alpha=alpha),
        *(s, b, c),
    )
    if layout == torch.sparse_csr:
        check(
            lambda s, a, b: es.sparse.sampled_addmm(s, a, b.T, 0.5, alpha),
            lambda s, a, b: 0.5 * s + alpha * (a @ b.T) * (s != 0),
            *(s, a, b),
        )


def test_stored_zeros_and_duplicates_get_pytorchs_gradient():
    indices = torch.tensor([[2, 0, 2, 1], [1, 0, 1, 3]])

    def gradients(product):
        values = torch.tensor([1.0, 0.0, -1.0, 2.0], requires_grad=True)
        dense = random((4, 2), torch.float32).requires_grad_()
        s = torch.sparse_coo_tensor(indices, values, (3, 4), check_invariants=True)
        return torch.autograd.grad(loss_of(product(s, dense)), (values, dense))

    assert_close(gradients(es.matmul), gradients(torch.sparse.mm))


@pytest.mark.parametrize(
    "make",
    [
        scipy.sparse.csr_array,
        scipy.sparse.coo_array,
        lambda x: es.sparse.from_torch(x.to_sparse()),
        torch.Tensor.to_sparse,
        torch.Tensor.to_sparse_csr,
    ],
)
def test_a_constant_sparse_operand_under_transforms(make):
    plain, x = sparse_with((4, 5), 2).to_dense(), random((5, 2))
    s = make(plain)
    for transform in (
        torch.func.grad,
        torch.func.hessian,
        lambda f: lambda x: torch.autograd.functional.hessian(f, x),
        lambda f: lambda x: torch.autograd.functional.hessian(f, x, vectorize=True),
        lambda f: lambda x: torch.func.jvp(f, (x,), (x.cos(),)),
        lambda f: torch.vmap(f, 1),
        lambda f: torch.func.grad(lambda x: torch.vmap(f, 1)(x).prod()),
    ):
        ours = transform(lambda x: es.matmul(s, x).sin().sum())
        assert_close(ours(x), transform(lambda x: (plain @ x).sin().sum())(x))


@pytest.mark.filterwarnings("ignore")  # Dynamo says that it cannot trace the call
@pytest.mark.parametrize("make", [torch.Tensor.to_sparse, torch.Tensor.to_sparse_csr])
@pytest.mark.parametrize(
    "product",
    [
        es.matmul,
        lambda s, x: es.sparse.addmm(x[0], s, x, beta=0),
        lambda s, x: es.einsum("ij,jk", s, x),
        lambda s, x: es.compute("y[i,k] = sum[j](s[i,j] * x[j,k])", s=s, x=x),
    ],
    ids=["matmul", "addmm", "einsum", "compute"],
)
@pytest.mark.parametrize("needs_gradient", [False, True])
def test_a_product_runs_between_compiled_graphs(make, product, needs_gradient):
    plain, x = sparse_with((4, 5), 2).to_dense(), random((5, 2)).requires_grad_(needs_gradient)
    s, graphs = make(plain), []
    torch.compiler.reset()
    ours = torch.compile(
        lambda x: product(s, x.sin()).cos(), backend=lambda graph, _: graphs.append(graph) or graph
    )
    results = ours(x), (plain @ x.sin()).cos()
    assert_close(*results)
    if needs_gradient:
        assert_close(*(torch.autograd.grad(loss_of(y), x) for y in results))
    assert len(graphs) <= 2  # none is of einsmith's own Python


@pytest.mark.filterwarnings("ignore")  # Dynamo says that it cannot trace the call
@pytest.mark.parametrize("kind", ["compute", "blocks"])
def test_dynamo_compiles_nothing_within_a_differentiated_call(kind):
    s, x = sparse_with((4, 5), 2), random((5,)).requires_grad_()
    blocks = es.sparse.block_tensor([[5]], {(0,): x})
    calls = {
        "compute": lambda: es.compute("y[i,j] = s[i,j] * x[j]", s=s, x=x),
        "blocks": lambda: es.einsum("i,j", blocks, blocks),
    }
    torch.compiler.reset()
    torch._dynamo.utils.clear_compilation_metrics()
    ours = torch.compile(calls[kind], backend="eager")().to_dense()
    assert_close(ours, calls[kind]().to_dense())
    seen = {one.co_filename for one in torch._dynamo.utils.get_compilation_metrics()}
    assert inspect.__file__ not in seen


def test_a_repeated_operand_gets_one_gradient():
    plain = sparse_with((5, 5), 2).to_dense().requires_grad_()
    s = plain.detach().to_sparse_csr().requires_grad_()
    square = es.einsum("ij,jk", s, s)
    [(product, _)] = square.grad_fn.next_functions
    assert len({node for node, _ in product.next_functions}) == 1
    [got], [wanted] = map(
        torch.autograd.grad, (loss_of(square.to_dense()), loss_of(plain @ plain)), (s, plain)
    )
    assert_close(got.to_dense(), wanted * (plain != 0))


def test_a_sparse_result_takes_a_gradient_of_another_pattern_and_has_higher_orders():
    s, a = sparse_with((4, 5), 2), random((4, 3)).requires_grad_()
    b, seed = random((5, 3), seed=5), random((4, 5), seed=6).relu()

    def slopes(result, given):
        [first] = torch.autograd.grad(result, a, given, create_graph=True)
        return first, torch.autograd.grad(loss_of(first), a)

    wanted = slopes(s.to_dense() * (a.sin() @ b.T), seed)
    assert_close(slopes(es.einsum("ij,ik,jk->ij", s, a.sin(), b), seed.to_sparse()), wanted)


def test_mixed_types_and_no_entries():
    s, x = sparse_with((4, 5), 2, torch.float32), random((5, 2), torch.complex128)
    check(es.matmul, lambda s, x: s.to(x.dtype) @ x, s, x)
    check(es.matmul, torch.matmul, torch.zeros(4, 5, dtype=x.dtype).to_sparse(), x)


def test_a_huge_matrix_is_never_made_dense():
    size = 10**6
    rows = torch.arange(size + 1).clamp(max=2)
    values = torch.tensor([2.0, 3.0])
    s = torch.sparse_csr_tensor(rows, [5, size - 1], values, (size, size), check_invariants=True)
    x = torch.ones(size, 1, requires_grad=True)
    scores = es.sparse.sampled_addmm(s.requires_grad_(), x, x.T)
    of_s, of_x = torch.autograd.grad(es.matmul(scores, x.detach()).sum(), (s, x))
    assert of_s.values().tolist() == [1, 1]
    assert of_x.nonzero()[:, 0].tolist() == [0, 1, 5, size - 1]


def test_a_write_to_the_sparse_operand_is_noticed_or_harmless():
    x, s = torch.ones(2, requires_grad=True), torch.eye(2).to_sparse_csr()
    matrix = scipy.sparse.csr_array(np.eye(2, dtype=np.float32))
    first, second = es.matmul(s, x).sum(), es.matmul(matrix, x).sum()
    s.values().mul_(2)
    matrix.data *= 2
    assert torch.autograd.grad(second, x)[0].tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        first.backward()


def test_errors_stay():
    s, x = sparse_with((4, 5), 2), random((3, 2)).requires_grad_()
    with pytest.raises(ValueError, match=r"matmul: .*\b5\b.*\b3\b"):
        es.matmul(s, x)
    with pytest.raises(ValueError, match=r"addmm: .*\b5\b.*\b3\b"):
        es.sparse.addmm(x[0], s, x)
    with pytest.raises(ValueError, match="'memory_limit' is not for a sparse operand"):
        es.einsum("ij,kl->l", s, x, memory_limit=100)
    with pytest.raises(ValueError, match="requires a gradient"):
        es.einsum("ij,kl->l", s, x, out=torch.empty(2, dtype=x.dtype))
