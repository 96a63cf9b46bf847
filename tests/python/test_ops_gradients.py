"""The derivatives of `es.ops`, beside those of PyTorch's operators."""

import math

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import einsmith as es

pytestmark = pytest.mark.filterwarnings("ignore:.*torch.jit.script")  # PyTorch's own use of it

MASK = torch.tensor([True, False, True, False])
POWERS = [2, 1, 0, 3, 1.5, 0.5, -1, -2.5, math.inf, -math.inf]


def same(name, *arguments, **options):
    return (
        lambda *xs: getattr(es.ops, name)(*xs, *arguments, **options),
        lambda *xs: getattr(torch, name)(*xs, *arguments, **options),
    )


def weight_norm(dim):
    return (
        lambda v, g: es.ops.weight_norm(v, g, dim),
        lambda v, g: v * g / torch.norm_except_dim(v, 2, dim),
    )


def weight_norm_backward(w, v, g, n):
    along = (w * v).sum(1, keepdim=True) / n
    return g / n * (w - along / n * v), along


M, T = (3, 4), (2, 3, 4)
# The two functions, and their arguments' shapes. These take complex numbers too.
CASES = {
    "sub": (*same("sub", alpha=-1.5), M, (4,)),
    "sub of a number": (lambda x: es.ops.sub(2, x), lambda x: 2 - x, M),
    "rsub": (*same("rsub", alpha=3), (3, 1), (4,)),
    "clone": (*same("clone"), M),
    "where": (lambda *xs: es.ops.where(MASK, *xs), lambda *xs: torch.where(MASK, *xs), M, ()),
    "where with a number": (
        lambda x: es.ops.where(MASK, 1, x),
        lambda x: torch.where(MASK, 1, x),
        M,
    ),
    "s_where": (lambda *xs: es.ops.s_where(MASK, *xs), lambda *xs: torch.where(MASK, *xs), 4, 4),
    "addmm": (*same("addmm", beta=0.5, alpha=2), (2,), M, (4, 2)),
    "addmm without input": (*same("addmm", beta=0), (3, 2), M, (4, 2)),
    "vander": (lambda x: es.ops.vander(x, 4), lambda x: torch.linalg.vander(x, N=4).flip(1), 3),
    "rising vander": (lambda x: es.ops.vander(x, increasing=True), torch.linalg.vander, 3),
    "var": (*same("var"), M),
    "biased var": (*same("var", False), M),
    "var over axes": (*same("var", (0, -1), correction=2.5, keepdim=True), T),
    "var_mean": (*same("var_mean", 1, False), T),
    **{f"norm {p}": (*same("norm", p, (0, 2)), T) for p in POWERS},
    "norm of no axes": (*same("norm", 3), ()),
    "norm nuc": (*same("norm", "nuc"), M),
    "frobenius_norm": (lambda x: es.ops.frobenius_norm(x, 1), lambda x: x.norm(dim=1), M),
    "nuclear_norm": (
        lambda x: es.ops.nuclear_norm(x, (2, 0), True),
        lambda x: torch.linalg.matrix_norm(x, "nuc", (2, 0), True),
        T,
    ),
    "norm_except_dim": (*same("norm_except_dim", 3, 1), T),
    "norm_except_dim of a vector": (lambda x: es.ops.norm_except_dim(x), torch.abs, 3),
    "weight_norm": (*weight_norm(0), M, (3, 1)),
    "weight_norm in the middle": (*weight_norm(1), T, (3, 1)),
    "weight_norm of all": (weight_norm(-1)[0], lambda v, g: v * g / v.norm(), M, ()),
    "unsqueeze": (*same("unsqueeze", -1), M),
    "unbind": (*same("unbind", 1), M),
    "unsafe_view": (lambda x: es.ops.unsafe_view(x, (2, -1)), lambda x: x.view(2, -1), M),
    "positive": (*same("positive"), M),
    "zero_": (lambda x: es.ops.zero_(x * 2) + x, lambda x: (x * 2).zero_() + x, M),
    "zeros_like": (lambda x: es.ops.zeros_like(x) + x, lambda x: x + 0, M),
}
REAL_CASES = {
    "frexp": (lambda x: es.ops.frexp(x)[0], lambda x: torch.frexp(x)[0], M),
    "weight_norm_interface": (
        lambda v, g: es.ops.weight_norm_interface(v, g, 1),
        lambda v, g: (v * g / v.norm(dim=0), v.norm(dim=0)),
        M,
        4,
    ),
    "weight_norm_differentiable_backward": (
        lambda *xs: es.ops.weight_norm_differentiable_backward(*xs, 0),
        weight_norm_backward,
        *(M, M, (3, 1), (3, 1)),
    ),
}


