#!/usr/bin/env python3
"""Times streams of small calls in which no shape comes twice, beside NumPy."""

import functools
import itertools
import random
import time

import numpy as np

import einsmith as es

# The sizes of the labels run from 2 to the number given.
STREAMS = [
    ("ij,jk->ik", 17),
    ("bij,bjk->bik", 9),
    ("ijkl->lj", 9),
    ("ijkl,kl->ij", 9),
    ("ij,jk,kl->il", 9),
    ("ij,jk,kl->il", 32),
]
CALLS = 4000
BATCH = 200
CONTENDERS = {
    "einsmith": es.einsum,
    "numpy": np.einsum,
    "numpy, optimize": functools.partial(np.einsum, optimize=True),
}


def main() -> None:
    print(f"{'median microseconds a call':30}", *(f"{name:>16}" for name in CONTENDERS))
    for text, largest in STREAMS:
        terms = text.partition("->")[0].split(",")
        labels = sorted(set("".join(terms)))
        every = list(itertools.product(range(2, largest + 1), repeat=len(labels)))
        chosen = random.Random(0).sample(every, CALLS)
        seconds: dict[str, list[float]] = {name: [] for name in CONTENDERS}
        for first in range(0, CALLS, BATCH):
            calls = [
                [np.ones([sizes[labels.index(label)] for label in term]) for term in terms]
                for sizes in chosen[first : first + BATCH]
            ]
            for name, einsum in CONTENDERS.items():
                start = time.perf_counter()
                for operands in calls:
                    einsum(text, *operands)
                seconds[name].append((time.perf_counter() - start) / BATCH)
        medians = (f"{np.median(times) * 1e6:16.1f}" for times in seconds.values())
        print(f"{f'{text}, sizes 2 to {largest}':30}", *medians)


if __name__ == "__main__":
    main()
