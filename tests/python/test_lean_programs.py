"""Programs whose tensors need not exist whole: their plans at real sizes, and their values."""

import re

import numpy as np
import pytest
from numpy.testing import assert_allclose

import einsmith as es

MB = 2**20
TRIPLES = """
    w[i,j,k,a,b,c] = sum[f](g[i,a,f,b] * t[k,j,c,f]) - sum[m](h[i,a,j,m] * t[m,k,b,c])
    p[i,j,k,a,b,c] = (w[i,j,k,a,b,c] + w[i,k,j,a,c,b] + w[j,i,k,b,a,c]
                      + w[j,k,i,b,c,a] + w[k,i,j,c,a,b] + w[k,j,i,c,b,a])
    e[] = sum[i,j,k,a,b,c]((4 * p[i,j,k,a,b,c] + p[i,j,k,b,c,a] + p[i,j,k,c,a,b])
                           * (p[i,j,k,a,b,c] - p[i,j,k,c,b,a])
                           / (lo[i] + lo[j] + lo[k] + hi[a] + hi[b] + hi[c]))
"""


def draw(shapes):
    rng = np.random.default_rng(0)
    return {name: rng.uniform(0.1, 1, shape) for name, shape in shapes.items()}


def triples_shapes(o, v):
    return {"g": (o, v, v, v), "h": (o, v, o, o), "t": (o, o, v, v), "lo": (o,), "hi": (v,)}


def sum_of_terms(count, is_one_sum):
    terms = [f"a{n}[i,k] * b{n}[k,j]" for n in range(count)]
    sums = [" + ".join(terms)] if is_one_sum else terms
    return "y[i,j] = " + " + ".join(f"sum[k]({one})" for one in sums)


def shapes_of_terms(count, size):
    return {
        name + str(n): shape
        for n in range(count)
        for name, shape in (("a", (size, 16)), ("b", (16, size)))
    }


@pytest.mark.parametrize("is_one_sum", [False, True])
@pytest.mark.parametrize("count", [9, 100])
def test_many_terms_need_no_whole_intermediate(count, is_one_sum):
    plan = es.plan(sum_of_terms(count, is_one_sum), shapes_of_terms(count, 3000))
    assert plan.workspace_bytes <= 32 * MB


@pytest.mark.parametrize("is_one_sum", [False, True])
def test_a_running_total_has_every_term(threads, is_one_sum):
    arrays = draw(shapes_of_terms(40, 301))
    got = es.compute(sum_of_terms(40, is_one_sum), arrays, memory_limit=600_000)
    assert_allclose(got, sum(arrays[f"a{n}"] @ arrays[f"b{n}"] for n in range(40)), 1e-13)


def test_only_the_diagonal_that_is_read_is_made():
    text = "s[b,i,j] = exp(sum[d](x[b,i,d] * z[b,j,d])); y[b,i] = s[b,i,i] + 1"
    arrays = draw({"x": (3, 500, 4), "z": (3, 500, 4)})
    assert es.plan(text, arrays).flops <= 3 * 500 * 10
    assert_allclose(es.compute(text, arrays), np.exp((arrays["x"] * arrays["z"]).sum(2)) + 1)


def test_a_diagonal_does_not_keep_its_matrix():
    text = "s[i,j] = sum[d](x[i,d] * z[j,d]); y[] = sum[i](log(sum[j](exp(s[i,j]))) - s[i,i])"
    assert es.plan(text, dict.fromkeys("xz", (30_000, 16))).workspace_bytes <= 16 * MB
    arrays = draw(dict.fromkeys("xz", (700, 16)))
    s = arrays["x"] @ arrays["z"].T
    wanted = (np.log(np.exp(s).sum(1)) - s.diagonal()).sum()
    assert_allclose(es.compute(text, arrays, memory_limit=100_000), wanted, 1e-13)


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
@pytest.mark.parametrize(
    "tensor",
    [
        "sum[k](a[i,k] * b[j,k])",
        "sum[k](a[i,k] * b[j,k] - b[i,k] * conj(a[j,k]) * 3)",
        "sum[k](a[i,k] * b[j,k] + b[i,k] * c[k,j])",
        "sum[k]((a[i,k] - b[j,k]) ** 2) / 7",
        "prod[k](a[i,k] + b[j,k])",
    ],
)
def test_a_diagonal_that_is_made_apart_has_the_same_bits(tensor, dtype):
    parts = np.random.default_rng(0).standard_normal((3, 400, 40, 2))
    a, b, c = (parts @ [1, 1j] if dtype == np.complex128 else parts[..., 0]).astype(dtype)
    arrays = {"a": a, "b": b} | ({"c": c.T.copy()} if "c[" in tensor else {})
    text = f"s[i,j] = {tensor}; y[i] = max[j](s[i,j] == s[i,i])"
    assert es.compute(text, arrays, memory_limit=300_000).all()


def test_transposed_copies_have_the_same_bits(threads):
    text = """s[i,j] = sum[d](x[i,d] * z[j,d]); a[i,j] = s[i,j] - s[j,i]
              y[] = max[i,j](abs(a[i,j] + a[j,i]))"""
    assert es.compute(text, draw(dict.fromkeys("xz", (600, 50))), memory_limit=200_000) == 0


