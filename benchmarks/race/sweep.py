#!/usr/bin/env python3
"""Prints seeded random contractions, or index programs, as a file of cases for race.py."""

import argparse
import functools
import itertools
import json
import math
import random
import string
from typing import Any

from random_programs import draw_program

# How many labels each kind has in each role: in the left input and the output, in the right input
# and the output, in both inputs, in all three, and in the left input alone.
ROLES = ("rows", "columns", "summed", "batch", "own")
KINDS = {
    "product": ([1], [1], [1], [0], [0]),
    "contraction": ([1, 2, 3], [1, 2, 3], [1, 2], [0], [0]),
    "batched": ([1, 2], [1, 2], [1, 2], [1, 2], [0]),
    "batch_last": ([1], [1], [1], [1], [0]),
    "vector": ([1, 2, 3], [0], [1, 2], [0, 0, 1], [0]),
    "outer": ([1, 2], [1, 2], [0], [0, 0, 1], [0]),
    "dot": ([0], [0], [1, 2, 3], [0, 1, 2], [0]),
    "hadamard": ([0, 1], [0], [0], [1, 2, 3], [0]),
    "sum": ([0, 1, 2], [0], [0], [0], [1, 2]),
    "transpose": ([2, 3, 4, 5], [0], [0], [0], [0]),
}
WEIGHTS = (2, 5, 3, 1, 2, 1, 1, 1, 1, 1)
DTYPES = {"f32": 4, "f64": 8, "c64": 8, "c128": 16}
LEAST_POINTS, MOST_POINTS = 1e3, 2e10
MOST_BYTES = 400e6


def next_prime(number: int) -> int:
    while any(number % factor == 0 for factor in range(2, math.isqrt(number) + 1)):
        number += 1
    return number


def draw_sizes(rng: random.Random, labels: str, most_points: float = MOST_POINTS) -> dict[str, int]:
    """Uneven shares of a number of points that is uniform in its logarithm."""
    log_points = rng.uniform(math.log(LEAST_POINTS), math.log(most_points))
    shares = [rng.uniform(0.15, 1) for _ in labels]
    style = rng.choice(["any", "any", "prime", "power of two"])
    sizes = {}
    for label, share in zip(labels, shares, strict=True):
        size = max(2, round(math.exp(log_points * share / sum(shares))))
        if style == "power of two":
            size = 2 ** round(math.log2(size))
        sizes[label] = next_prime(size) if style == "prime" else size
    return sizes


def draw_terms(rng: random.Random, kind: str) -> tuple[list[str], str]:
    letters = iter(string.ascii_lowercase)
    role = {
        name: "".join(next(letters) for _ in range(rng.choice(counts)))
        for name, counts in zip(ROLES, KINDS[kind], strict=True)
    }
    batch_is_anywhere = kind != "batch_last" and rng.random() < 0.4

    def term(labels: str) -> str:
        if batch_is_anywhere:
            labels += role["batch"]
        shuffled = "".join(rng.sample(labels, len(labels)))
        if batch_is_anywhere:
            return shuffled
        return shuffled + role["batch"] if kind == "batch_last" else role["batch"] + shuffled

    inputs = [term(role["rows"] + role["summed"] + role["own"])]
    if kind not in ("sum", "transpose"):
        inputs.append(term(role["columns"] + role["summed"]))
    output = term(role["rows"] + role["columns"])
    return inputs, output[::-1] if inputs == [output] else output


def draw_case(rng: random.Random, number: int) -> dict[str, Any]:
    (kind,) = rng.choices(list(KINDS), WEIGHTS)
    (dtype,) = rng.choices(list(DTYPES), (4, 4, 1, 1))
    inputs, output = draw_terms(rng, kind)
    while True:
        sizes = draw_sizes(rng, "".join(sorted(set("".join(inputs)))))
        elements = sum(math.prod(sizes[label] for label in term) for term in [*inputs, output])
        if elements * DTYPES[dtype] <= MOST_BYTES:
            break
    flops_per_point = (8 if dtype[0] == "c" else 2) if len(inputs) == 2 else 0
    order = "C" if kind == "transpose" else rng.choice(["C", "K"])
    return {
        "name": f"{number:03}_{kind}_{dtype}",
        "expr": f"{','.join(inputs)}->{output}",
        "sizes": sizes,
        "dtype": dtype,
        "order": order if output else "K",  # a contiguous copy of a scalar gains an axis
        "path": [list(range(len(inputs)))],
        "flops": flops_per_point * math.prod(sizes.values()),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--count", type=int, default=300)
    form = parser.add_mutually_exclusive_group()
    form.add_argument("--programs", action="store_true", help="index programs")
    form.add_argument("--lines", action="store_true", help="in the form that ../fit reads")
    args = parser.parse_args()
    rng = random.Random(args.seed)
    if args.programs:
        sizes = functools.partial(draw_sizes, rng)
        cases = [draw_program(rng, number, sizes) for number in range(args.count)]
    else:
        cases = [draw_case(rng, number) for number in range(args.count)]
    if args.lines:
        for case in cases:
            print(case["expr"], case["dtype"], *itertools.chain(*case["sizes"].items()))
    else:
        print("[\n" + ",\n".join(map(json.dumps, cases)) + "\n]")


if __name__ == "__main__":
    main()
