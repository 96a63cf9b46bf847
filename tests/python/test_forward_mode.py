"""PyTorch's transforms, alone and nested, beside the same transforms of its own operators."""

import pytest
import torch
from torch.autograd import forward_ad, functional
from torch.func import grad, hessian, jacfwd, jacrev, jvp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import einsmith as es

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")

GENERATOR = torch.Generator().manual_seed(0)
X, W, T = (torch.randn(3, 3, dtype=torch.float64, generator=GENERATOR) for _ in range(3))
TEXT = """h[i,k] = tanh(sum[j](x[i,j] * w[j,k])); p[i] = prod[k](h[i,k] + x[i,k])
          y[i] = gain * p[i] + var[j](x[i,j]) * norm[k](h[i,k])"""


def layer(x):
    h = (x @ W).tanh()
    return 0.5 * (h + x).prod(1) + x.var(1, correction=0) * h.square().sum(1).sqrt()


PAIRS = {
    "compute": (lambda x: es.compute(TEXT, x=x, w=W, gain=0.5), layer),
    "einsum": (lambda x: es.einsum("ij,jk,kl,ll->i", x, W, x, x), lambda x: x @ W @ x @ x.diag()),
    "sliced": (
        lambda x: es.einsum(x, [5, 9], x, [9, 7], x, [7, 5], [5], slices=[9], optimize=False),
        lambda x: (x @ x @ x).diag(),
    ),
    "matmul": (lambda x: es.matmul(x, x.sin())[0], lambda x: (x @ x.sin())[0]),
}


def total(f):
    return lambda x: f(x).sin().sum()


def along(f):
    return lambda x: jvp(f, (x,), (T,))[1]


TRANSFORMS = {
    "jvp": along,
    "jvp of jvp": lambda f: along(along(f)),
    "jacfwd": jacfwd,
    "hessian": lambda f: hessian(total(f)),
    "reverse over forward": lambda f: jacrev(jacfwd(f)),
    "third": lambda f: jacfwd(jacfwd(grad(total(f)))),
    "vmap of jvp": lambda f: lambda x: vmap(along(f), 2)(torch.stack([x, -x], 2)),
    "jvp of vmap": lambda f: along(lambda x: vmap(f)(torch.stack([x, x * x]))),
    "vectorized": lambda f: lambda x: functional.jacobian(f, x, vectorize=True),
    "vectorized forward": lambda f: (
        lambda x: functional.jacobian(f, x, vectorize=True, strategy="forward-mode")
    ),
    "vectorized hessian": lambda f: lambda x: functional.hessian(total(f), x, vectorize=True),
}


@pytest.mark.parametrize("transform", TRANSFORMS)
@pytest.mark.parametrize("call", PAIRS)
def test_transforms_agree_with_pytorchs(call, transform):
    assert_close(*(TRANSFORMS[transform](f)(X) for f in PAIRS[call]))


@pytest.mark.parametrize("text", ["ij,jk->ik", "y[i,k] = sum[j](a[i,j] * b[j,k])"])
def test_a_plan_has_both_modes_and_is_mapped(text):
    plan = es.plan(text, {"a": X, "b": X}) if "=" in text else es.plan(text, X, X)
    assert_close(hessian(total(lambda x: plan(x, x)))(X), hessian(total(lambda x: x @ x))(X))
    assert_close(*(vmap(grad(total(f)))(X[None]) for f in (lambda x: plan(x, x), lambda x: x @ x)))


def test_a_gradient_with_kept_products_is_the_same_and_can_be_differentiated():
    x, u, w = (torch.randn(90, 90, dtype=torch.float64, generator=GENERATOR) / 9 for _ in range(3))
    u.requires_grad_()
    text = "h[b,k] = tanh(sum[i](x[b,i] * u[i,k])); y[b,o] = sum[k](h[b,k] * w[k,o])"

    def slopes(y):
        [plain] = torch.autograd.grad(y.sin().sum(), u, retain_graph=True)
        [first] = torch.autograd.grad(y.sin().sum(), u, create_graph=True)
        return plain, first, torch.autograd.grad(first.square().sum(), u)

    assert_close(slopes(es.compute(text, x=x, u=u, w=w)), slopes((x @ u).tanh() @ w))


def two_results(x):
    a, b = es.compute("a[] = sum[i,j](x[i,j] ** 2); b[i] = sum[j](x[i,j] ** 3); return a, b", x=x)
    return a + es.einsum("i,i->i", b, b)


