import numpy as np
import pytest
import scipy.sparse
import torch
from torch.autograd import forward_ad

import einsmith as es
from support import DTYPES, run_python, whole_numbers


def tensor(shape, dtype="float64", seed=0):
    return torch.from_numpy(whole_numbers(shape, dtype, seed))


def assert_same(got, wanted):
    assert type(got) is torch.Tensor
    torch.testing.assert_close(got, wanted, rtol=0, atol=0)


@pytest.mark.parametrize("dtype", DTYPES)
def test_torch_in_torch_out(dtype):
    a, b = tensor((14, 9), dtype)[1::2], tensor((11, 9), dtype).T
    assert_same(es.einsum("ij,jk", a, b), torch.from_numpy(a.numpy() @ b.numpy()))


def test_every_function_returns_tensors():
    a, b = tensor((3, 4)), tensor((4, 5))
    assert_same(es.matmul(a, b), a @ b)
    assert_same(es.tensordot(a, b, 1), a @ b)
    assert_same(es.transpose(a), a.T)
    assert_same(es.plan("ij,jk", a.shape, b.shape, dtype=a.dtype)(a, b), a @ b)
    assert_same(es.einsum("ij,jk", a.numpy(), b), a @ b)
    assert_same(es.einsum("ij,ij", a, a), (a * a).sum())


@pytest.mark.parametrize("kind", [list, tuple])
def test_the_operands_may_come_in_one_list(kind):
    a, b = tensor((3, 4)), tensor((4, 5))
    assert_same(es.einsum("ij,jk", kind([a, b])), a @ b)
    assert_same(es.einsum("ij->i", kind([a]), dtype="complex128"), a.sum(1) + 0j)
    assert es.einsum("ij,jk", kind([a.requires_grad_(), b])).requires_grad
    assert es.einsum("ij->", kind([np.ones(2), np.ones(2)])) == 4  # one operand, as in NumPy


def test_empty_expanded_and_scalar_tensors():
    assert_same(es.einsum("ij,jk", torch.ones(3, 0), torch.ones(0, 4)), torch.zeros(3, 4))
    assert_same(es.einsum("ij,j", torch.ones(0, 3), torch.ones(3)), torch.zeros(0))
    assert_same(es.einsum("ij->ji", torch.ones(0, 3)), torch.zeros(3, 0))
    assert_same(
        es.einsum("ij,->i", torch.ones(1).expand(2, 5), torch.tensor(2.0)), torch.full((2,), 10.0)
    )


def lazy_negative(x):
    negative = torch._neg_view(-x)
    assert negative.is_neg()
    return negative


def lazy_conjugate(x):
    conjugate = x.conj().resolve_conj().conj()
    assert conjugate.is_conj()
    return conjugate


@pytest.mark.parametrize("lazy", [lazy_conjugate, lazy_negative])
@pytest.mark.parametrize("dtype", ["complex64", "complex128"])
@pytest.mark.parametrize(
    "subscripts", ["ij,jk->ik", "ij,ij->i", "ij,ji->ij", "ij->i", "ij->ji", "ii->i"]
)
def test_lazy_flags_are_honoured(subscripts, dtype, lazy):
    operands = [tensor((41, 41), dtype, seed) for seed in range(subscripts.count(",") + 1)]
    wanted = torch.einsum(subscripts, *operands)
    assert_same(es.einsum(subscripts, lazy(operands[0]), *operands[1:]), wanted)
    assert_same(es.einsum(subscripts, *map(lazy, operands), order="C"), wanted)
    out = lazy(torch.ones_like(wanted))
    assert es.einsum(subscripts, *operands, out=out) is out
    assert_same(out, wanted)


def test_imaginary_part_of_a_conjugate():
    z = tensor((5, 5), "complex128")
    assert_same(es.einsum("ij,jk", z.conj().imag, z.real), -z.imag @ z.real)


def test_views_share_memory():
    x = torch.zeros(4, 4)
    es.einsum("ii->i", x[1:, 1:]).fill_(1)
    assert_same(x, torch.diag(torch.tensor([0.0, 1, 1, 1])))


