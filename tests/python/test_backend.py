"""Whole models under `torch.compile(backend="einsmith")`, beside eager PyTorch."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

from einsmith._backend import graphs
from einsmith.torch_compile import Report

# PyTorch's compiler uses parts of PyTorch that it has deprecated.
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")


@pytest.fixture(autouse=True)
def fresh():
    torch.manual_seed(0)
    torch.compiler.reset()


def compiled(function, **options):
    return torch.compile(function, backend="einsmith", **{"fullgraph": True} | options)


class Decoder(nn.Module):
    """It has rotary positions, and two heads of queries for each of keys."""

    def __init__(self, width=32, words=50):
        super().__init__()
        self.words, self.norm, self.last = (
            nn.Embedding(words, width),
            nn.LayerNorm(width),
            nn.RMSNorm(width),
        )
        self.qkv, self.mix = nn.Linear(width, 2 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, 96), nn.Linear(48, width)

    def forward(self, ids):
        x = self.words(ids)
        heads = self.qkv(self.norm(x)).unflatten(-1, (8, -1)).transpose(1, 2)
        q, k, v = heads.split([4, 2, 2], 1)
        angles = torch.arange(ids.shape[1])[:, None] * 0.5 ** torch.arange(8)
        q, k = (
            t * angles.cos() + torch.cat([-t[..., 4:], t[..., :4]], -1) * angles.sin()
            for t in (q, k)
        )
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=True)
        x = x + self.mix(mixed.transpose(1, 2).flatten(2))
        gate, value = self.up(x).chunk(2, -1)
        return self.last(x + self.down(F.silu(gate) * value)) @ self.words.weight.T


def convolutional():
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 5, 2, 2), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(3, 2, 1)),
        *(nn.Conv2d(8, 8, 3, padding=1, groups=8), nn.GroupNorm(2, 8), nn.Hardswish()),
        *(nn.Conv2d(8, 12, 1), nn.AvgPool2d(2), nn.Flatten(), nn.Linear(12 * 4 * 4, 10)),
    )


MODELS = {
    "decoder": (Decoder, lambda: torch.randint(50, (3, 11))),
    "convolutional": (convolutional, lambda: torch.randn(2, 3, 32, 32)),
}


@pytest.mark.parametrize("name", MODELS)
def test_a_model_is_one_program(name):
    model, x = MODELS[name][0]().eval(), MODELS[name][1]()
    with torch.no_grad(), Report() as report:
        assert_close(compiled(model)(x), model(x), rtol=1e-4, atol=1e-4)
    assert (report.programs.calls, dict(report.in_pytorch)) == (1, {})


@pytest.mark.parametrize("name", MODELS)
def test_fifty_steps_of_training_give_eagers_losses(name):
    build, draw = MODELS[name]
    model = build().double()

    def losses(own, run):
        torch.manual_seed(1)
        optimiser = torch.optim.SGD(own.parameters(), 0.01, momentum=0.9)
        for _ in range(50):
            x = draw()
            scores = run(x.double() if x.is_floating_point() else x).flatten(0, -2)
            loss = F.cross_entropy(scores, torch.arange(len(scores)) % 10)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            yield loss.item()

    twin = copy.deepcopy(model)
    got, wanted = list(losses(twin, compiled(twin))), list(losses(model, model))
    assert wanted[-1] < wanted[0]
    assert_close(got, wanted, rtol=1e-5, atol=0)  # the angles are float32
    assert_close(twin.state_dict(), model.state_dict(), rtol=1e-4, atol=1e-5)


def test_an_operator_that_is_not_translated_runs_in_place_and_is_reported():
    def function(x):
        return (x * 2).T.sort().values.exp() + x.T.cummax(0).values

    x = torch.randn(5, 7)
    with Report() as report:
        assert_close(compiled(function)(x), function(x))
    assert set(report.in_pytorch) == {"aten.sort.default", "aten.cummax.default"}
    assert report.programs.calls == 2
    shares = [float(line.split()[-1].rstrip("%")) for line in str(report).splitlines()[1:]]
    assert sum(shares) == pytest.approx(100, abs=0.3)


def test_inputs_change_in_place_and_views_stay_views():
    def function(x, y):
        x[1:].mul_(y)
        x[0] = torch.tensor([1.0, 2.0, 3.0, 4.0])
        z = x[...] + 1
        return x.T, z, z[2:], x.clone()

    x, y = torch.randn(5, 4), torch.randn(4)
    own = x.clone()
    got, wanted = compiled(function)(own, y), function(x, y)
    for results in got, wanted:
        results[0].add_(1)
        results[1].mul_(3)
    assert_close((own, *got), (x, *wanted), check_stride=True)


def test_results_have_eagers_strides_and_can_be_changed_under_autograd():
    layer = nn.Conv2d(4, 6, 3).to(memory_format=torch.channels_last)
    x = torch.randn(2, 4, 9, 9).contiguous(memory_format=torch.channels_last).requires_grad_()
    got, wanted = compiled(layer)(x).mul_(2), layer(x).mul_(2)
    assert_close(got, wanted, check_stride=True)
    assert_close(*(torch.autograd.grad(y.sum(), x) for y in (got, wanted)))


def test_shapes_may_be_dynamic():
    model = Decoder()
    run = compiled(model, dynamic=True)
    for shape in (2, 5), (3, 9), (2, 5), (7, 2):
        ids = torch.randint(50, shape)
        with Report() as report:
            got, wanted = run(ids), model(ids)
            gradients = [
                torch.autograd.grad(y.sin().sum(), model.qkv.weight) for y in (got, wanted)
            ]
        assert_close((got, gradients[0]), (wanted, gradients[1]), rtol=1e-3, atol=1e-3)
        assert (report.programs.calls, dict(report.in_pytorch)) == (2, {})


def test_a_growing_cache_leaves_the_rest_planned_once(monkeypatch):
    def step(x, w, cache):
        q = F.gelu(x @ w).tanh() @ w + x
        cache = torch.cat([cache, q])
        return (torch.softmax(q @ cache.T, -1) @ cache @ w).sin() * 2 + q, cache

    planned, rewrite = [], graphs.rewrite
    monkeypatch.setattr(graphs, "rewrite", lambda *given: planned.append(0) or rewrite(*given))
    run, x, w, cache = compiled(step), torch.randn(1, 8), torch.randn(8, 8) / 4, torch.randn(2, 8)
    for _ in range(5):
        torch._dynamo.mark_dynamic(cache, 0)
        with Report() as report:
            got = run(x, w, cache)
        assert_close(got, step(x, w, cache))
        assert report.programs.calls == 2
        x, cache = got
    assert len(planned) == 1


def test_a_size_that_depends_on_values_is_left_to_pytorch():
    def function(x):
        return (x * 2)[x > 0].exp().sum() + x.mean()

    x = torch.randn(20)
    assert_close(compiled(function)(x), function(x))


def test_random_operators_draw_what_eager_does():
    def function(x):
        return F.dropout(x * torch.randn_like(x), 0.3).exp() + torch.rand(5)

    x, run = torch.randn(6, 5), compiled(function)
    run(x)
    draws = []
    for own in run, function:
        torch.manual_seed(3)
        draws.append([own(x), own(x)])
    assert_close(*draws)


def test_a_weight_is_never_stale():
    layer, x = nn.Linear(64, 64).eval(), torch.randn(4, 64)
    run = compiled(layer)
    with torch.no_grad():
        run(x)
        layer.weight.detach().numpy()[...] *= 2  # no version counts this
        assert_close(run(x), layer(x))


def test_autocast_is_followed():
    model, x = nn.Sequential(nn.Linear(32, 32), nn.GELU(), nn.LayerNorm(32)), torch.randn(8, 32)
    with torch.autocast("cpu", torch.bfloat16):
        assert_close(compiled(model)(x), model(x), rtol=0.05, atol=0.05)


def test_views_that_no_strides_describe_are_read_rightly():
    def function(x):
        return (x.T.contiguous().view(3, 8)[:, 1:7].reshape(2, 9) * 2).flip(1).T.reshape(6, 3) + 1

    x = torch.randn(6, 4)
    assert_close(compiled(function)(x), function(x))


def test_a_subscript_is_checked_against_the_view_that_it_reads():
    run = compiled(lambda table, ids: F.embedding(ids, table[:5]) + 1)
    with pytest.raises(IndexError, match="the subscript 5 lies outside"):
        run(torch.randn(9, 4), torch.tensor([0, 5]))


def read_by_address(x):
    return x.as_strided((2, 2), (1, 2), 9) + 1


def read_past_the_end(x):
    return x[1:].as_strided((8, 2), (4, 1)) + 1


@pytest.mark.parametrize("use", [read_by_address, read_past_the_end])
def test_an_input_that_was_assigned_to_keeps_its_place_in_its_storage(use):
    def function(x):
        x[1:].mul_(2)
        x[:, 2].sub_(3)
        return use(x)

    whole = torch.randn(12, 4)
    own = whole.clone()
    assert_close((compiled(function)(own[2:7]), own), (function(whole[2:7]), whole))


def test_a_gradient_without_memory_is_taken():
    x = torch.randn(4, requires_grad=True)
    y = compiled(lambda x: x.sin() * 2)(x)
    assert_close(torch.autograd.grad(y.sgn().sum(), x, retain_graph=True)[0], torch.zeros(4))
    seeds = torch.randn(3, 4)
    assert_close(torch.autograd.grad(y, x, seeds, is_grads_batched=True)[0], seeds * 2 * x.cos())


def test_inductors_settings_are_ignored():
    x = torch.randn(4)
    assert_close(compiled(lambda x: x.sin(), mode="reduce-overhead")(x), x.sin())
    with pytest.warns(UserWarning, match=r"ignores \['max_autotune'\]"):
        assert_close(compiled(lambda x: x.cos(), options={"max_autotune": True})(x), x.cos())


@pytest.mark.filterwarnings("ignore::UserWarning")  # Dynamo's, on reading a non-leaf's `grad`
def test_compiled_autograd_runs_on_it():
    x = torch.randn(4, requires_grad=True)
    loss = x.sin().exp().sum()
    with torch._dynamo.config.patch(compiled_autograd=True), Report() as report:
        compiled(lambda: loss.backward(), fullgraph=False)()
    assert_close(x.grad, x.sin().exp() * x.cos())
    assert report.programs.calls


def test_factors_take_the_type_of_an_integer_result():
    def function(a, b):
        return (
            torch.addmm(a, a, b, alpha=2.5, beta=-1.5),
            torch.addcmul(a, a, b, value=2.5),
            torch.add(a > 0, b > 0, alpha=-1),
        )

    a, b = torch.randint(-99, 99, (2, 5, 5))
    with Report() as report:
        assert_close(compiled(function)(a, b), function(a, b))
    assert not report.in_pytorch
