"""Checks seeded random index programs against plain NumPy, on the target in use.

    EINSMITH_TARGET=avx2 python tests/python/random_programs.py FIRST_SEED COUNT [DEVICE]

Each seed is one case. A failure prints its seed, program and arguments.
"""

import contextlib
import math
import re
import sys
import warnings
from dataclasses import dataclass, replace

import numpy as np

import numpy_terms as nt
import through_device
from random_cases import (
    BLOCK_SIZES,
    GAP_BYTE,
    SMALL_SIZES,
    TILE_SIZES,
    count_failures,
    pick,
    random_layout,
    random_operand,
    shuffled,
)
from support import DTYPES

INDICES = "ijklmnpq"
REFUSALS = (TypeError, ValueError, OverflowError, ZeroDivisionError)
NUMBERS = [1, 2, 2, 3, 8, 300, 0, 0.5, 1.5, 0.1, 2.0, 1e-3]
EXPONENTS = [2, 2, 2, 3, 5, 1, 0, -1, -2, 2.0, 0.5, 1.5]


@dataclass
class Stored:
    """What a name holds now."""

    value: np.ndarray
    error: np.ndarray


def literal(number):
    return nt.Term(
        repr(number), number, 0.0, nt.WEAK, precedence=nt.SIGN if number < 0 else nt.ATOM
    )


