"""Checks seeded random expressions against NumPy's plain loops, on the target in use.

    EINSMITH_TARGET=avx2 python tests/python/random_cases.py FIRST_SEED COUNT [DEVICE]

Each seed is one case. A failure prints its seed, subscripts and layouts.
"""

import ctypes
import math
import mmap
import sys
import traceback
from dataclasses import dataclass, field

import numpy as np

import through_device
from support import DTYPES, INEXACT_DTYPES, whole_numbers

LABELS = "abcdeXYZ"
SMALL_SIZES = [1, 2, 2, 3, 3, 4, 5, 6, 7]
# Register tiles are up to 31 rows by 1 to 4 vectors of 2 to 16 lanes. Cache blocks are larger.
TILE_SIZES = [*range(8, 34), 47, 48, 49, 63, 64, 65, 95, 96, 97]
BLOCK_SIZES = [127, 128, 129, 191, 255, 256, 257, 383, 385, 509, 513, 1031]
GAP_BYTE = 0x5A
LIBC, PROT_NONE = ctypes.CDLL(None), 0


@dataclass
class Case:
    subscripts: str
    operands: list
    exact: bool
    options: dict = field(default_factory=dict)
    out_memory: np.ndarray | None = None

    def __str__(self):
        def show(value):
            if isinstance(value, np.ndarray):
                return f"{value.dtype.str} shape {value.shape} strides {value.strides}"
            return value

        lines = [f"operand {show(operand)}" for operand in self.operands]
        lines += [f"{name} = {show(value)}" for name, value in self.options.items()]
        return "\n  ".join([self.subscripts, *lines])


def pick(rng, items):
    return items[rng.integers(len(items))]


def shuffled(rng, labels):
    return "".join(labels[n] for n in rng.permutation(len(labels)))


def any_terms(rng):
    """Anything goes: scalars, diagonals, labels summed in one operand or shared by all."""
    labels = LABELS[: rng.integers(1, 7)]
    terms = []
    for _ in range(rng.integers(1, 5)):
        term = shuffled(rng, labels)[: rng.integers(0 if rng.random() < 0.3 else 1, 5)]
        if term and rng.random() < 0.15:
            term = shuffled(rng, term + pick(rng, term))
        terms.append(term)
    kept = [label for label in sorted(set("".join(terms))) if rng.random() < 0.55]
    return terms, shuffled(rng, kept)


def product_terms(rng):
    """Matrix products with one or two labels in each role, and perhaps a batch label."""
    labels = iter(shuffled(rng, LABELS))
    m, n, k = ("".join(next(labels) for _ in range(pick(rng, [1, 1, 2]))) for _ in range(3))
    batch = next(labels) if rng.random() < 0.4 else ""
    if batch and rng.random() < 0.4:  # the batch label has unit stride throughout
        return [shuffled(rng, m + k) + batch, shuffled(rng, k + n) + batch], m + n + batch
    terms = [shuffled(rng, batch + m + k), shuffled(rng, batch + k + n)]
    return terms, shuffled(rng, batch + m + n)


def random_sizes(rng, terms, most_steps):
    labels = sorted(set("".join(terms)))
    # An operand with a diagonal is larger than the steps that read it.
    powers = {label: max(term.count(label) for term in terms) for label in labels}
    sizes = {}
    for label in shuffled(rng, labels):
        room = most_steps // math.prod(size ** powers[known] for known, size in sizes.items())
        choices = pick(rng, [SMALL_SIZES, TILE_SIZES, TILE_SIZES, BLOCK_SIZES])
        fitting = [size for size in choices if size ** powers[label] <= room]
        small = [size for size in SMALL_SIZES if size ** powers[label] <= room]
        sizes[label] = pick(rng, fitting or small)
    if labels and rng.random() < 0.04:
        sizes[pick(rng, labels)] = 0
    return sizes


