"""Products of an array with itself, and bounded ones, which compute only a triangle."""

import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
import pytest

import einsmith as es
from support import DTYPES, assert_same, whole_numbers

GRAM = "sum[k](a[i,k] * a[j,k])"
N, K = 203, 260


def floats(*shape: int, dtype: str = "float64", seed: int = 0) -> Any:
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return (real + 1j * imag if dtype.startswith("complex") else real).astype(dtype)


def assert_close(got: Any, wanted: Any) -> None:
    tolerance = 100 * np.finfo(got.dtype).eps * np.abs(wanted[np.isfinite(wanted)]).max()
    np.testing.assert_allclose(got, wanted, rtol=0, atol=tolerance)


def has_triangle(plan: Any) -> bool:
    return any("one triangle" in step["kernel"] for step in plan.steps)


def arrays_for(text: str, dtype: str = "float64") -> dict[str, Any]:
    shapes = {"a": (N, K), "b": (N, K), "c": (N, N), "m": (N,), "n": (N,), "w": (K,)}
    used = [name for name in shapes if f"{name}[" in text.replace("sum[", "")]
    return {name: floats(*shapes[name], dtype=dtype, seed=ord(name)) for name in used}


@pytest.mark.parametrize(
    ("subscripts", "shape"),
    [
        ("ik,jk->ij", (301, 150)),
        ("ki,kj->ij", (150, 301)),
        ("ki,kj->ji", (30_000, 50)),
        ("bik,bjk->bij", (5, 97, 200)),
        ("ikb,jkb->ijb", (60, 200, 6)),
        ("kil,kjl->ij", (13, 170, 17)),
        ("abk,cdk->abcd", (7, 23, 200)),
        ("akb,ckd->acbd", (14, 200, 11)),
    ],
)
@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_one_plan_serves_one_array_and_two(
    subscripts: str, shape: tuple[int, ...], dtype: str
) -> None:
    a, b = (floats(*shape, dtype=dtype, seed=seed) for seed in (0, 1))
    plan = es.plan(subscripts, a, a)
    assert has_triangle(plan)
    loaded = pickle.loads(pickle.dumps(plan))
    for right in (a, b):
        wanted = np.einsum(subscripts, a.astype(np.result_type(a, "f8")), right, optimize=True)
        for got in (es.einsum(subscripts, a, right), plan(a, right), loaded(a, right)):
            assert_close(got, wanted)


@pytest.mark.parametrize("dtype", [*DTYPES, "float16"])
def test_every_dtype(dtype: str) -> None:
    a = whole_numbers((190, 300), dtype)
    if dtype == "bool":
        a &= whole_numbers(a.shape, dtype, seed=1) & whole_numbers(a.shape, dtype, seed=2)
    exact = a.astype("complex128" if a.dtype.kind == "c" else "int64")
    assert_same(es.einsum("ik,jk->ij", a, a), (exact @ exact.T).astype(dtype))


def test_one_memory_as_two_types_is_not_symmetric() -> None:
    a = np.random.default_rng(0).integers(-128, 128, (190, 400), dtype="int8")
    b = a.view("uint8")
    assert_same(es.einsum("ik,jk->ij", a, b, dtype="int32"), a.astype("int32") @ b.T)


def test_views_of_one_array() -> None:
    base = floats(2 * N + 1, K)
    a = base[:N]
    for left, right in [
        (a, a),
        (a[::-1], a[::-1]),
        (base[::2, ::-1], base[::2, ::-1]),
        (a, base[1 : N + 1]),
        (a, base[: 2 * N : 2]),
        (a, a[::-1]),
        (a, base[: N + 1]),
        (base[:K], base[:K].T),
    ]:
        assert_close(es.matmul(left, right.T), left @ right.T.copy())
        assert_close(es.tensordot(left, right, (1, 1)), left @ right.T.copy())


