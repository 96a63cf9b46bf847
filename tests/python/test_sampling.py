"""The samplers beside SciPy's distributions, and their gradients beside finite differences."""

import concurrent.futures

import mpmath
import numpy as np
import pytest
import torch
from scipy import special, stats

import einsmith as es
from beside_torch import FLOATS, agree
from support import assert_same

DRAWS = 200_000
# Of the some 150 tests of distributions, all with fixed seeds, none should be this unlikely.
UNLIKELY = 1e-5


def draw(sampler, *parameters, dtype="float64", count=DRAWS):
    arrays = [np.full((count, *np.shape(one)), one, dtype) for one in parameters]
    return sampler(*arrays, generator=es.random.Generator(12345))


def assert_uniform(quantiles):
    assert stats.kstest(quantiles, "uniform").pvalue > UNLIKELY
    # The Kolmogorov-Smirnov test sees little of the tails.
    edges = np.array([0, 1e-4, 1e-3, 1e-2, 0.5, 0.99, 0.999, 0.9999, 1])
    assert (
        stats.chisquare(np.histogram(quantiles, edges)[0], np.diff(edges) * len(quantiles)).pvalue
        > UNLIKELY
    )


def assert_discrete(draws, distribution):
    assert (draws == np.floor(draws)).all()
    below, through = distribution.cdf(draws - 1), distribution.cdf(draws)
    assert (through > below).all()
    assert_uniform(below + np.random.default_rng(0).random(len(draws)) * (through - below))


@pytest.mark.parametrize("alpha", [0.02, 0.3, 0.999, 1, 1.5, 7, 300, 1e5])
@pytest.mark.parametrize("dtype", FLOATS)
def test_gamma(dtype, alpha):
    alpha = float(np.dtype(dtype).type(max(alpha, 0.2) if dtype == "float32" else alpha))
    x = draw(es.random.standard_gamma, alpha, dtype=dtype)
    assert x.dtype == dtype
    assert_uniform(stats.gamma(alpha).cdf(x.astype(float)))


@pytest.mark.parametrize("alpha", [1e-3, 1e-5])
@pytest.mark.parametrize("dtype", FLOATS)
def test_tiny_gamma_is_raised_to_a_normal_number(dtype, alpha):
    x, tiny = (
        draw(es.random.standard_gamma, alpha, dtype=dtype).astype(float),
        float(np.finfo(dtype).tiny),
    )
    raised = special.gammainc(alpha, tiny)
    assert x.min() == tiny
    assert stats.binomtest(int((x == tiny).sum()), DRAWS, raised).pvalue > UNLIKELY
    assert (
        stats.kstest(special.gammainc(alpha, x[x > tiny]), "uniform", (raised, 1 - raised)).pvalue
        > UNLIKELY
    )


@pytest.mark.parametrize("rate", [1e-4, 0.5, 3, 9.999, 10, 15.5, 40, 1000.25, 1e6])
@pytest.mark.parametrize("dtype", FLOATS)
def test_poisson(dtype, rate):
    x = draw(es.random.poisson, rate, dtype=dtype)
    assert_discrete(x.astype(float), stats.poisson(float(np.dtype(dtype).type(rate))))


@pytest.mark.parametrize(
    ("count", "prob"),
    [(1, 0.3), (7, 0.9), (19, 0.5), (20, 0.5), (21, 0.52), (100, 0.11), (1000, 0.995), (5000, 0.7),
     (1e7, 0.25), (1e12, 3e-12), (1e12, 4e-11)],
)  # fmt: skip
def test_binomial(count, prob):
    assert_discrete(draw(es.random.binomial, count, prob), stats.binom(int(count), prob))


@pytest.mark.parametrize("mean", [1e12, 1e17, 1e22])
def test_huge_parameters_give_normal_draws(mean):
    assert_uniform(special.ndtr((draw(es.random.standard_gamma, mean) - mean) / mean**0.5))
    assert_uniform(special.ndtr((draw(es.random.poisson, mean) - mean) / mean**0.5))
    x = draw(es.random.binomial, 4 * mean, 0.25)
    assert_uniform(special.ndtr((x - mean) / (0.75 * mean) ** 0.5))


