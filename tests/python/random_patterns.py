"""Checks the patterns that the fuser knows, in odd forms, against NumPy in double precision.

    python tests/python/random_patterns.py FIRST_SEED COUNT [DEVICE]

Random expressions almost never make a variance or a softmax. Here each seed takes such a program,
and varies its operands (scalars, missing axes, halves), sizes, destinations and memory limit.
"""

import ast
import contextlib
import math
import re
import sys

import ml_dtypes
import numpy as np

import einsmith as es
from random_cases import count_failures, pick, random_layout
from through_device import on_device

MEAN = "m[i] = mean[j](x[i,j]); "
PATTERNS = [
    MEAN + "v[i] = mean[j]((x[i,j] - m[i]) ** 2)",
    MEAN
    + "v[i] = sum[j]((x[i,j] - m[i]) ** 2) / a[i]; y[i,j] = (x[i,j] - m[i]) / (v[i] + 1) + b[j]",
    "m[] = mean[i,j](x[i,j]); v[] = mean[i,j]((x[i,j] - m[]) ** 2)",
    "m[i] = sum[j,k](x[j,i,k]) / a[] / 9e6; v[i] = sum[j,k]((x[j,i,k] - m[i]) ** 2)",
    "m[i] = mean[j](f64(x[i,j])); v[i] = mean[j]((f64(x[i,j]) - m[i]) ** 2 * a[j])",
    "e[i,j] = exp(x[i,j] * a[j] - max[k](x[i,k])); y[i,j] = e[i,j] / mean[k](e[i,k])",
    "m[i] = max[j](x[i,j] + a[j]); y[i] = m[i] + log(sum[j](exp(x[i,j] + a[j] - m[i])))",
    "n[i] = sqrt(mean[j](x[i,j] ** 2)); y[j,i] = x[i,j] / n[i] * a[j]",
    "r[i] = mean[j](x[i,j]); s[j] = mean[i](x[i,j] / r[i]); y[i,j] = x[i,j] / r[i] / s[j] + a[i,j]",
    "y[i,j] = relu(sum[k](a[i,k] * b[k,j]) * c[i] + d[j])",
    "y[i,j] = sum[k]((a[i,k] + c[k]) * d[i] * -b[k,j] / x[k])",
    "y[i,j] = sum[k](a[i,k] * b[k,j] - c[i,k] * d[k,j] / 50)",
    "t[i,k] = sum[j](a[i,j] * b[j,k]); y[i,l] = mean[k](t[i,k] * c[k,l])",
    "t[i,j] = mean[k](a[i,k] * b[j,k]); y[i] = sum[j](exp(t[i,j]) * c[j])",
    "y[i,j] = min[k](a[i,k] + b[k,j]) + c[i,j]",
    "t[i,j] = exp(-mean[k]((a[i,k] - b[j,k]) ** 2)); r[i] = sum[j](t[i,j]);"
    " y[j] = max[i](t[i,j] / r[i])",
    "s[i,j] = where(j <= i, mean[k](a[i,k] * b[j,k]), -inf); e[i,j] = exp(s[i,j] - max[l](s[i,l]));"
    " y[i,l] = sum[j](e[i,j] * c[j,l]) / sum[j](e[i,j])",
    "y[l,i,j] = sum[k](a[l,i,k] * b[l,k,j]); z[l] = max[i,j](y[l,i,j] * c[j])",
    "y[] = sum[i,j](a[i] * x[i,j] * b[j]) / sum[k](c[k] * c[k])",
    "t[i,j] = x[i,j] * exp(a[j]) + b[i]; u[j,i] = t[i,j] * c[]; y[i] = min[j](t[i,j] + u[j,i])",
    "p[i] = prod[k](where(k <= 4, a[i,k], 1)); y[i,i] = p[i] * b[i]",
    "y[i,j] = sum[k](a[i,k] * b[k,j]); y[i,j] += c[j] * max[k](y[i,k]); z[j] = mean[i](y[i,j])",
]
INDICES = "ijkl"
ELEMENT = re.compile(r"\b(\w)\[([\w,]*)\]")
SIZES = [1, 1, 2, 3, 5, 8, 16, 17, 33, 64, 100, 256, 1000, 1031]
HALVES = [np.dtype(np.float16), np.dtype(ml_dtypes.bfloat16)]
FLOATS = [*HALVES, *map(np.dtype, ["float32", "float32", "float64", "float64"])]
NAMES = {
    **{name: getattr(np, name) for name in ("exp", "log", "sqrt", "where", "inf")},
    "relu": lambda x: np.maximum(x, 0),
    "f64": lambda x: x,
}
OPERATORS = {
    ast.Add: np.add,
    ast.Sub: np.subtract,
    ast.Mult: np.multiply,
    ast.Div: np.divide,
    ast.Pow: np.power,
}