@pytest.mark.parametrize(
    "view", [np.s_[1 : N + 1, :N], np.s_[: 2 * N : 2, : 2 * N : 2], np.s_[N:0:-1, N:0:-1]]
)
def test_a_destination_keeps_what_lies_between_its_elements(view: Any) -> None:
    a = floats(N, K)
    got, wanted = np.ones((2, 2 * N, 2 * N))
    wanted[view] = a @ a.T
    es.einsum("ik,jk->ij", a, a, out=got[view])
    assert_close(got, wanted)


@pytest.mark.parametrize("dtype", ["float32", "complex64"])
def test_nearby_sizes_keep_their_bits_from_call_to_call(dtype: str) -> None:
    for order, terms in [(97, 333), (101, 350), (128, 333), (64, 1500), (33, 5000), (250, 90)]:
        a = floats(order, terms, dtype=dtype)
        text = "y[i,j] = sum[k](a[i,k] * conj(a[j,k]))"
        first = es.compute(text, a=a)
        assert_close(first, a.astype("complex128") @ a.conj().T)
        assert_same(first, first.conj().T)
        assert {es.compute(text, a=a).tobytes() for _ in range(100)} == {first.tobytes()}


SYMMETRIC: dict[str, Callable[..., Any]] = {
    f"{GRAM} / 7": lambda a: a @ a.T / 7,
    "sum[k]((a[i,k] - m[i]) * (a[j,k] - m[j]))": lambda a, m: (a.T - m).T @ (a.T - m),
    "sum[k](exp(a[i,k]) * exp(a[j,k]))": lambda a: np.exp(a) @ np.exp(a).T,
    "sum[k]((a[i,k] - a[j,k]) ** 2)": lambda a: ((a[:, None] - a) ** 2).sum(2),
    "sum[k](abs(a[i,k] - a[j,k]))": lambda a: abs(a[:, None] - a).sum(2),
    "sum[k](a[i,k] * b[j,k] + b[i,k] * a[j,k])": lambda a, b: a @ b.T + b @ a.T,
    f"{GRAM} - (n[i] + n[j])": lambda a, n: a @ a.T - n[:, None] - n,
}
SYMMETRIC_SUMS: dict[str, Callable[..., Any]] = {
    f"{GRAM} + n[j]": lambda a, n: a @ a.T + n,
    f"{GRAM} * c[i,j]": lambda a, c: a @ a.T * c,
    f"{GRAM} - (m[i] + n[j])": lambda a, m, n: a @ a.T - m[:, None] - n,
    f"f32({GRAM} + (n[i] - n[j]))": lambda a, n: a @ a.T + n[:, None] - n,
}
ASYMMETRIC: dict[str, Callable[..., Any]] = {
    "sum[k]((a[i,k] - m[i]) * (a[j,k] - n[j]))": lambda a, m, n: (a.T - m).T @ (a.T - n),
    "sum[k]((a[i,k] + 1) * (a[j,k] + 2))": lambda a: (a + 1) @ (a + 2).T,
    "sum[k]((a[i,k] - a[j,k]) ** 3)": lambda a: ((a[:, None] - a) ** 3).sum(2),
    "sum[k](a[i,k] * b[j,k] - b[i,k] * a[j,k])": lambda a, b: a @ b.T - b @ a.T,
    "sum[k]((a[i,k] * w[k]) * a[j,k])": lambda a, w: (a * w) @ a.T,
}


@pytest.mark.parametrize("value", [*SYMMETRIC, *SYMMETRIC_SUMS, *ASYMMETRIC])
def test_programs(value: str) -> None:
    text, arrays = f"y[i,j] = {value}", arrays_for(value)
    wanted = (SYMMETRIC | SYMMETRIC_SUMS | ASYMMETRIC)[value](**arrays)
    plan = es.plan(text, arrays)
    for got in (plan(**arrays), es.compute(text, **arrays)):
        assert_close(got, wanted)
        assert np.array_equal(got, got.T) == (value in SYMMETRIC)
    assert has_triangle(plan) or value in ASYMMETRIC


