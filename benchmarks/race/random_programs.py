"""Draws random index programs, each with its spelling in the peers' array operations."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

# Each function's spelling: in an index program, for NumPy and JAX, and for PyTorch.
Spelling = tuple[str, str, str]


def _named(name: str) -> Spelling:
    return f"{name}({{0}})", f"xp.{name}({{0}})", f"xp.{name}({{0}})"


def _alike(form: str) -> Spelling:
    return form, form, form


SQUARE = _alike("({0} ** 2)")
ROOT = ("sqrt({0} + 0.1)", "xp.sqrt({0} + 0.1)", "xp.sqrt({0} + 0.1)")
DECAY = ("exp(-{0})", "xp.exp(-{0})", "xp.exp(-{0})")
ACTIVATIONS = [
    _named("tanh"),
    _named("abs"),
    SQUARE,
    ("relu({0})", "xp.maximum({0}, 0)", "xp.relu({0})"),
    ("sigmoid({0})", "(1 / (1 + xp.exp(-{0})))", "xp.sigmoid({0})"),
]
FUNCTIONS = [*ACTIVATIONS, _named("sin"), _alike("(0.5 * {0})")]
PLUS, MINUS, TIMES, OVER = (_alike(f"({{0}} {sign} {{1}})") for sign in "+-*/")
LARGER = ("max({0}, {1})", "xp.maximum({0}, {1})", "xp.maximum({0}, {1})")
OPERATORS = [PLUS, MINUS, TIMES, TIMES, LARGER]
REDUCTIONS = ["sum", "sum", "mean", "max", "min"]


@dataclass
class Term:
    text: str
    numpy: str
    torch: str
    labels: str  # the axes of the peers' array

    def along(self, labels: str) -> "Term":
        """A view that broadcasts against an array with these axes."""
        own = "".join(label for label in labels if label in self.labels)
        form = "{}" if own == self.labels else f"xp.einsum('{self.labels}->{own}', {{}})"
        if not labels.endswith(own):
            form += f"[{', '.join(':' if label in own else 'None' for label in labels)}]"
        return Term(self.text, form.format(self.numpy), form.format(self.torch), labels)


def apply(spelling: Spelling, *terms: Term) -> Term:
    widest_first = sorted((term.labels for term in terms), key=len, reverse=True)
    labels = "".join(dict.fromkeys("".join(widest_first)))
    views = [term.along(labels) for term in terms]
    return Term(
        spelling[0].format(*(view.text for view in views)),
        spelling[1].format(*(view.numpy for view in views)),
        spelling[2].format(*(view.torch for view in views)),
        labels,
    )


def reduce(name: str, over: str, term: Term) -> Term:
    axes = tuple(term.labels.index(label) for label in over)
    function = f"a{name}" if name in ("max", "min") else name
    return Term(
        f"{name}[{','.join(over)}]({term.text})",
        f"xp.{function}({term.numpy}, {axes})",
        f"xp.{function}({term.torch}, {axes})",
        "".join(label for label in term.labels if label not in over),
    )


def contract(over: str, left: Term, right: Term) -> Term:
    """A sum of products, which the peers give to their BLAS."""
    kept = "".join(
        label for label in dict.fromkeys(left.labels + right.labels) if label not in over
    )
    expr = f"'{left.labels},{right.labels}->{kept}'"
    return Term(
        f"sum[{','.join(over)}]({left.text} * {right.text})",
        f"xp.einsum({expr}, {left.numpy}, {right.numpy}, optimize=True)",
        f"xp.einsum({expr}, {left.torch}, {right.torch})",
        kept,
    )


@dataclass
class Draft:
    """A program that is being drawn."""

    rng: random.Random
    inputs: dict[str, str] = field(default_factory=dict)  # each array's labels
    statements: list[Term] = field(default_factory=list)
    short: dict[str, int] = field(default_factory=dict)  # sizes that the kind itself sets
    equal: dict[str, str] = field(default_factory=dict)  # labels that take another's size
    products: list[str] = field(default_factory=list)  # the labels of each matrix product
    widest: str = ""  # the labels of the largest array that a peer makes

    def shuffled(self, labels: str) -> str:
        return "".join(self.rng.sample(labels, len(labels)))

    def some(self, labels: str, most: int) -> str:
        chosen = self.rng.sample(labels, self.rng.randint(1, most))
        return "".join(label for label in labels if label in chosen)

    def array(self, labels: str, name: str = "") -> Term:
        name = name or f"x{len(self.inputs)}"
        self.inputs.setdefault(name, labels)
        return Term(f"{name}[{','.join(labels)}]", name, name, labels)

    def assign(self, term: Term) -> Term:
        name = f"t{len(self.statements)}"
        text = f"{name}[{','.join(term.labels)}]"
        numpy, torch = (f"({name} := {source})" for source in (term.numpy, term.torch))
        self.statements.append(Term(f"{text} = {term.text}", numpy, torch, term.labels))
        return Term(text, name, name, term.labels)

    def formula(self, labels: str, arrays: int) -> Term:
        """Functions and operators on arrays, some of them transposed or broadcast."""
        term = self.array(labels)
        for _ in range(arrays - 1):
            own = labels if self.rng.random() < 0.6 else self.some(labels, len(labels))
            other = self.array(self.shuffled(own) if self.rng.random() < 0.3 else own)
            if self.rng.random() < 0.4:
                other = apply(self.rng.choice(FUNCTIONS), other)
            term = apply(self.rng.choice(OPERATORS), term, other)
        if arrays == 1 or self.rng.random() < 0.4:
            term = apply(self.rng.choice(FUNCTIONS), term)
        return term

    def product(self, left: Term, over: str, columns: str) -> Term:
        self.products.append(left.labels + columns)
        return contract(over, left, self.array(self.shuffled(over + columns)))


def elementwise(draft: Draft) -> Term:
    draft.widest = "abcd"[: draft.rng.randint(1, 4)]
    return draft.formula(draft.widest, draft.rng.randint(1, 4))


def reduction(draft: Draft) -> Term:
    labels = draft.widest = "abcd"[: draft.rng.randint(2, 4)]
    terms = draft.formula(labels, draft.rng.randint(1, 3))
    return reduce(draft.rng.choice(REDUCTIONS), draft.some(labels, len(labels) - 1), terms)


def normalisation(draft: Draft) -> Term:
    labels = draft.widest = "abc"[: draft.rng.randint(2, 3)]
    over, x = draft.some(labels, len(labels) - 1), draft.array(labels)
    style = draft.rng.choice(["softmax", "centred", "plain"])
    if style == "softmax":
        largest = draft.assign(reduce("max", over, x))
        e = draft.assign(apply(_named("exp"), apply(MINUS, x, largest)))
        return apply(OVER, e, draft.assign(reduce("sum", over, e)))
    if style == "centred":
        x = draft.assign(apply(MINUS, x, draft.assign(reduce("mean", over, x))))
    scale = draft.assign(apply(ROOT, reduce("mean", over, apply(SQUARE, x))))
    return apply(TIMES, apply(OVER, x, scale), draft.array(over))


def layer(draft: Draft) -> Term:
    rows = draft.rng.choice(["i", "i", "bi"])
    draft.widest = rows + "j"
    if draft.rng.random() < 0.4:
        draft.short["k"] = draft.rng.randint(2, 24)
    term = draft.product(draft.array(draft.shuffled(rows + "k")), "k", "j")
    if draft.rng.random() < 0.6:
        term = apply(PLUS, term, draft.array(draft.rng.choice(["j", term.labels])))
    return apply(draft.rng.choice(ACTIVATIONS), term)


def reduced_layer(draft: Draft) -> Term:
    term = layer(draft)
    # The least of many activations is nearly 0, where rounding leaves no digits to compare.
    name = draft.rng.choice(REDUCTIONS).replace("min", "max")
    return reduce(name, draft.some(term.labels, 2), term)


def two_layers(draft: Draft) -> Term:
    return draft.product(layer(draft), "j", "l")


def pairs(draft: Draft) -> Term:
    """Over all pairs of points: the nearest, a sum of a kernel, a potential, or forces."""
    draft.widest, draft.short["d"] = "ijd", draft.rng.randint(2, 8)
    orders = ("di", "dj") if draft.rng.random() < 0.25 else ("id", "jd")
    gap = apply(MINUS, *map(draft.array, orders))
    squared = reduce("sum", "d", apply(SQUARE, gap))
    style = draft.rng.choice(["nearest", "kernel", "potential", "forces"])
    if style == "nearest":
        return reduce("min", "j", squared)
    if style == "kernel":
        return reduce("sum", "j", apply(TIMES, apply(DECAY, squared), draft.array("j")))
    distance = draft.assign(apply(ROOT, squared))
    if style == "potential":
        return reduce("sum", "j", apply(OVER, draft.array("j"), distance))
    strength = apply(OVER, draft.array("j"), apply(_alike("({0} * {0} * {0})"), distance))
    return reduce("sum", "j", apply(TIMES, strength, gap))


def semiring(draft: Draft) -> Term:
    draft.widest = "ijk"
    left, right = draft.array(draft.shuffled("ik")), draft.array(draft.shuffled("jk"))
    if draft.rng.random() < 0.5:
        return reduce(draft.rng.choice(["min", "max"]), "k", apply(PLUS, left, right))
    gap = apply(draft.rng.choice([_named("abs"), SQUARE]), apply(MINUS, left, right))
    return reduce("sum", "k", gap)


def two_orders(draft: Draft) -> Term:
    """One array is read both as it lies and with two of its axes exchanged."""
    labels = draft.widest = "abcd"[: draft.rng.randint(2, 4)]
    first, second = draft.rng.sample(labels, 2)
    draft.equal[second] = first
    x = draft.array(labels)
    exchanged = draft.array(labels.translate(str.maketrans(first + second, second + first)), "x0")
    term = apply(draft.rng.choice([TIMES, _alike("(2 * {0} - {1})")]), x, exchanged)
    if draft.rng.random() < 0.5:
        term = apply(TIMES, term, draft.array(labels))
    if draft.rng.random() < 0.3:
        return term
    return reduce("sum", draft.rng.choice([labels, first + second, first]), term)


KINDS: dict[Callable[[Draft], Term], int] = {
    elementwise: 3,
    reduction: 3,
    normalisation: 2,
    layer: 2,
    reduced_layer: 1,
    two_layers: 1,
    pairs: 2,
    semiring: 1,
    two_orders: 1,
}
MOST_ELEMENTS = 2e7  # of any array, a peer's temporaries included
MOST_POINTS = 4e9


def draw_program(
    rng: random.Random, number: int, draw_sizes: Callable[[str, float], dict[str, int]]
) -> dict[str, Any]:
    (kind,) = rng.choices(list(KINDS), list(KINDS.values()))
    dtype, draft = rng.choice(["f32", "f32", "f64"]), Draft(rng)
    term = kind(draft)
    result = term.along(draft.shuffled(term.labels) if rng.random() < 0.25 else term.labels)
    labels = "".join(sorted(set("".join(draft.inputs.values())) - set(draft.short)))
    while True:
        sizes = draw_sizes(labels, MOST_POINTS) | draft.short
        sizes |= {label: sizes[other] for label, other in draft.equal.items()}
        arrays = [*draft.inputs.values(), draft.widest, result.labels]
        if all(math.prod(sizes[label] for label in array) <= MOST_ELEMENTS for array in arrays):
            break
    statements = [*draft.statements, result]
    result.text = f"y[{','.join(result.labels)}] = {result.text}"
    torch_code = f"[{', '.join(statement.torch for statement in statements)}][-1]"
    return {
        "name": f"{number:03}_{kind.__name__}_{dtype}",
        "program": "; ".join(statement.text for statement in statements),
        "inputs": {name: [sizes[label] for label in own] for name, own in draft.inputs.items()},
        "dtype": dtype,
        "order": "C" if result.labels else "K",
        "flops": sum(2 * math.prod(sizes[label] for label in own) for own in draft.products),
        "array_code": f"[{', '.join(statement.numpy for statement in statements)}][-1]",
        "torch_code": f"{torch_code}.contiguous()",
    }
