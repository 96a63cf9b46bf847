"""Checks the rules of docs/numerics.md on random floats, where the order of a sum shows.

    python tests/python/random_numerics.py FIRST_SEED COUNT [DEVICE]

Seeds take turns among the kinds of case below. With small caches in EINSMITH_CACHE_BYTES, their
sizes are enough to be tiled, split among threads and computed twice.
"""

import re
import sys
from dataclasses import dataclass, field

import numpy as np

import through_device
from random_cases import count_failures, pick, random_layout

REALS = ["float32", "float64"]
WIDEST = {"f": np.longdouble, "c": np.clongdouble}


@dataclass
class Case:
    text: str
    arguments: dict = field(repr=False)
    check: object = field(repr=False)  # takes the result
    is_lean: bool = False  # whether to run it in as little memory as it can have


def laid_out(rng, values, dtype):
    array, _ = random_layout(rng, values.shape, dtype)
    array[...] = values
    return array


def operands_of(text, sizes, draw):
    """An array for each name that is read and never assigned."""
    assigned = set(re.findall(r"(\w+)\[[\w,]*\] = ", text))
    elements = re.findall(r"(\w+)\[([\w,]*)\](?!\()", text)
    return {
        name: draw(tuple(sizes[index] for index in indices.split(",") if index))
        for name, indices in dict(elements).items()
        if name not in assigned
    }


TENSORS = [
    "sum[k](a[i,k] * b[k,j])",
    "sum[k](a[i,k] * b[k,j]) / 3 + d[j]",
    "sum[k,l](a[i,l,k] * b[k,j,l])",
    "sum[k,l](a[i,k] * w[k,l] * b[j,l])",
    "sum[k](a[i,k] * b[k,j] - c[i,k] * e[j,k])",
    "sum[k](a[i,k] * b[j,k] / d[k])",
    "sum[k]((a[i,k] - b[j,k]) ** 2)",
    "mean[k](abs(a[i,k] + b[k,j]))",
    "prod[l](a[i,l] + b[l,j])",
    "a[i] * b[j] + exp(d[j])",
]


def one_value(rng):
    """Each row and each column holds its own extreme, whichever reader looks."""
    sizes = {index: int(rng.integers(40, 300)) for index in "ij"}
    sizes |= {"k": pick(rng, [2, 3, 9, 16, 17, 40, 65]), "l": pick(rng, [2, 3, 5])}
    dtype = np.dtype(pick(rng, [*REALS, *REALS, "complex64"]))
    extreme = pick(rng, ["max", "min"])
    text = f"""t[i,j] = {pick(rng, TENSORS)}
        s[i,j] = real(t[i,j]) + imag(t[i,j])
        r[i] = {extreme}[j](s[i,j]); q[j] = {extreme}[i](s[i,j])
        rows[i] = max[j]((s[i,j] == r[i]) * (q[j] == q[j]))
        columns[j] = max[i]((s[i,j] == q[j]) * rows[i])
        y[] = sum[i](rows[i]) + sum[j](columns[j])"""

    def draw(shape):
        values = rng.standard_normal(shape)
        return laid_out(
            rng, values + 1j * rng.random(shape) if dtype.kind == "c" else values, dtype
        )

    def check(found):
        assert found == sizes["i"] + sizes["j"]

    return Case(text, operands_of(text, sizes, draw), check, rng.random() < 0.7)