@pytest.mark.parametrize(
    ("epilogue", "formula"),
    [
        ("{} / 3", lambda g: g / 3),
        ("abs({})", abs),
        ("imag({})", np.imag),
        ("{} * 1j", lambda g: g * 1j),
    ],
)
def test_hermitian(epilogue: str, formula: Callable[..., Any]) -> None:
    a = floats(N, K, dtype="complex128")
    text = "y[i,j] = " + epilogue.format("sum[k](conj(a[i,k]) * a[j,k])")
    plan = es.plan(text, {"a": a})
    assert has_triangle(plan)
    assert_close(plan(a=a), formula(a.conj() @ a.T))


@pytest.mark.parametrize("limit", [None, 0])
def test_an_update(limit: int | None) -> None:
    a, y = floats(N, K), floats(N, N)
    wanted = y + a @ a.T
    es.compute(f"y[i,j] += {GRAM}", a=a, y=y, memory_limit=limit)
    assert_close(y, wanted)


def test_an_intermediate_is_not_tiled_at_the_cost_of_its_symmetry() -> None:
    a = floats(900, 400, dtype="float32")
    plan = es.plan(f"g[i,j] = {GRAM}; y[i] = max[j](-g[i,j])", {"a": a})
    assert plan.flops < 0.6 * 2 * 900 * a.size
    assert_close(plan(a=a), (-a.astype("f8") @ a.T).max(1))


def test_small_and_thin_products_are_computed_whole() -> None:
    for shape in [(20, 20), (8, 100_000), (2000, 16)]:
        assert not has_triangle(es.plan("ik,jk->ij", shape, shape))


@pytest.mark.parametrize("bound", ["j <= i", "j < i", "j > i + 3", "j - 40 >= i"])
@pytest.mark.parametrize(
    ("rows", "columns", "terms"), [(411, 430, 70), (400, 370, 900), (260, 250, 6000)]
)
def test_bounds(bound: str, rows: int, columns: int, terms: int) -> None:
    a, b, c = floats(rows, terms), floats(columns, terms, seed=1), floats(rows, columns)
    kept = eval(bound, dict(zip("ij", np.indices(c.shape), strict=True)))
    product = "sum[k](a[i,k] * b[j,k])"
    text = f"y[i,j] = where({bound}, {product}, c[i,j])"
    plan = es.plan(text, {"a": a, "b": b, "c": c})
    assert plan.flops < 0.65 * 2 * c.size * terms
    for got in (plan(a=a, b=b, c=c), es.compute(text, a=a, b=b, c=c)):
        assert_close(got, np.where(kept, a @ b.T, c))
    other = es.compute(f"y[i,j] = where({bound}, -inf, {product} / 2)", a=a, b=b)
    assert_close(other, np.where(kept, -np.inf, a @ b.T / 2))
    both = es.compute(f"s[i,j] = {product}; y[i,j] = where({bound}, s[i,j], 1) + s[i,j]", a=a, b=b)
    assert_close(both, np.where(kept, a @ b.T, 1) + a @ b.T)


@pytest.mark.parametrize("terms", [50, 900])
def test_a_bounded_update_keeps_the_rest(terms: int) -> None:
    a, b, y = floats(410, terms), floats(410, terms, seed=1), floats(410, 410)
    wanted = y + np.tril(a @ b.T)
    es.compute("y[i,j<=i] += sum[k](a[i,k] * b[j,k])", a=a, b=b, y=y)
    assert_close(y, wanted)


def test_gradients() -> None:
    torch = pytest.importorskip("torch")
    a, weights = torch.from_numpy(floats(N, K)).requires_grad_(), torch.from_numpy(floats(N, N))
    for got, wanted in [
        (es.einsum("ik,jk->ij", a, a), a @ a.T),
        (es.compute(f"y[i,j] = tanh({GRAM} / 99)", a=a), (a @ a.T / 99).tanh()),
        (es.compute(f"y[i,j<=i] = {GRAM}", a=a), (a @ a.T).tril()),
    ]:
        gradients = [torch.autograd.grad(y, a, weights)[0] for y in (got, wanted)]
        torch.testing.assert_close(*gradients)