def their_two_results(x):
    return (x**2).sum() + (x**3).sum(1) ** 2


class Module(torch.nn.Module):
    def forward(self, x):
        return two_results(x)


@pytest.mark.parametrize("transform", ["jvp", "hessian", "vmap of jvp", "vectorized"])
def test_several_results_also_in_a_traced_graph(transform):
    wanted = TRANSFORMS[transform](their_two_results)(X)
    exported = torch.export.export(Module(), (X,)).module()
    for f in two_results, exported, make_fx(two_results)(X):
        assert_close(TRANSFORMS[transform](f)(X), wanted)


PLAN = es.plan("ij,jk", X, W, constants=[1])
PROGRAM = "y[i,k] = sum[j](x[i,j] * w[j,k])"
PROGRAM_PLAN = es.plan(PROGRAM, x=X, w=W)


@pytest.mark.parametrize(
    "times_w",
    [
        lambda x: es.einsum("ij,jk", x, W),
        lambda x: es.compute(PROGRAM, x=x, w=W),
        lambda x: es.matmul(x, W),
        lambda x: es.tensordot(x, W, 1),
        lambda x: es.matmul(x, W.to_sparse()),
        lambda x: es.transpose(es.einsum("ij->ji", x)) @ W,
        lambda x: PLAN(x),
        lambda x: PROGRAM_PLAN(x=x, w=W),
    ],
)
def test_a_call_in_a_users_vectorized_backward_pass(times_w):
    class Linear(torch.autograd.Function):
        forward = staticmethod(lambda _, x: x @ W.T)
        backward = staticmethod(lambda _, seed: times_w(seed))

    wanted = functional.jacobian(lambda x: x @ W.T, X)
    assert_close(functional.jacobian(Linear.apply, X, vectorize=True), wanted)


@pytest.mark.filterwarnings("ignore:Attempted to insert a get_attr", "ignore:Dynamo d")
def test_forward_mode_under_tracers():
    wanted = along(their_two_results)(X)
    assert_close(torch.compile(along(two_results), backend="aot_eager", fullgraph=True)(X), wanted)
    assert_close(torch.func.linearize(two_results, X)[1](T), wanted)
    with forward_ad.dual_level():
        dual = torch.compile(two_results, backend="aot_eager")(forward_ad.make_dual(X, T))
        assert_close(forward_ad.unpack_dual(dual).tangent, wanted)


@pytest.mark.parametrize("mode", [jacrev, jacfwd])
@pytest.mark.parametrize(
    ("name", "x", "wanted"),
    [
        ("norm", [1.5e308, -1.5e308], [0.5**0.5, -(0.5**0.5)]),
        ("norm", [3 * 5e-324, 3 * 5e-324], [0.5**0.5, 0.5**0.5]),
        ("var", [1.6e308, -1.6e308, -1.6e308, -1.6e308], [1.2e308, -4e307, -4e307, -4e307]),
        ("prod", [1e300, 1e300, 1e-300], [1, 1, torch.inf]),
        ("prod", [0, torch.inf, 2], [torch.inf, 0, torch.nan]),
    ],
)
def test_a_derivative_is_in_range_where_its_reduction_is_not(mode, name, x, wanted):
    x, wanted = (torch.tensor(one, dtype=torch.float64) for one in (x, wanted))
    got = mode(lambda x: es.compute(f"y[] = {name}[i](x[i])", x=x))(x)
    assert_close(got, wanted, equal_nan=True)


def test_second_derivatives_at_the_ends_of_the_range():
    x = torch.tensor([1e300, 2e300, 1e-300], dtype=torch.float64)
    got = hessian(lambda x: es.compute("y[] = prod[i](x[i])", x=x))(x)
    wanted = [[0, 1e-300, 2e300], [1e-300, 0, 1e300], [2e300, 1e300, 0]]
    assert_close(got / x.new_tensor(wanted).clamp(min=1e-300), 1 - torch.eye(3).double())
    assert not hessian(lambda x: es.compute("y[] = norm[i](x[i])", x=x))(0 * x).any()


def test_an_unused_name_in_a_dict_takes_no_part():
    shared = {"x": X.clone().requires_grad_(), "other": W.clone().requires_grad_(), "note": "text"}
    es.compute("y[] = sum[i,j](x[i,j])", shared).backward()
    assert (shared["x"].grad == 1).all()
    assert shared["other"].grad is None