class NoSuchProgram(Exception):
    """The changes left an index without a size, or made sizes disagree."""


def letters(node):
    return "".join(name.id for name in ast.walk(node.slice) if isinstance(name, ast.Name))


class Oracle:
    """Each index has an axis of its own."""

    def __init__(self, arguments):
        self.tensors = {name: np.array(value, float) for name, value in arguments.items()}

    def sizes_in(self, nodes, indices):
        found = {index: set() for index in indices}
        for node in (inner for outer in nodes for inner in ast.walk(outer)):
            if isinstance(node, ast.Subscript) and node.value.id in self.tensors:
                for index, size in zip(
                    letters(node), self.tensors[node.value.id].shape, strict=True
                ):
                    found.get(index, set()).add(size)
        if not all(found.values()):
            raise NoSuchProgram
        return {index: max(sizes) for index, sizes in found.items()}

    def value(self, node, sizes):
        match node:
            case ast.Constant(number):
                return number
            case ast.Name(name) if name in sizes:
                return np.arange(sizes[name]).reshape([-1 if i == name else 1 for i in INDICES])
            case ast.Name(name):
                return NAMES.get(name, self.tensors.get(name))
            case ast.Subscript(ast.Name(name)):
                kept = "".join(index for index in INDICES if index in letters(node))
                array = np.einsum(f"{letters(node)}->{kept}", self.tensors[name])
                return np.expand_dims(array, [n for n, i in enumerate(INDICES) if i not in kept])
            case ast.UnaryOp(_, x):
                return -self.value(x, sizes)
            case ast.BinOp(x, op, y):
                return OPERATORS[type(op)](self.value(x, sizes), self.value(y, sizes))
            case ast.Compare(x, [ast.LtE()], [y]):
                return self.value(x, sizes) <= self.value(y, sizes)
            case ast.Call(ast.Subscript(ast.Name(name)) as head, [body]):
                terms = self.value(body, sizes | self.sizes_in([body], letters(head)))
                axes = tuple(map(INDICES.index, letters(head)))
                return getattr(np, name)(terms, axes, keepdims=True)
        return NAMES[node.func.id](*(self.value(x, sizes) for x in node.args))

    def run(self, line, destination):
        [statement] = ast.parse(line.replace("[]", "[()]")).body
        adds = isinstance(statement, ast.AugAssign)
        target = statement.target if adds else statement.targets[0]
        name, indices = target.value.id, letters(target)
        sizes = self.sizes_in([statement if adds or destination else statement.value], indices)
        shape = tuple(sizes[index] for index in indices)
        if (adds or destination) and shape != self.tensors[name].shape:
            raise NoSuchProgram
        kept = "".join(index for index in INDICES if index in indices)
        value = np.broadcast_to(
            self.value(statement.value, sizes), [sizes.get(i, 1) for i in INDICES]
        )
        whole = self.tensors[name].copy() if adds else np.zeros(shape)
        part = np.einsum(f"{indices}->{kept}", whole) if indices else whole
        part += value.reshape(part.shape)
        self.tensors[name] = whole