def randoms(shapes, dtype, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return [torch.randn(shape, dtype=dtype, generator=generator) for shape in shapes]


def results_of(function, *inputs):
    results = function(*inputs)
    return results if isinstance(results, tuple) else (results,)


def pulled(results, leaves):
    """For random seeds. An input that has no part in the results gets zeros."""
    live = [(y, *randoms([y.shape], y.dtype, n + 1)) for n, y in enumerate(results)]
    loss = sum((y * seed).real.sum() for y, seed in live) + sum(0 * x.real.sum() for x in leaves)
    return torch.autograd.grad(loss, leaves, create_graph=True)


def derivatives(function, inputs, order=2):
    leaves = [x.clone().requires_grad_() for x in inputs]
    found = [results_of(function, *leaves)]
    for _ in range(order):
        found.append(pulled(found[-1], leaves))
    return found


@pytest.mark.parametrize(
    ("name", "dtype"),
    [(name, torch.float64) for name in CASES | REAL_CASES]
    + [(name, torch.complex128) for name in CASES],
)
def test_both_modes_and_two_orders(name, dtype):
    ours, theirs, *shapes = (CASES | REAL_CASES)[name]
    inputs, tangents = tuple(randoms(shapes, dtype)), tuple(randoms(shapes, dtype, 9))
    assert_close(derivatives(ours, inputs), derivatives(theirs, inputs))
    assert_close(*(torch.func.jvp(f, inputs, tangents) for f in (ours, theirs)))


@pytest.mark.filterwarnings("ignore:There is a performance drop")  # in PyTorch's own operator
@pytest.mark.parametrize("name", CASES | REAL_CASES)
def test_mapped_calls_and_their_gradients(name):
    ours, theirs, *shapes = (CASES | REAL_CASES)[name]
    first, *others = randoms(shapes, torch.float64)
    inputs, axes = [torch.stack([first, first.cos()], -1), *others], (-1, *[None] * len(others))
    assert_close(*(derivatives(torch.vmap(f, axes), inputs, 1) for f in (ours, theirs)))


@pytest.mark.parametrize("name", ["var", "addmm", "norm nuc", "weight_norm"])
def test_vectorized_jacobians(name):
    ours, theirs, *shapes = CASES[name]
    inputs, jacobian = tuple(randoms(shapes, torch.float64)), torch.autograd.functional.jacobian
    assert_close(jacobian(ours, inputs, vectorize=True), jacobian(theirs, inputs))


@pytest.mark.parametrize("name", ["var", "norm 3", "addmm", "weight_norm"])
def test_transforms(name):
    ours, theirs, *shapes = CASES[name]
    x, *rest = randoms(shapes, torch.float64)
    for transform in (
        torch.func.hessian,
        lambda f: torch.func.jacfwd(torch.func.jacfwd(f)),
        lambda f: lambda x: torch.vmap(torch.func.grad(f))(torch.stack([x, x + 1])),
    ):
        assert_close(
            *(transform(lambda x, f=f: f(x, *rest).sin().sum())(x) for f in (ours, theirs))
        )


EDGES = torch.tensor(
    [[0, 0, 0, 0], [2, -2, 1, 2], [0, 3, -1, 0], [1, 1, -1, 5], [1, math.nan, 2, 0]]
).double()


@pytest.mark.filterwarnings("ignore:.*degrees of freedom")
@pytest.mark.parametrize(
    "pair",
    [same("norm", p, 1) for p in POWERS]
    + [same("var", 1), same("var", 1, correction=4), same("var_mean", 1, correction=9)]
    + [same("var", correction=20)],
)
def test_zeros_ties_and_nans(pair):
    assert_close(*(derivatives(f, [EDGES], 1) for f in pair), equal_nan=True)


@pytest.mark.parametrize("name", ["var", "norm 2", "nuclear_norm", "sub", "weight_norm"])
def test_halves(name):
    ours, theirs, *shapes = CASES[name]
    leaves = [x.bfloat16().requires_grad_() for x in randoms(shapes, torch.float32)]
    exact = [x.detach().double().requires_grad_() for x in leaves]
    wanted = torch.autograd.grad(theirs(*exact).sum(), exact)
    got = torch.autograd.grad(ours(*leaves).sum(), leaves)
    assert_close(got, tuple(x.bfloat16() for x in wanted), rtol=0.02, atol=0.01)


def test_a_gradient_is_in_range_where_the_powers_are_not():
    x = torch.tensor([3e30, -4e30], requires_grad=True)
    small = (x.detach() / 1e30).requires_grad_()
    assert_close(
        *(torch.autograd.grad(f(y, 3), y) for f, y in [(es.ops.norm, x), (torch.norm, small)])
    )


def test_other_operands_and_types():
    [x] = randoms([M], torch.float32)
    other = np.arange(4.0)
    got = derivatives(lambda x: es.ops.sub(other, x, np.float32(2)), [x], 1)
    assert_close(got, derivatives(lambda x: torch.from_numpy(other) - 2 * x, [x], 1))


def test_only_what_a_gradient_reads_is_saved():
    x = torch.ones(3, requires_grad=True)
    h = x * 2
    difference, variance = es.ops.sub(h, 1).relu_(), es.ops.var(h)
    h.add_(1)
    assert torch.autograd.grad(difference.sum(), x, retain_graph=True)[0].tolist() == [2, 2, 2]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        variance.backward()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: es.ops.heaviside(x, x), ValueError, "requires a gradient"),
        (lambda x: es.ops.unique(x), ValueError, "requires a gradient"),
        (lambda x: es.ops.sub(x, 1, out=torch.empty(3)), ValueError, "requires a gradient"),
        (lambda x: es.ops.frexp(x.detach(), out=(x, x.int())), ValueError, "requires a gradient"),
        (lambda x: es.ops.sub(x, 1, x[0]), ValueError, "sub: alpha requires a gradient"),
        (lambda x: es.ops.var(x, 2), ValueError, "var: .*2"),
        (lambda x: es.ops.unsqueeze(x, 5), ValueError, "unsqueeze: .*5"),
        (lambda x: es.ops.sub(x, None), TypeError, "other is None"),
        (lambda x: es.ops.sub(x, np.ma.masked_less([1, 2, 3], 2)), TypeError, "has a mask"),
    ],
)
def test_refusals(call, error, message):
    with pytest.raises(error, match=message):
        call(torch.ones(3, requires_grad=True))


@pytest.mark.filterwarnings("ignore")  # Dynamo says that it cannot trace the call
def test_an_operator_runs_between_compiled_graphs():
    ours = torch.compile(lambda x: es.ops.var(x * 2, 1).sin(), backend="aot_eager")
    inputs = randoms([M], torch.float64)
    leaf = inputs[0].requires_grad_()
    assert_close(
        *(torch.autograd.grad(f(leaf).sum(), leaf) for f in (ours, lambda x: (x * 2).var(1).sin()))
    )