class Case:
    """Writes a program, and evaluates it on the way."""

    def __init__(self, seed, is_large):
        self.rng = rng = np.random.default_rng(seed)
        self.is_large = is_large  # enough for its intermediates to be tiled
        self.most_steps = 3_000_000 if is_large else 30_000
        # Indices share a few sizes, so that a tensor can be read through other indices.
        groups = [SMALL_SIZES, SMALL_SIZES, TILE_SIZES, TILE_SIZES, BLOCK_SIZES]
        few = [pick(rng, pick(rng, groups)) for _ in range(3)]
        if is_large:
            few = [int(rng.integers(600, 1000)), int(rng.integers(500, 800)), pick(rng, [2, 3, 4])]
        if self.chance(0.1):
            few[0] = int(rng.integers(1, self.most_steps // 30))
        if self.chance(0.04):
            few[1] = 0
        self.sizes = {index: pick(rng, few) for index in INDICES}
        one_type = [pick(rng, ["float32", "float32", "float64", pick(rng, DTYPES)])]
        self.dtypes = [pick(rng, DTYPES) for _ in range(3)] if self.chance(0.25) else one_type
        self.arguments, self.tensors, self.lines = {}, {}, []
        self.assigned, self.memory = [], {}
        count = pick(rng, [1, 1, 2, 2, 3, 4]) + is_large
        while len(self.lines) < count:
            self.statement(depth=int(rng.integers(1, 4 if count > 1 else 5)))
        self.returned = self.assigned[-1:]
        if self.chance(0.25):
            names = sorted(set(self.assigned))
            self.returned = shuffled_list(rng, names)[: rng.integers(1, 4)]
            self.lines.append("return " + ", ".join(self.returned))
        self.text = "\n".join(self.lines)
        self.arguments = {
            name: value for name, value in self.arguments.items() if self.mentions(name)
        }

    def __str__(self):
        def show(value):
            if isinstance(value, np.ndarray):
                return f"{value.dtype.str} shape {value.shape} strides {value.strides}"
            return repr(value)

        lines = [f"{name}: {show(value)}" for name, value in self.arguments.items()]
        return "\n  ".join(self.lines + lines)

    def chance(self, probability):
        return self.rng.random() < probability

    def mentions(self, name):
        return re.search(rf"\b{name}\b", "\n".join(self.lines)) is not None

    def shape_of(self, indices):
        return tuple(self.sizes[index] for index in indices)

    def steps_of(self, indices):
        return math.prod(max(size, 1) for size in self.shape_of(indices))

    def new_indices(self, scope, count):
        chosen = ""
        for index in shuffled(self.rng, INDICES):
            steps = self.steps_of(scope + chosen + index)
            if index not in scope and len(chosen) < count and steps <= self.most_steps:
                chosen += index
        return chosen

    def indices_for(self, shape, scope):
        """Raises if the scope has none of some size. It avoids diagonals, mostly."""
        indices = ""
        for size in shape:
            fitting = [index for index in scope if self.sizes[index] == size]
            unused = [index for index in fitting if index not in indices]
            indices += pick(self.rng, unused or (fitting if self.chance(0.2) else []))
        return indices

    def element(self, name, indices):
        def spread(array):
            kept = "".join(index for index in INDICES if index in indices)
            array = np.einsum(f"{indices}->{kept}", array)
            return np.expand_dims(array, [n for n, i in enumerate(INDICES) if i not in kept])

        stored = self.tensors[name]
        sizes = zip(indices, stored.value.shape, strict=True)
        sized = frozenset(index for index, size in sizes if size == self.sizes[index])
        text = f"{name}[{','.join(indices)}]"
        return nt.Term(text, spread(stored.value), spread(stored.error), sized=sized)

    def new_input(self, indices, may_broadcast=False):
        name, dtype = f"x{len(self.arguments)}", np.dtype(pick(self.rng, self.dtypes))
        shape = self.shape_of(indices)
        if may_broadcast and len(set(indices)) == len(indices):
            shape = tuple(1 if self.chance(0.03) else size for size in shape)
        array = random_operand(self.rng, shape, dtype, exact=self.chance(0.1))
        if dtype.kind in "iu" and array.flags.writeable and self.chance(0.3):
            limits = np.iinfo(dtype)
            array[...] = self.rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
        self.arguments[name] = array
        self.tensors[name] = Stored(array.astype(dtype), np.zeros(shape))
        return self.element(name, indices)

    def tensor(self, scope):
        """Earlier results are the likeliest."""
        for name in shuffled_list(self.rng, [*self.tensors, *self.assigned * 4])[:3]:
            if self.chance(0.75 if name in self.assigned else 0.15):
                with contextlib.suppress(ValueError):
                    return self.element(
                        name, self.indices_for(self.tensors[name].value.shape, scope)
                    )
        indices = shuffled(self.rng, scope)[: pick(self.rng, [0, 1, 1, 2, 2, 2, 2, 3, 3, 4])]
        if indices and self.chance(0.04) and self.steps_of(indices) < 300:
            indices += pick(self.rng, indices)
        return self.new_input(indices, may_broadcast=True)

    def number(self):
        value = pick(self.rng, NUMBERS)
        if self.chance(0.7):
            return literal(value)
        name = f"s{len(self.arguments)}"
        value = pick(self.rng, [value, value, -value, -value, True, value * (1 - 2j)])
        self.arguments[name] = value
        return nt.Term(name, value, 0.0, nt.WEAK)

    def position(self, scope):
        index = pick(self.rng, scope)
        shape = [self.sizes[index] if each == index else 1 for each in INDICES]
        return nt.Term(index, np.arange(self.sizes[index]).reshape(shape), 0.0, nt.POSITIONAL)

    def leaf(self, scope):
        if scope and self.chance(0.07):
            return self.position(scope)
        return self.number() if self.chance(0.15) else self.tensor(scope)

    def with_sizes(self, term, indices, symbol):
        """Joins it with a tensor that tells the sizes that it does not."""
        missing = "".join(index for index in indices if index not in term.sized)
        return nt.binary(symbol, term, self.new_input(missing)) if missing else term

    def reduction(self, scope, depth):
        indices = self.new_indices(scope, pick(self.rng, [1, 1, 1, 2]))
        if not indices:
            raise ValueError("no room for another index")
        name = pick(self.rng, ["sum"] * 8 + ["mean", "mean", "max", "max", "min", "prod"])
        inner = scope + indices
        body = self.expression(inner, depth - 1)
        for _ in range(pick(self.rng, [0, 1, 1, 2])):
            symbol = "*" if name == "sum" and self.chance(0.8) else pick(self.rng, "+-*/")
            body = nt.binary(symbol, body, self.tensor(inner))
        body = self.with_sizes(body, indices, "*")
        axes = [INDICES.index(index) for index in indices]
        return nt.reduction(name, indices, axes, self.shape_of(indices), body)

    def use_of_earlier_result(self, scope):
        """Reduces, alone or in a product, over the axes that it leaves out of the scope."""
        name, indices = pick(self.rng, self.assigned), ""
        for size in self.tensors[name].value.shape:
            fitting = [i for i in INDICES if self.sizes[i] == size and i not in indices]
            kept = [index for index in fitting if index in scope and self.chance(0.7)]
            indices += pick(self.rng, kept or fitting)
        term, reduced = self.element(name, indices), "".join(i for i in indices if i not in scope)
        if self.chance(0.3):
            term = nt.unary(pick(self.rng, ["exp", "tanh", "abs"]), term)
        if not reduced:
            return term
        fits = [
            i for i in scope if i not in indices and self.steps_of(indices + i) <= self.most_steps
        ]
        others = pick(self.rng, [*fits, ""])
        if self.chance(0.5):
            term = nt.binary(pick(self.rng, "***+-"), term, self.new_input(reduced + others))
        axes = [INDICES.index(index) for index in reduced]
        kind = pick(self.rng, ["sum", "sum", "mean", "max"])
        return nt.reduction(kind, reduced, axes, self.shape_of(reduced), term)

    def comparison(self, scope, depth):
        symbol = pick(self.rng, ["<", "<=", ">", ">=", "==", "!="])
        if scope and self.chance(0.3):
            right = nt.binary(pick(self.rng, "+-*"), self.position(scope), self.number())
            return nt.binary(symbol, self.position(scope), right)
        return nt.binary(symbol, *(self.expression(scope, depth - n) for n in (1, 2)))

    def operation(self, scope, depth):
        rng = self.rng

        def operand():
            return self.expression(scope, depth - int(rng.integers(1, 3)))

        match rng.integers(20):
            case 0 | 1 | 2 | 3 | 4 | 5:
                return self.reduction(scope, depth)
            case 6 | 7:
                return nt.unary(pick(rng, ["exp", "tanh", "sqrt", *nt.ANALYTIC]), operand())
            case 8:
                return nt.unary(pick(rng, list(nt.FUNCTIONS)), operand())
            case 9:
                exponent = literal(pick(rng, EXPONENTS)) if self.chance(0.8) else operand()
                return nt.binary("**", operand(), exponent)
            case 10:
                condition = self.comparison(scope, depth) if self.chance(0.8) else operand()
                return nt.where(condition, operand(), operand())
            case 11:
                return self.comparison(scope, depth) if self.chance(0.5) else nt.negative(operand())
            case 12 if self.chance(0.5):
                return nt.cast(np.dtype(pick(rng, DTYPES)), operand())
        return nt.binary(pick(rng, [*"++--***/", "max", "min"]), operand(), operand())

    def expression(self, scope, depth):
        """Tries again where NumPy refuses it, or where it leaves too little to compare."""
        for _ in range(3 if depth > 0 else 0):
            with contextlib.suppress(*REFUSALS):
                term = self.operation(scope, depth)
                is_huge = term.strength == nt.WEAK and not abs(term.value) < nt.LARGEST
                if not is_huge and np.isinf(term.error).sum() <= 0.3 * np.size(term.error):
                    return term
        return self.leaf(scope)

    def target(self):
        """A new name, or one whose tensor is read already; the name of an input is then written."""
        names = [name for name in self.tensors if self.mentions(name)]
        if names and self.chance(0.2):
            name = pick(self.rng, names)
            if name not in self.arguments or self.is_free_to_write(self.arguments[name], name):
                return name, self.indices_for(self.tensors[name].value.shape, INDICES)
        indices = self.new_indices(
            "",
            pick(
                self.rng, [2, 2, 3] if self.is_large and not self.lines else [0, 1, 1, 2, 2, 2, 3]
            ),
        )
        if indices and self.chance(0.03) and self.steps_of(indices) < 300:
            indices += pick(self.rng, indices)
        return f"t{len(self.lines)}", indices

    def is_free_to_write(self, array, name):
        others = [self.arguments.get(other) for other in self.assigned if other != name]
        is_taken = any(other is not None and np.may_share_memory(array, other) for other in others)
        return array.flags.writeable and not is_taken

    def add_destination(self, name, shape, dtype):
        """Memory of its own, or that of an input."""
        for other, array in shuffled_list(self.rng, list(self.arguments.items())):
            if not isinstance(array, np.ndarray) or not self.is_free_to_write(array, name):
                continue
            views = [array, array, array.T, np.flip(array) if array.ndim else array]
            view = pick(self.rng, views)
            if (
                view.shape == shape
                and np.can_cast(dtype, view.dtype, "same_kind")
                and other != name
            ):
                self.arguments[name] = view
                return
        other_type = pick(self.rng, DTYPES)
        if self.chance(0.3) and np.can_cast(dtype, other_type, "same_kind"):
            dtype = other_type
        self.arguments[name], self.memory[name] = random_layout(self.rng, shape, dtype)

    def statement(self, depth):
        try:
            name, indices = self.target()
            scope, shape = "".join(dict.fromkeys(indices)), self.shape_of(indices)
            term = self.expression(scope, depth)
            for _ in range(pick(self.rng, [0, 1, 1, 2]) if self.assigned else 0):
                term = nt.binary(pick(self.rng, "+-*"), term, self.use_of_earlier_result(scope))
            term = self.with_sizes(term, scope, "+")
            adds = name in self.tensors and self.chance(0.6)
            text = f"{name}[{','.join(indices)}] {'+=' if adds else '='} {term.text}"
            if adds:
                term = nt.binary("+", self.element(name, indices), term)
            if name in self.arguments:
                term = self.for_destination(term, name)
        except REFUSALS:
            return
        self.lines.append(text)
        if name not in self.tensors and term.strength != nt.WEAK and self.chance(0.3):
            self.add_destination(name, shape, term.dtype)
            term = self.for_destination(term, name)

        earlier = self.tensors[name] if adds else Stored(np.zeros(shape), np.zeros(shape))
        stored = Stored(earlier.value.astype(term.dtype), earlier.error.copy())
        stored.error += nt.rounding(stored.value, 1) if earlier.value.dtype != term.dtype else 0
        in_order = "".join(index for index in INDICES if index in scope)
        spread = [self.sizes[index] if index in scope else 1 for index in INDICES]
        for whole, part in [(stored.value, term.value), (stored.error, term.error)]:
            part = np.broadcast_to(part, spread).reshape(self.shape_of(in_order))
            (np.einsum(f"{indices}->{in_order}", whole) if indices else whole)[...] = part
        self.tensors[name] = Stored(stored.value, np.asarray(stored.error))
        self.assigned.append(name)

    def for_destination(self, term, name):
        dtype = self.arguments[name].dtype.newbyteorder("=")
        source = np.result_type(term.value, dtype) if term.strength == nt.WEAK else term.dtype
        if not np.can_cast(source, dtype, "same_kind"):
            raise TypeError("the destination does not take it")
        return replace(nt.cast(dtype, term), text=term.text)


def shuffled_list(rng, items):
    return [items[n] for n in rng.permutation(len(items))]


def check_values(name, got, wanted):
    """Returns the share of the elements that could be compared."""
    got, value = np.asarray(got), wanted.value
    assert (got.shape, got.dtype.newbyteorder("=")) == (value.shape, value.dtype), name
    if value.dtype.kind in "fc":
        is_right = np.abs(nt.widened(got) - nt.widened(value)) <= 2 * wanted.error
    else:
        is_right = got == value
    is_known = np.isfinite(wanted.error)
    wrong = np.argwhere(np.atleast_1d(is_known & ~is_right))
    if len(wrong):
        at = tuple(wrong[0].tolist())[: got.ndim]
        raise AssertionError(
            f"{name} is wrong in {len(wrong)} of {got.size} elements: at {at} it is {got[at]}, "
            f"not {value[at]} within {wanted.error[at]:.3g}"
        )
    return is_known.mean() if got.size else 1


def plan_in_less_memory(es, case):
    """A limit cuts even a small program into blocks."""
    plan = es.plan(case.text, case.arguments)
    limit = plan.workspace_bytes // pick(case.rng, [1, 2, 5, 20])
    with contextlib.suppress(MemoryError):
        plan = es.plan(case.text, case.arguments, memory_limit=limit)
        assert plan.workspace_bytes <= limit
    return plan


def check(es, case, seed):
    arrays = {n: a for n, a in case.arguments.items() if isinstance(a, np.ndarray)}
    written = {name: array for name, array in arrays.items() if name in case.assigned}
    untouched = {
        name: array.copy()
        for name, array in arrays.items()
        if not any(np.may_share_memory(array, other) for other in written.values())
    }
    if seed % 3 == 0:
        got = plan_in_less_memory(es, case)(*case.arguments.values())
    else:
        got = es.compute(case.text, **case.arguments)

    results = dict(zip(case.returned, got if len(case.returned) > 1 else [got], strict=True))
    for name, result in results.items():
        assert result is written[name] if name in written else result.flags.c_contiguous
    shares = [check_values(n, got, case.tensors[n]) for n, got in (results | written).items()]
    for name, copy in untouched.items():
        np.testing.assert_array_equal(arrays[name], copy, f"{name} was written to")
    for name, memory in case.memory.items():
        raw = arrays[name].view(f"V{arrays[name].itemsize}")
        raw[...] = np.void(bytes([GAP_BYTE]) * raw.itemsize)
        assert np.all(memory == GAP_BYTE), f"bytes beside the elements of {name} were written"
    return np.mean(shares)


def main(first_seed, count, device=None):
    warnings.simplefilter("ignore", RuntimeWarning)
    target, es = through_device.choose(device)
    shares = []
    failures = count_failures(
        target,
        first_seed,
        count,
        lambda seed: Case(seed, is_large=seed % 20 == 0),
        lambda case, seed: shares.append(check(es, case, seed)),
    )
    # Elements that rounding could change at will are not compared, so they must stay few.
    return 1 if failures or np.mean(shares) < 0.85 else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