class Case:
    def __init__(self, rng, most_steps):
        self.rng, text = rng, pick(rng, PATTERNS)
        self.lines = text.split("; ")
        self.choose_sizes(
            sorted(set("".join(i for _, i in ELEMENT.findall(text))) - {","}), most_steps
        )
        assigned = [line[0] for line in self.lines]
        self.dtypes = [pick(rng, FLOATS) for _ in range(pick(rng, [1, 1, 1, 2]))]
        self.arguments, self.written, self.aliases = {}, [], {}
        for name, indices in dict(reversed(ELEMENT.findall(text))).items():
            if name not in assigned:
                self.add_input(name, indices.replace(",", ""))
        for name in dict.fromkeys(assigned):
            if self.chance(0.3):
                self.add_destination(name)
        oracle = Oracle(self.arguments)
        for line in self.lines:
            oracle.run(line, line[0] in self.written)
        self.wanted = oracle.tensors
        self.returned = assigned[-1:]
        if self.chance(0.4):
            self.returned = list(map(str, rng.permutation(sorted(set(assigned)))))
        if any(np.abs(self.wanted[name]).max() > 6e4 for name in assigned) and self.has_halves():
            raise NoSuchProgram
        self.text = "\n".join([*self.lines, "return " + ", ".join(self.returned)])

    def __str__(self):
        def show(value):
            if isinstance(value, np.ndarray):
                return f"{value.dtype} shape {value.shape} strides {value.strides}"
            return repr(value)

        return "\n  ".join([self.text, *(f"{n}: {show(a)}" for n, a in self.arguments.items())])

    def chance(self, probability):
        return self.rng.random() < probability

    def has_halves(self):
        return any(dtype in HALVES for dtype in self.dtypes)

    def choose_sizes(self, indices, most_steps):
        """Often one is very long, which leaves the others short."""
        sizes = [pick(self.rng, SIZES) for _ in indices]
        if self.chance(0.2):  # so that a destination can be an input
            sizes = sizes[:1] * len(sizes)
        if self.chance(0.35):
            sizes = [pick(self.rng, [1, 2, 3, 8, 17]) for _ in indices]
            sizes[0] = most_steps // math.prod(sizes[1:]) // 128 * 128 + pick(
                self.rng, [128, 128, 1]
            )
        elif math.prod(sizes) > most_steps:
            raise NoSuchProgram
        self.sizes = dict(zip(indices, map(int, self.rng.permutation(sizes)), strict=True))
        # A pattern may read one axis through two indices.
        for name, _ in ELEMENT.findall("; ".join(self.lines)):
            uses = [
                i.split(",") for n, i in ELEMENT.findall("; ".join(self.lines)) if n == name and i
            ]
            for use in uses:
                self.sizes |= {i: self.sizes[first] for i, first in zip(use, uses[0], strict=True)}
        for line in self.lines:
            scopes = re.findall(r"\w\[([\w,]*)\]", line)
            if math.prod(self.sizes[i] for i in set("".join(scopes)) - {","}) > 4 * most_steps:
                raise NoSuchProgram
        if "y[i,i]" in self.lines[-1] and self.sizes["i"] ** 2 > most_steps:
            raise NoSuchProgram

    def array(self, shape):
        """Its values are positive, so that sums do not cancel."""
        dtype = pick(self.rng, self.dtypes)
        return laid_out(self.rng, (self.rng.random(shape) + 0.25).astype(dtype))

    def add_input(self, name, indices):
        axes = list(range(len(indices)))
        if self.chance(0.25):
            axes = [axis for axis in axes if self.chance(0.4)]
        shape = [self.sizes[indices[axis]] for axis in axes]
        stored = [1 if self.chance(0.1) else size for size in shape]
        value = self.array(stored)
        if self.chance(0.3):
            value = np.broadcast_to(value, shape)
        is_bare = not axes and self.chance(0.7)
        self.arguments[name] = pick(self.rng, [float(value), value[()], 2]) if is_bare else value

        def shorten(match):
            own = match[1].split(",")
            return name if is_bare else f"{name}[{','.join(own[axis] for axis in axes)}]"

        self.lines = [re.sub(rf"\b{name}\[(.*?)\]", shorten, line) for line in self.lines]

    def add_destination(self, name):
        n = [line[0] for line in self.lines].index(name)
        shape = tuple(self.sizes[i] for i in ELEMENT.match(self.lines[n])[2].split(",") if i)
        turn = pick(self.rng, [np.asarray, np.transpose])
        alike = [
            other
            for other, array in self.arguments.items()
            if isinstance(array, np.ndarray)
            and turn(array).shape == shape
            and array.flags.writeable
            if other not in self.written and not self.aliases
        ]
        self.arguments[name] = self.array(shape)
        if alike and self.chance(0.7):
            other = pick(self.rng, alike)
            self.arguments[name] = turn(self.arguments[other])
            self.aliases[name] = other, turn is np.transpose
        self.written.append(name)
        if self.chance(0.4):
            self.lines[n] = self.lines[n].replace(" = ", " += ", 1)