# Each makes a new matrix from the last one, `h`. Beside it stand its value in NumPy, and the power
# of two of each new operand, where `h` has the power `e` and `f` is another near an end of the
# range. No step of the text leaves the range, but most other groupings do.
LINKS = [
    ("sum[k](h[i,k] * {a}[k,j])", lambda h, a: h @ a, lambda e, f: [-e // 2]),
    ("mean[k]({a}[i,k] * h[k,j])", lambda h, a: a @ h / len(h), lambda e, f: [-e]),
    (
        "sum[k]((h[i,k] / {a}) * ({b}[k,j] / {c}))",
        lambda h, a, b, c: (h / a) @ (b / c),
        lambda e, f: [e, e, e],
    ),
    (
        "sum[k]((h[i,k] * {a}[i]) * {b}[k,j])",
        lambda h, a, b: (h * a[:, None]) @ b,
        lambda e, f: [-e, e],
    ),
    (
        "sum[k]({b}[k,j] * (h[i,k] / {a}[i]))",
        lambda h, b, a: (h / a[:, None]) @ b,
        lambda e, f: [f, e],
    ),
    (
        "sum[k]({b}[k,j] * sum[l](h[i,l] * {a}[l,k]))",
        lambda h, b, a: (h @ a) @ b,
        lambda e, f: [f, -e],
    ),
    ("h[i,j] / sum[k](h[i,k])", lambda h: h / h.sum(1, keepdims=True), lambda e, f: []),
    ("h[i,j] / {a}[j] * {b}[i]", lambda h, a, b: h / a * b[:, None], lambda e, f: [e, f]),
]


def as_written(rng):
    """A chain of statements near the ends of the range equals NumPy's, statement by statement."""
    dtype, size = np.dtype(pick(rng, REALS)), pick(rng, [2, 5, 16, 50, 130])
    far = np.finfo(dtype).maxexp - 20

    def draw(rank, power):
        values = np.ldexp(rng.uniform(0.5, 1, (size,) * rank), power)
        return laid_out(rng, values, dtype) if rank else dtype.type(values)

    arguments = {"x": draw(2, pick(rng, [-far, far]))}
    text, h = "h[i,j] = x[i,j]", arguments["x"].astype(dtype)
    for number in range(rng.integers(2, 7)):
        form, value_of, powers_for = pick(rng, LINKS)
        holes = re.findall(r"\{(\w)\}(?:\[([\w,]*)\])?", form)
        now = int(np.clip(np.frexp(h.max())[1], -far, far))
        powers = powers_for(now, pick(rng, [-far, far]))
        operands = {
            f"{name}{number}": draw(len(indices.replace(",", "")), power)
            for (name, indices), power in zip(holes, powers, strict=True)
        }
        with np.errstate(all="ignore"):
            new = value_of(h, *[np.asarray(value, dtype) for value in operands.values()])
        if np.abs(np.log2(np.abs(new) + np.finfo(dtype).tiny)).max() > far + 10:
            continue
        text += "\nh[i,j] = " + form.format(**{name: f"{name}{number}" for name, _ in holes})
        arguments, h = arguments | operands, new
    text += (
        "\ny[i] = mean[j](h[i,j])"  # a vector, which tempts a planner to multiply from the right
    )

    def check(got):
        np.testing.assert_allclose(got, h.mean(1), rtol=200 * np.finfo(dtype).eps)

    return Case(text, arguments, check, rng.random() < 0.3)


def scalars_stay_inside(rng):
    """Each term is in range only once its scalar or divisor is applied."""
    dtype = np.dtype(pick(rng, REALS))
    sizes = {"i": pick(rng, [1, 3, 40]), "j": pick(rng, [2, 33]), "k": pick(rng, [4, 17, 600])}
    arrays, subscripts = pick(
        rng, [("a[i,k]", "ik->i"), ("a[i,k] * b[k]", "ik,k->i"), ("a[i,k] * b[k,j]", "ik,kj->ij")]
    )
    body = pick(rng, ["{} / 3000", "{} * s", "s * {}", "{} / d[i]", "s * {} * t", "-({} * s)"])
    body = body.format(arrays)
    text = f"y[{','.join(subscripts.split('>')[1])}] = sum[k]({body})"
    arguments = operands_of(text, sizes, lambda shape: rng.uniform(0.8, 1, shape).astype(dtype))
    arguments["a"] *= np.finfo(dtype).max
    factors = [arguments[name].astype(np.longdouble) for name in "ab" if name in arguments]
    wanted = np.einsum(subscripts, *factors) / (-3000 if body[0] == "-" else 3000)
    if "d" in arguments:
        arguments["d"][...] = 3000
    if "s" in body:
        arguments["s"] = pick(rng, [float, dtype.type])(1 / 3000)
    if "t" in body:
        arguments["t"] = 1.0
    return Case(text, arguments, lambda got: np.testing.assert_allclose(got, wanted, rtol=1e-5))


def differences_cancel(rng):
    """The products of one term cancel, though each is far larger than the sum."""
    dtype = np.dtype(pick(rng, [*REALS, "complex64", "complex128"]))
    i, j, k = (pick(rng, [2, 7, 48, 100]) for _ in range(3))
    large = (rng.random((i, k)) < 0.5) * 2.0 ** (np.finfo(dtype).nmant + 4)
    small = np.where(large == 0, rng.random((i, k)), 0)
    b = rng.choice([0.5, 1, 2], (k, j)) * (1 + 1j if dtype.kind == "c" else 1)
    given = {"a": large + small, "b": b, "c": large, "d": b}
    body = pick(rng, ["- c[i,k] * b[k,j]", "- d[k,j] * c[i,k]", "+ -c[i,k] * d[k,j]"])
    text = f"y[i,j] = sum[k](a[i,k] * b[k,j] {body})"
    arguments = {name: laid_out(rng, given[name], dtype) for name in given if f"{name}[" in text}
    return Case(text, arguments, lambda got: np.testing.assert_allclose(got, small @ b, rtol=1e-5))


def accurate_sums(rng):
    """Terms of one sign, random or all alike, in any layout."""
    dtype = np.dtype(pick(rng, [*REALS, *REALS, "complex64", "complex128"]))
    shape = pick(rng, [1, 2, 5, 19]), pick(rng, [1, 1, 3, 130]), int(rng.integers(500, 9000))
    shape = shape if np.prod(shape) < 10**6 else (2, *shape[1:])
    varying = shape if rng.random() < 0.5 else (shape[0], 1, 1)
    values = np.broadcast_to(rng.uniform(1, 2, varying), shape)
    x = laid_out(rng, values + 2j * values if dtype.kind == "c" else values, dtype)
    form = pick(rng, ["sum[j,k](x[i,j,k])", "sum[j,k](x[i,j,k] * 2) / 2", "sum[k,j](e[i,j,k])"])
    # A second reader makes the planner sum `e` tile by tile.
    text = f"e[i,j,k] = x[i,j,k] * 1; y[i] = {form} + 0 * max[j,k](abs(e[i,j,k]))"
    wanted = x.reshape(len(x), -1).astype(WIDEST[dtype.kind], order="C").sum(1)

    def check(got):
        for part in np.real, np.imag:
            ulp = np.spacing(part(wanted).astype(np.finfo(dtype).dtype))
            assert (np.abs(part(got) - part(wanted)) <= 2 * ulp).all(), (got - wanted) / ulp

    return Case(text, {"x": x}, check, rng.random() < 0.3)


def products_in_range(rng):
    """Huge and tiny factors that balance, in an order where partial products do not."""
    dtype = np.dtype(pick(rng, [*REALS, "complex64", "complex128"]))
    info, rows, half = np.finfo(dtype), pick(rng, [1, 3, 20]), pick(rng, [2, 9, 300, 3000])
    powers = rng.integers(0, info.maxexp - 2, (rows, half))
    powers = np.concatenate([powers, -powers], 1)
    powers = pick(rng, [powers, np.sort(powers), rng.permuted(powers, axis=1)])
    units = np.exp(rng.normal(0, 0.01, powers.shape)) * rng.choice([-1, 1], powers.shape)
    units = units * np.exp(1j * rng.random(powers.shape) / 4) if dtype.kind == "c" else units
    x = laid_out(rng, units * 2.0**powers, dtype)
    wanted = (x.astype(WIDEST[dtype.kind]) * np.longdouble(2) ** -powers).prod(1)
    rtol = 8 * info.eps * np.sqrt(half)
    return Case(
        "y[i] = prod[j](x[i,j])", {"x": x}, lambda y: np.testing.assert_allclose(y, wanted, rtol)
    )


def several_orders(rng):
    """Tensors that are read transposed and on their diagonals, in little memory."""
    labels = "ijkl"[: rng.integers(2, 5)]
    size = int(rng.uniform(0.5, 1) * 60_000 ** (1 / len(labels)))
    shape, listed = (size,) * len(labels), ",".join(labels)
    arguments = {
        "a": laid_out(rng, rng.random((*shape[1:], 3)), "float64"),
        "b": laid_out(rng, rng.random((3, size)), "float64"),
    }
    text = f"t0[{listed}] = sum[m](a[{listed[:-2]},m] * b[m,{labels[-1]}])"
    values = [arguments["a"] @ arguments["b"]]

    def read():
        """The first few axes stay in their places."""
        number, fixed = rng.integers(len(values)), rng.integers(len(labels))
        moved = rng.choice(list(labels[fixed:]), len(labels) - fixed, rng.random() < 0.3)
        order = [*labels[:fixed], *moved]
        places = dict(zip(labels, np.indices(shape, sparse=True), strict=True))
        return f"t{number}[{','.join(order)}]", values[number][tuple(map(places.get, order))]

    for _ in range(rng.integers(1, 4)):
        (first, x), (second, y) = read(), read()
        form, value = pick(rng, [("{} + {}", x + y), ("{} * {}", x * y), ("exp(-{}) + {}", None)])
        last = f"t{len(values) - 1}[{listed}]"
        text += f"\nt{len(values)}[{listed}] = {form.format(first, second)} + {last}"
        values.append((np.exp(-x) + y if value is None else value) + values[-1])
    kept = pick(rng, ["", *labels])
    summed = ",".join(label for label in labels if label != kept)
    text += f"\ny[{kept}] = sum[{summed}](t{len(values) - 1}[{listed}])"
    wanted = np.einsum(f"{labels}->{kept}", values[-1])
    return Case(text, arguments, lambda y: np.testing.assert_allclose(y, wanted, 1e-11), True)


KINDS = [
    *[one_value, as_written, accurate_sums] * 2,
    scalars_stay_inside,
    differences_cancel,
    products_in_range,
    several_orders,
]


def run(es, case):
    if not case.is_lean:
        return es.compute(case.text, **case.arguments)
    try:
        plan = es.plan(case.text, case.arguments, memory_limit=0)
    except MemoryError as refusal:
        least = int(re.search(r"would do is (\d+)", str(refusal))[1])
        plan = es.plan(case.text, case.arguments, memory_limit=max(4 * least, 20_000))
    return plan(*case.arguments.values())


def main(first_seed, count, device=None):
    target, es = through_device.choose(device)
    failures = count_failures(
        target,
        first_seed,
        count,
        lambda seed: KINDS[seed % len(KINDS)](np.random.default_rng(seed)),
        lambda case, _: case.check(run(es, case)),
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
