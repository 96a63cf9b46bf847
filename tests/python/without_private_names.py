"""Runs einsmith as if PyTorch had none of its private names. It needs a new process."""

import importlib.util
import sys
import warnings
from pathlib import Path
from types import ModuleType

import pytest
import torch
import torch.autograd.profiler_legacy  # the newer one writes to stderr
from torch.autograd import forward_ad, functional
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing import assert_close

import einsmith as es


class PublicView:
    """A module without its private members."""

    def __init__(self, whole):
        self.whole = whole

    def __getattr__(self, name):
        if name.startswith("_") and not name.endswith("__"):
            raise AttributeError(name)
        member = getattr(self.whole, name)
        return PublicView(member) if isinstance(member, ModuleType) else member


def hide():
    """Before the first call on a tensor."""
    name = "einsmith._torch.private"
    assert name not in sys.modules
    file = Path(es.__file__).parent / "_torch" / "private.py"
    spec = importlib.util.spec_from_file_location(name, file)
    private = importlib.util.module_from_spec(spec)
    sys.modules["torch"] = PublicView(torch)
    try:
        spec.loader.exec_module(private)
    finally:
        sys.modules["torch"] = torch
    private.dlpack_functions = None  # as in an older PyTorch
    sys.modules[name] = private
    assert private.transforms is None
    assert private.count_dispatch_modes() == 1


def check():
    hide()
    warnings.simplefilter("ignore")  # PyTorch's compiler uses parts of it that are deprecated
    generator = torch.Generator().manual_seed(0)
    x, w, t = (torch.randn(3, 3, dtype=torch.float64, generator=generator) for _ in range(3))

    def ours(x):
        h = es.einsum("ij,jk->ik", x, w)
        return es.compute("y[i] = gain * sum[k](tanh(h[i,k]) * x[k,i])", h=h, x=x, gain=0.5)

    def theirs(x):
        return 0.5 * ((x @ w).tanh() * x.T).sum(1)

    def second_order(f):
        leaf = x.clone().requires_grad_()
        [slope] = torch.autograd.grad(f(leaf).abs().sum(), leaf, create_graph=True)
        return slope, torch.autograd.grad(slope.square().sum(), leaf)

    def dual(f):
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(f(forward_ad.make_dual(x, t))).tangent

    def along(f):
        return lambda x: torch.func.jvp(f, (x,), (t,))[1]

    def compiled(f):
        return torch.compile(f, backend="aot_eager", fullgraph=True, dynamic=True)

    for use in (
        lambda f: f(x),
        lambda f: f(torch._neg_view(x.T)),
        lambda f: f(torch._efficientzerotensor(4, 3, dtype=x.dtype)[1:]),
        second_order,
        dual,
        lambda f: along(along(f))(x),
        lambda f: torch.vmap(f)(torch.stack([x, t])),
        lambda f: torch.func.hessian(lambda x: f(x).sum())(x),
        lambda f: torch.func.grad(lambda y: (y * f(x)).sum())(x[0]),
        lambda f: make_fx(f)(x)(t),
        lambda f: torch.func.jacrev(make_fx(f)(x))(t),
        lambda f: compiled(f)(x),
        lambda f: torch.func.grad(lambda x: f(x).sum())(x),
        lambda f: torch.autograd.grad(compiled(f)(leaf := x.clone().requires_grad_()).sum(), leaf),
    ):
        assert_close(use(ours), use(theirs))

    plan = es.plan("ij,jk", x, w, constants=[1])
    assert_close(compiled(lambda x: plan(x))(x), x @ w)
    assert_close(second_order(es.ops.var), second_order(torch.var))
    assert_close(
        second_order(lambda x: es.matmul(w.to_sparse(), x) ** 2),
        second_order(lambda x: (w @ x) ** 2),
    )
    with torch.autocast("cpu"), torch.autograd.profiler_legacy.profile() as profile:
        assert es.matmul(x.float(), w.float()).dtype == torch.bfloat16
    assert "einsmith::matmul" in [event.name for event in profile.function_events]
    assert es.einsum("ij,jk", x, w).resize_(1000).shape == (1000,)
    assert es.plan("ij->", x.clone().requires_grad_()).shape == ()
    with pytest.raises(NotImplementedError, match="cannot serve vectorize=True"):
        functional.jacobian(ours, x, vectorize=True)
    assert_close(torch.vmap(es.ops.var)(x), x.var(1))
    with pytest.raises(ValueError, match="has no memory"):
        torch.vmap(es.ops.unique)(x)
    with pytest.raises(ValueError, match="has a forward gradient"):
        dual(es.ops.unique)