def laid_out(rng, values):
    """The same values, with random strides."""
    array, _ = random_layout(rng, values.shape, f"u{values.itemsize}")
    array = array.view(array.dtype.newbyteorder("=")).view(values.dtype)
    array[...] = values
    return array


def place(case, device):
    """A new copy of each array, with other strides."""
    copies = dict(case.arguments)
    for name, value in case.arguments.items():
        if name in case.aliases:
            other, is_turned = case.aliases[name]
            copies[name] = es.transpose(copies[other]) if is_turned else copies[other]
        elif isinstance(value, np.ndarray):
            copies[name] = (
                on_device(case.rng, value, device) if device else laid_out(case.rng, value)
            )
    return copies


def check(case, device):
    rng = case.rng
    given = place(case, device) if device else case.arguments
    if case.chance(0.5):
        got = es.compute(case.text, **given)
    else:
        plan = es.plan(case.text, given)
        with contextlib.suppress(MemoryError):
            limit = plan.workspace_bytes // pick(rng, [1, 2, 5, 20])
            plan = es.plan(case.text, given, memory_limit=limit)
            assert plan.workspace_bytes <= limit
        try:
            got = plan(**(other := place(case, device)))
            given = other
        except MemoryError:  # other strides may need more
            got = plan(**given)

    results = dict(zip(case.returned, got if len(case.returned) > 1 else [got], strict=True))
    results |= {name: given[name] for name in case.written}
    results = {
        n: r.to("cpu").numpy() if isinstance(r, es.Tensor) else r for n, r in results.items()
    }
    rounded = [np.asarray(result).dtype for result in results.values()]
    eps = max(
        *(4 * float(ml_dtypes.finfo(dtype).eps) for dtype in rounded),
        *(1e-11 if dtype == np.float64 else 1e-4 for dtype in case.dtypes),
    )
    for name, result in results.items():
        wanted = case.wanted[name]
        atol = eps * max(np.abs(wanted).max(), 1)
        np.testing.assert_allclose(
            np.asarray(result, float), wanted, 0, atol, err_msg=name, strict=True
        )


def random_case(seed, device):
    rng = np.random.default_rng(seed)
    # Only the largest are cut into tiles and blocks.
    most_steps = (100_000 if device else 2_500_000) if seed % 8 == 0 else 40_000
    while True:
        with contextlib.suppress(NoSuchProgram):
            return Case(rng, most_steps)


def main(first_seed, count, device=None):
    failures = count_failures(
        device or es.info()["target"],
        first_seed,
        count,
        lambda seed: random_case(seed, device),
        lambda case, _: check(case, device),
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
