#!/usr/bin/env python3
"""Judges the cost model: times each case's plan beside the plan that tuning finds."""

import argparse
import json
import statistics
from pathlib import Path

import contenders
import worker

import einsmith as es

ROUNDS = 4
CLOSE = 1.1


def compare(case: contenders.Case) -> float:
    """How much longer the model's plan takes. Timing both anew leaves out the winner's luck."""
    arrays = worker.make_arrays(case)
    operands = list(arrays.values())
    if "program" in case:
        plans = [es.plan(case["program"], arrays, tune=tune) for tune in (False, True)]
    else:
        order = case.get("order", "K")
        plans = [es.plan(case["expr"], *operands, order=order, tune=tune) for tune in (False, True)]
    if plans[0].explain() == plans[1].explain():
        return 1
    rounds = [
        [worker.best_time(lambda plan=plan: plan(*operands), 0.02) for plan in plans]
        for _ in range(ROUNDS)
    ]
    chosen, tuned = map(min, zip(*rounds, strict=True))
    if chosen > CLOSE * tuned:
        print(f"{case['name']}: {chosen * 1e3:.3f} ms, tuned {tuned * 1e3:.3f} ms", flush=True)
        for ours, better in zip(plans[0].steps, plans[1].steps, strict=True):
            if ours["kernel"] != better["kernel"]:
                print(f"  chosen  {ours['kernel']}\n  tuned   {better['kernel']}")
    return chosen / tuned


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="of cases")
    args = parser.parse_args()
    ratios = [compare(case) for file in args.files for case in json.loads(file.read_text())]
    print(
        f"within {CLOSE - 1:.0%} on {sum(ratio <= CLOSE for ratio in ratios)} of {len(ratios)}; "
        f"tuning gains {statistics.geometric_mean(ratios):.2f}x in geometric mean"
    )


if __name__ == "__main__":
    main()