def test_tiles_go_along_the_axes_that_no_read_moves(threads):
    text = "t[n,i,j] = sum[k](a[n,i,k] * b[k,j]); y[n] = sum[i,j](t[n,i,j] * t[n,j,i])"
    arrays = draw({"a": (301, 40, 5), "b": (5, 40)})
    plan = es.plan(text, arrays, memory_limit=200_000)
    assert plan.flops <= 301 * 40 * 40 * (2 * 5 + 2)
    t = arrays["a"] @ arrays["b"]
    assert_allclose(plan(**arrays), np.einsum("nij,nji->n", t, t), 1e-13)


def test_a_tensor_that_is_read_in_two_orders(threads):
    text = """x[a,b,e,f] = sum[m](t[m,b] * g[m,a,e,f])
              r[i,j,a,b] = sum[e,f](u[i,j,e,f] * (v[a,b,e,f] - x[a,b,e,f] + x[b,a,e,f]))"""
    arrays = draw({"t": (4, 22), "g": (4, 22, 22, 22), "u": (5, 5, 22, 22), "v": (22,) * 4})
    x = np.einsum("mb,maef->abef", arrays["t"], arrays["g"])
    wanted = np.einsum("ijef,abef->ijab", arrays["u"], arrays["v"] - x + x.swapaxes(0, 1))
    assert_allclose(es.compute(text, arrays, memory_limit=300_000), wanted, 1e-9, 1e-9)


def test_coupled_cluster_triples(threads):
    assert es.plan(TRIPLES, triples_shapes(10, 38), memory_limit=16 * MB).workspace_bytes <= 16 * MB
    arrays = draw(triples_shapes(5, 11))
    g, h, t, lo, hi = arrays.values()
    w = np.einsum("iafb,kjcf->ijkabc", g, t) - np.einsum("iajm,mkbc->ijkabc", h, t)
    orders = ["ijkabc", "ikjacb", "jikbac", "jkibca", "kijcab", "kjicba"]
    p = sum(np.einsum(f"{order}->ijkabc", w) for order in orders)
    bca, cab, cba = (np.einsum(f"ijk{order}->ijkabc", p) for order in ("bca", "cab", "cba"))
    wanted = ((4 * p + bca + cab) * (p - cba) / sum(np.ix_(lo, lo, lo, hi, hi, hi))).sum()
    assert_allclose(es.compute(TRIPLES, arrays, memory_limit=1_200_000), wanted, 1e-9)


@pytest.mark.parametrize(
    ("text", "products", "wanted"),
    [
        (
            "y[i,l] = sum[j,k](a[i,j] * b[j,k] * c[k,l]) - sum[m,n](d[n,l] * b[m,n] * a[i,m])",
            3,
            lambda a, b, c, d: a @ b @ (c - d),
        ),
        (
            "y[i,l] = sum[j,k](a[i,j] * b[j,k] * c[k,l]) * sum[j,k](d[i,j] * b[j,k] * c[k,l])",
            3,
            lambda a, b, c, d: (a @ b @ c) * (d @ b @ c),
        ),
        (
            "y[i,l] = sum[j](c[j,l] * b[i,j]) + sum[j,k](a[i,j] * b[j,k] * c[k,l]) + d[i,l]",
            2,
            lambda a, b, c, d: b @ c + a @ b @ c + d,
        ),
    ],
)
def test_a_product_that_terms_share_is_made_once(text, products, wanted):
    arrays = draw(dict.fromkeys("abcd", (60, 60)))
    assert es.plan(text, arrays).flops <= products * 2 * 60**3 + 2 * 60**2
    assert_allclose(es.compute(text, arrays), wanted(**arrays), 1e-9, 1e-9)


def test_random_sums_that_share_pairs_equal_numpy():
    """With few arrays and labels, pairs recur: transposed, on diagonals and in batches."""
    rng = np.random.default_rng(0)
    arrays = draw({"a": (7, 7), "b": (7, 7), "c": (7,), "d": (7, 7, 7)})

    def factor(labels):
        name = rng.choice(list(arrays))
        return name, "".join(rng.choice(list(labels), arrays[name].ndim))

    for _ in range(200):
        common, terms, wanted = [factor("ijk"), factor("jkl")], [], 0
        for _ in range(rng.integers(2, 5)):
            factors = [*common, ("c", "i"), *(factor("ijklm") for _ in range(rng.integers(3)))]
            names, labels = zip(*rng.permutation(factors).tolist(), strict=True)
            summed = ",".join(sorted(set("".join(labels)) - {"i"}))
            elements = (f"{n}[{','.join(own)}]" for n, own in zip(names, labels, strict=True))
            terms.append(f"sum[{summed}]({' * '.join(elements)})")
            wanted += np.einsum(",".join(labels) + "->i", *map(arrays.get, names))
        text = "y[i] = " + " + ".join(terms)
        used = {name: array for name, array in arrays.items() if f"{name}[" in text}
        assert_allclose(es.compute(text, used), wanted, 1e-12, err_msg=text)


def test_a_refusal_names_the_tensor():
    text = "gram[i,j] = sum[k](x[i,k] * x[j,k]); y[i,j] = gram[i,j] * gram[j,i]"
    with pytest.raises(MemoryError, match=re.escape("the largest part of it for gram[")):
        es.plan(text, {"x": (100, 5000)}, memory_limit=1000)