def guarded_bytes(least):
    """Whole pages between two unreadable ones: sanitizers do not see generated code."""
    size = (least // mmap.PAGESIZE + 1) * mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, size + 2 * mmap.PAGESIZE, mmap.MAP_PRIVATE), np.uint8)
    for guard in pages[: mmap.PAGESIZE], pages[-mmap.PAGESIZE :]:
        assert LIBC.mprotect(guard.ctypes, ctypes.c_size_t(guard.size), PROT_NONE) == 0
    return pages[mmap.PAGESIZE : -mmap.PAGESIZE]


def random_layout(rng, shape, dtype):
    """A writable array, mostly right beside an unreadable page, and the bytes that it lies in."""
    dtype = np.dtype(dtype)
    plain = rng.random() < 0.5
    if not plain and rng.random() < 0.08:
        dtype = dtype.newbyteorder()
    stride = dtype.itemsize + (not plain and rng.random() < 0.08)
    strides = [0] * len(shape)
    for axis in reversed(range(len(shape))) if plain else rng.permutation(len(shape)):
        step = 1 if plain else pick(rng, [1, 1, 1, 1, 1, -1, -1, 2, -2])
        strides[axis] = stride * step
        stride *= abs(step) * max(shape[axis], 1) + (not plain and rng.random() < 0.2)
    reaches = [stride * max(size - 1, 0) for stride, size in zip(strides, shape, strict=True)]
    span = sum(map(abs, reaches)) + dtype.itemsize
    memory = guarded_bytes(span + 64)
    memory[...] = GAP_BYTE
    start = pick(rng, [0, 0, *[memory.size - span] * 4, rng.integers(1, 64)])
    offset = start - sum(reach for reach in reaches if reach < 0)
    return np.ndarray(shape, dtype, memory, offset, strides), memory


def random_operand(rng, shape, dtype, exact):
    stored = tuple(min(size, 1) if rng.random() < 0.05 else size for size in shape)
    array, _ = random_layout(rng, stored, dtype)
    if exact or array.dtype.kind not in "fc":
        array[...] = whole_numbers(stored, dtype, rng)
    else:
        array[...] = rng.standard_normal(stored)
        if array.dtype.kind == "c":
            array.imag = rng.standard_normal(stored)
    return array if stored == shape else np.broadcast_to(array, shape)


def random_subscripts(rng, terms, output):
    """Writes the output implicitly, or one label as an ellipsis, now and then."""
    if rng.random() < 0.1:
        return ",".join(terms)
    text = f"{','.join(terms)}->{output}"
    single = [label for label in output if all(term.count(label) < 2 for term in terms)]
    return text.replace(pick(rng, single), "...") if single and rng.random() < 0.15 else text


def numpy_einsum(subscripts, operands):
    """Given an empty operand, `numpy.einsum` may write past its result, so it gets none."""
    if all(operand.size for operand in operands):
        return np.einsum(subscripts, *operands, optimize=False)

    def shape_with(size_for_zero):
        shapes = [[size or size_for_zero for size in operand.shape] for operand in operands]
        return np.einsum(subscripts, *(np.zeros(shape, bool) for shape in shapes)).shape

    shape = [a if a == b else 0 for a, b in zip(shape_with(1), shape_with(2), strict=True)]
    return np.zeros(shape, np.result_type(*operands))


def random_case(seed, most_steps):
    rng = np.random.default_rng(seed)
    terms, output = pick(rng, [any_terms, product_terms])(rng)
    limit = pick(rng, [most_steps // 100, most_steps // 10, most_steps])
    sizes = random_sizes(rng, terms, limit)
    usual = pick(rng, pick(rng, [DTYPES, INEXACT_DTYPES]))
    mixed, exact = rng.random() < 0.15, rng.random() < 0.7
    operands = []
    for term in terms:
        own = {label: 1 if rng.random() < 0.04 else sizes[label] for label in sorted(set(term))}
        dtype = pick(rng, DTYPES) if mixed else usual
        operands.append(random_operand(rng, tuple(own[label] for label in term), dtype, exact))
    case = Case(random_subscripts(rng, terms, output), operands, exact)

    promoted = np.result_type(*operands)
    wider = [dtype for dtype in DTYPES if np.can_cast(promoted, dtype)]
    roll = rng.random()
    if roll < 0.4:
        shape = numpy_einsum(case.subscripts, operands).shape
        dtype = pick(rng, wider) if rng.random() < 0.2 else promoted
        case.options["out"], case.out_memory = random_layout(rng, shape, dtype)
    elif roll < 0.5:
        case.options["dtype"] = pick(rng, wider)
    if rng.random() < 0.4:
        case.options["order"] = pick(rng, "CF")
    if rng.random() < 0.1:
        case.options["optimize"] = False
    return case


def check_values(case, got, dtype):
    def plain_loops(operands, dtype):
        copies = [operand.astype(dtype, order="C") for operand in operands]
        return numpy_einsum(case.subscripts, copies)

    if case.exact or dtype.kind not in "fc":
        wanted = plain_loops(case.operands, dtype)
        assert got.shape == wanted.shape
        np.testing.assert_array_equal(got, wanted)
        return
    wide = np.clongdouble if dtype.kind == "c" else np.longdouble
    wanted = plain_loops(case.operands, wide)
    magnitude = plain_loops([np.abs(operand.astype(wide)) for operand in case.operands], float)
    assert np.shape(got) == np.shape(wanted)
    # The errors of a broadcast operand's equal terms add up, through a whole block of the sum.
    assert np.all(np.abs(got - wanted) <= 256 * np.finfo(dtype).eps * magnitude)


def check(es, case):
    before = [operand.copy() for operand in case.operands]
    got = es.einsum(case.subscripts, *case.operands, **case.options)

    out = case.options.get("out")
    if out is None:
        dtype = np.dtype(case.options.get("dtype") or np.result_type(*case.operands))
        assert got.dtype == dtype
        assert isinstance(got, np.ndarray if got.ndim else np.generic)
        assert got.flags[case.options["order"]] if "order" in case.options else True
    else:
        dtype = out.dtype.newbyteorder("=")
        assert got is out
    check_values(case, got, dtype)

    for operand, copy in zip(case.operands, before, strict=True):
        np.testing.assert_array_equal(operand, copy, "an operand was written to")
    if out is not None:
        raw = out.view(f"V{out.itemsize}")
        raw[...] = np.void(bytes([GAP_BYTE]) * out.itemsize)
        assert np.all(case.out_memory == GAP_BYTE), "bytes beside the elements of out were written"


def count_failures(target, first_seed, count, make_case, check_case):
    failures = 0
    for seed in range(first_seed, first_seed + count):
        case = make_case(seed)
        print(f"seed {seed}", file=sys.stderr, flush=True)  # the last line names a crash
        try:
            check_case(case, seed)
        except Exception:
            failures += 1
            print(f"seed {seed}: {case}\n{traceback.format_exc(limit=-2)}", flush=True)
    print(f"{target}: {count - failures} of {count} cases are right")
    return failures


def main(first_seed, count, device=None):
    target, es = through_device.choose(device)
    most_steps = 200_000 if device or target.startswith("portable") else 3_000_000
    failures = count_failures(
        target,
        first_seed,
        count,
        lambda seed: random_case(seed, most_steps),
        lambda case, _: check(es, case),
    )
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