def test_autograd_notices_a_write_to_out():
    weight, saved = torch.ones(3, requires_grad=True), torch.ones(3)
    loss = (weight * saved).sum()
    es.einsum("ij->i", torch.ones(3, 2), out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_a_gradient_that_cannot_be_given_is_refused():
    weight = torch.nn.Parameter(torch.ones(3))
    with pytest.raises(ValueError, match="einsum: operand 1 requires a gradient"):
        es.einsum("i,i", torch.ones(3), weight, out=torch.empty(()))
    with pytest.raises(ValueError, match="einsum: out requires a gradient"):
        es.einsum("i->i", torch.zeros(3), out=weight)
    with torch.no_grad():
        assert es.einsum("i,i", weight, weight) == 3
    with torch.inference_mode():
        assert es.einsum("i,i", weight, weight, out=torch.empty(())) == 3


def submitted(*arguments):
    with es.Queue() as queue:
        raise queue.submit(*arguments).exception().__cause__


@pytest.mark.parametrize(
    "call",
    [
        lambda w: es.matmul(w, w, torch.empty(())),
        lambda w: es.matmul(torch.eye(3), torch.ones(3), w),
        lambda w: es.sparse.softmax(torch.eye(3).to_sparse().requires_grad_(), 1),
        lambda w: es.sparse.sparse_coo_tensor([[0, 1, 2]], w),
        lambda w: es.einsum("ij,j", scipy.sparse.eye_array(3), w, out=torch.empty(3).double()),
        lambda w: es.einsum("i,i", w, w, strip_exponent=True),
        lambda w: es.plan("i->", w)(w, out=torch.empty(())),
        lambda w: es.plan("i->", w).run_slice(0, w),
        lambda w: es.plan("i->", w, strip_exponent=True)(w),
        lambda w: es.plan("y[i] = x[i]", x=w)(x=w, y=torch.empty(3)),
        lambda w: submitted(es.plan("i->", w), w),
        lambda w: es.Tensor(w),
        lambda w: es.permute((w, "i"), (torch.empty(3), "i")),
        lambda w: es.permute((torch.ones(3), "i"), (torch.empty(3), "i"), alpha=w[0]),
        lambda w: es.ops.sub(torch.ones(3), 1, alpha=w[0]),
        lambda w: es.ops.norm(torch.ones(3), p=w[0]),
    ],
)
def test_no_gradient_is_lost_in_silence(call):
    with pytest.raises(ValueError, match="requires a gradient"):
        call(torch.ones(3, requires_grad=True))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # PyTorch's own use of it
def test_forward_gradient_is_not_dropped_in_silence():
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(torch.ones(3), torch.ones(3))
        with pytest.raises(ValueError, match="input has a forward gradient"):
            es.ops.unique(dual)
        assert forward_ad.unpack_dual(es.einsum("i->", dual)).tangent == 3
        assert es.einsum("i->", dual.detach()) == 3


def test_tensor_without_memory_is_refused():
    with pytest.raises(ValueError, match="has no memory"):
        torch.vmap(lambda row: es.ops.heaviside(row, row))(torch.ones(2, 3))


def test_a_view_of_a_tensor_without_memory_is_not_read():
    zeros, freed = torch._efficientzerotensor(9)[4:], torch.ones(9)[4:]
    freed.untyped_storage().resize_(0)
    assert es.einsum("i,i", zeros, torch.ones(5)) == 0
    for call in lambda: es.ops.var(zeros), lambda: es.einsum("i->", freed):
        with pytest.raises(ValueError, match="has no memory"):
            call()


@pytest.mark.parametrize(
    ("operand", "error", "message"),
    [
        (torch.ones(3, dtype=torch.float8_e5m2fnuz), TypeError, "float8"),
        (torch.empty(3, dtype=torch.uint4), TypeError, "uint4"),
        (torch.ones(3).to_mkldnn(), TypeError, "mkldnn"),
    ],
)
def test_unsupported_tensors_are_refused(operand, error, message):
    with pytest.raises(error, match=f"operand 0 .*{message}"):
        es.einsum("i->", operand)


def test_numpy_out_for_tensors():
    out = np.empty(())
    assert es.einsum("i->", torch.ones(3), out=out) is out
    assert out == 3


def test_torch_is_not_imported_without_a_tensor():
    source = """
        import sys
        es.einsum("i,i", [1, 2], np.ones(2), dtype="float64")
        print("torch" in sys.modules)
    """
    assert run_python(source) == "False\n"


@pytest.mark.parametrize("product", [es.matmul, lambda a, b: es.einsum("ij,jk", a, b)])
def test_beside_an_einsmith_tensor_only_a_gradient_makes_the_result_pytorchs(product):
    a, b = torch.randn(2, 3, 3, generator=torch.Generator().manual_seed(0))
    plain = product(es.Tensor(a), b)
    assert isinstance(plain, es.Tensor)
    torch.testing.assert_close(torch.from_dlpack(plain), a @ b)
    torch.testing.assert_close(product(es.Tensor(a), b.requires_grad_()), a @ b)