@pytest.mark.parametrize("alpha", [(1, 1), (0.3, 2, 40), (0.05, 5), (1e4, 2e4, 7)])
def test_dirichlet(alpha):
    x = draw(es.random.sample_dirichlet, alpha)
    np.testing.assert_allclose(x.sum(1), 1, rtol=1e-14)
    assert_uniform(stats.beta(alpha[0], sum(alpha[1:])).cdf(x[:, 0]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_tiny_dirichlet_picks_a_corner(dtype):
    x = draw(es.random.sample_dirichlet, (1e-30, 3e-30), dtype=dtype)
    assert ((x > 0) & (x < 1) & (x.max(1, keepdims=True) > 0.999)).all()
    assert stats.binomtest(int((x[:, 0] > 0.5).sum()), DRAWS, 0.25).pvalue > UNLIKELY


def test_mixed_parameters_and_neighbours_are_independent():
    rng, generator = np.random.default_rng(1), es.random.Generator(1)
    scale, prob = 10 ** rng.uniform(-1, 3, DRAWS), rng.random(DRAWS)
    quantiles = special.gammainc(scale, es.random.standard_gamma(scale, generator))
    assert_uniform(quantiles)
    for lag in 1, 8, 512:
        assert stats.pearsonr(quantiles[lag:], quantiles[:-lag]).pvalue > UNLIKELY
    assert_discrete(es.random.poisson(scale, generator), stats.poisson(scale))
    count = np.ceil(scale)
    assert_discrete(es.random.binomial(count, prob, generator), stats.binom(count, prob))


@pytest.mark.parametrize("dtype", FLOATS)
def test_edges(dtype):
    info = np.finfo(dtype)

    def array(*numbers):
        return np.array(numbers, dtype)

    assert_same(
        es.random.standard_gamma(array(0, -0.0, np.inf, info.max)),
        array(info.tiny, info.tiny, np.inf, info.max),
    )
    assert_same(es.random.poisson(array(0, np.inf, info.max)), array(0, np.inf, info.max))
    count, prob = (
        array(0, -3, 5, 5, 5, 5.5, 0.5, info.max),
        array(0.5, 1, 0, -np.inf, 1, 7, 0.9, 0.5),
    )
    assert_same(es.random.binomial(count, prob), array(0, 0, 0, 0, 5, 5.5, 0, info.max / 2))
    np.testing.assert_allclose(
        es.random.sample_dirichlet(array(info.max, info.max, 0)), [0.5, 0.5, 0], atol=1e-7
    )
    assert es.random.binomial(np.ones((3, 1), dtype), np.ones(4, dtype)).shape == (3, 4)


def test_refusals_draw_nothing():
    generator = es.random.Generator(3)
    for sampler, parameters, error, message in [
        (es.random.poisson, [[1.0, -2.0]], ValueError, "element 1 of the rate is -2"),
        (es.random.poisson, [[np.nan]], ValueError, "element 0 of the rate is nan"),
        (es.random.poisson, [[1]], TypeError, "int64, but must be of a float type"),
        (es.random.standard_gamma, [[1j]], TypeError, "complex128"),
        (es.random.standard_gamma, [[-1.0]], ValueError, "must be 0 or more"),
        (es.random.sample_dirichlet, [[np.inf]], ValueError, "finite"),
        (es.random.binomial, [[np.inf], [0.5]], ValueError, "count is inf"),
        (es.random.binomial, [[3.0], [np.nan]], ValueError, "prob is nan"),
        (es.random.binomial, [[3.0], np.float32([1])], TypeError, "of one type"),
    ]:
        with pytest.raises(error, match=message):
            sampler(*parameters, generator=generator)
    assert generator.get_state() == (3, 0)
    with pytest.raises(TypeError, match=r"must be an einsmith\.random\.Generator"):
        es.random.poisson([1.0], torch.Generator())


SAMPLERS = [
    es.random.standard_gamma,
    es.random.poisson,
    es.random.sample_dirichlet,
    lambda x, generator: es.random.binomial(np.ceil(x), x / (x + 9), generator),
]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_seed_gives_the_same_draws_at_any_thread_count(sampler):
    x = 10 ** np.random.default_rng(0).uniform(-0.5, 2, (20_011, 5))
    threads = es.get_num_threads()
    try:
        results = []
        for count in 1, 2, 7:
            es.set_num_threads(count)
            results.append(sampler(x, es.random.Generator(5)))
    finally:
        es.set_num_threads(threads)
    assert_same(results[0], results[1])
    assert_same(results[0], results[2])
    generator = es.random.Generator(5)
    parts = [sampler(part, generator) for part in (x[:777], x[777:])]
    np.testing.assert_allclose(np.concatenate(parts), results[0], rtol=1e-15)
    assert (sampler(x, es.random.Generator(6)) != results[0]).mean() > 0.5


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sampler", SAMPLERS[:3])
def test_draws_do_not_depend_on_the_layout(sampler, dtype):
    x = np.arange(1, 31, dtype=dtype).reshape(5, 6)
    repeated = np.broadcast_to(x[0], (3, 6))
    for view in x[0, 0, ...], x[0, :0], x[:0], x[:, :0], x.T, x[::-1, 1::2], repeated:
        got = sampler(view, es.random.Generator(5))
        assert (got.shape, got.dtype) == (view.shape, dtype)
        assert_same(got, sampler(view.copy(), es.random.Generator(5)))


def test_generators():
    x = np.full(100, 50.0)
    assert es.random.manual_seed(-1) is es.random.default_generator
    assert es.random.default_generator.initial_seed() == 2**64 - 1
    first, state, second = (
        es.random.poisson(x),
        es.random.default_generator.get_state(),
        es.random.poisson(x),
    )
    generator = es.random.Generator()
    assert generator.initial_seed() != es.random.Generator().initial_seed()
    generator.set_state(state)
    assert_same(es.random.poisson(x, generator), second)
    assert_same(es.random.poisson(x, generator.manual_seed(2**64 - 1)), first)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        draws = list(
            pool.map(lambda _: es.random.standard_gamma(np.ones(9000), generator), range(16))
        )
    assert len(np.unique(draws)) == 16 * 9000
    with pytest.raises(ValueError, match="out of range for seed"):
        es.random.Generator(2**64)


QUANTILES = np.array([1e-12, 1e-4, 0.05, 0.3, 0.5, 0.8, 0.99, 1 - 1e-9])


def tail_slope(density, x, parameter, low, high):
    """-(dF/da) / f, by differences in 40 digits of the smaller of the two tails."""
    with mpmath.workdps(40):
        x, step = mpmath.mpf(float(x)), mpmath.mpf(parameter) / 10**12
        up, down = (low(parameter + s, x) for s in (step, -step))
        if up > 0.5:
            up, down = (-high(parameter + s, x) for s in (step, -step))
        return float((down - up) / (2 * step) / density(mpmath.mpf(parameter), x))


@pytest.mark.parametrize("alpha", [2**-12, 0.125, 1, 2.5, 9.75, 60, 99, 101, 700])
def test_gamma_gradient(alpha):
    x = np.float32(
        [
            *special.gammaincinv(alpha, QUANTILES),
            0.69 * alpha,
            0.71 * alpha,
            1.29 * alpha,
            alpha + 3.01,
        ]
    )
    x = x[x > 1e-30]
    wanted = [
        tail_slope(
            lambda a, t: t ** (a - 1) * mpmath.exp(-t) / mpmath.gamma(a),
            one,
            alpha,
            lambda a, t: mpmath.gammainc(a, 0, t, regularized=True),
            lambda a, t: mpmath.gammainc(a, t, regularized=True),
        )
        for one in x
    ]
    np.testing.assert_allclose(
        es.random.standard_gamma_grad(float(alpha), x.astype(float)), wanted, rtol=1e-11
    )
    np.testing.assert_allclose(
        es.random.standard_gamma_grad(np.float32(alpha), x), wanted, rtol=2e-6
    )


@pytest.mark.parametrize("b", [2**-6, 1, 6.5, 150, 900])
@pytest.mark.parametrize("alpha", [2**-6, 0.5, 3, 120, 400])
def test_dirichlet_gradient(alpha, b):
    x = np.float32(special.betaincinv(alpha, b, QUANTILES))
    x = x[(x > 1e-30) & (x < 1)]
    wanted = [
        tail_slope(
            lambda a, t: t ** (a - 1) * (1 - t) ** b / mpmath.beta(a, b),
            one,
            alpha,
            lambda a, t: mpmath.betainc(a, b, 0, t, regularized=True),
            lambda a, t: mpmath.betainc(b, a, 0, 1 - t, regularized=True),
        )
        for one in x
    ]
    for dtype, tolerance in [(np.float64, 1e-10), (np.float32, 1e-5)]:
        got = es.random.dirichlet_grad(x.astype(dtype), dtype(alpha), dtype(alpha + b))
        np.testing.assert_allclose(got, wanted, rtol=tolerance)


@pytest.mark.parametrize("alpha", [1e3, 1e5, 1e9])
def test_gradients_at_huge_parameters(alpha):
    quantiles, step = QUANTILES[2:-1], 1e-3 * alpha
    x, up, down = (special.gammaincinv(alpha + s, quantiles) for s in (0, step, -step))
    np.testing.assert_allclose(
        es.random.standard_gamma_grad(alpha, x), (up - down) / (2 * step), rtol=1e-7
    )
    for b in 3.0, alpha / 2:
        x, up, down = (special.betaincinv(alpha + s, b, quantiles) for s in (0, step, -step))
        wanted = (up - down) / (2 * step) / (1 - x)
        np.testing.assert_allclose(es.random.dirichlet_grad(x, alpha, alpha + b), wanted, rtol=1e-3)


def test_gradients_beside_pytorch():
    torch.manual_seed(0)
    alpha = torch.rand(7, 30, dtype=torch.float64).T * 20 + 0.2
    x = torch._standard_gamma(alpha)
    got, wanted = es.random.standard_gamma_grad(alpha, x), torch._standard_gamma_grad(alpha, x)
    torch.testing.assert_close(got, wanted, rtol=5e-3, atol=0)
    arguments = x / x.sum(1, True), alpha, alpha.sum(1, True).expand_as(alpha)
    torch.testing.assert_close(
        es.random.dirichlet_grad(*arguments), torch._dirichlet_grad(*arguments), rtol=2e-2, atol=0
    )
    edges = torch.tensor([1.0, 1, 0, np.nan, 1]), torch.tensor([0.0, -1, 1, 1, np.nan])
    agree(es.random.standard_gamma_grad, torch._standard_gamma_grad, *edges)
    agree(es.random.standard_gamma_grad, torch._standard_gamma_grad, alpha, x.float())
    agree(es.random.dirichlet_grad, torch._dirichlet_grad, x[:0], x[:0], x[:0])
    outside, ones = torch.tensor([0, -0.5, -np.inf]), torch.ones(3)
    agree(es.random.dirichlet_grad, torch._dirichlet_grad, outside, 2 * ones, 5 * ones)
