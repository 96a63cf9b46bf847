"""Times einsmith's operators beside PyTorch, NumPy and SciPy, at sizes that are ten times apart."""

import argparse
import itertools
import math
import os
import re
import statistics
import sys
import time
import warnings

for variable in "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE":
    os.environ.pop(variable, None)

from cases import CASES  # noqa: E402

ROUNDS = 3
SECONDS_OF_ROUND = 0.04
# OpenBLAS's threads spin for some 0.1 s after a call, and would hinder the next contender.
SECONDS_OF_REST = 0.15


def least_time(call):
    least, deadline = math.inf, time.perf_counter() + SECONDS_OF_ROUND
    for count in range(10**6):
        start = time.perf_counter()
        call()
        end = time.perf_counter()
        least = min(least, end - start)
        if end > deadline and (count > 0 or least > 0.2):
            break
    return least


def rest_until_idle():
    for _ in range(round(SECONDS_OF_REST / 0.01) + 1):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            return


def race(calls):
    best = dict.fromkeys(calls, math.inf)
    for _ in range(ROUNDS):
        for name, call in calls.items():
            rest_until_idle()
            best[name] = min(best[name], least_time(call))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="runs only cases whose names match")
    parser.add_argument("--mean", type=float, default=1.5, help="the least geometric mean to pass")
    parser.add_argument("--worst", type=float, default=0.9, help="the least single ratio to pass")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "Sparse .*")

    print("Each size: einsmith's microseconds, the fastest peer's time over that, and that peer.")
    print("Growth: the greatest rise in time at ten times the size, over that of n log n.")
    ratios = {}
    for name, (make, sizes) in CASES.items():
        if not re.search(options.pattern, name):
            continue
        cells, scaled = [], []
        for size in sizes:
            times = race(make(size))
            ours = times.pop("einsmith")
            peer = min(times, key=times.get)
            ratios[name, size] = times[peer] / ours
            cells.append(f"{size:7.0e} {ours * 1e6:7.0f} {ratios[name, size]:6.2f} {peer:5}")
            scaled.append(ours / (size * math.log(size)))
        growth = max(after / before for before, after in itertools.pairwise(scaled))
        print(f"{name:42}", " |".join(cells), f"| growth {growth:.2f}", flush=True)
    mean, worst = statistics.geometric_mean(ratios.values()), min(ratios, key=ratios.get)
    print(f"geometric mean {mean:.2f} over {len(ratios)}; worst {ratios[worst]:.2f}: {worst}")
    return 0 if mean >= options.mean and ratios[worst] >= options.worst else 1


if __name__ == "__main__":
    sys.exit(main())
