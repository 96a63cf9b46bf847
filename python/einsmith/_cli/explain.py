"""Shows a plan, and on request times its steps and draws it."""

import contextlib
import math
import time
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

import einsmith as es
from einsmith import _picture
from einsmith._cli import files, listing, roofline
from einsmith._cli.operands import random_operands
from einsmith._units import quantity

MEASURING_SECONDS = 0.5


def step_seconds(plan: es.Plan, operands: Sequence[NDArray[Any]]) -> list[float]:
    """Each step's best time, in as many runs as fit; a long plan gets one."""
    deadline = time.perf_counter() + MEASURING_SECONDS
    best = plan.measure(*operands)
    while time.perf_counter() < deadline:
        best = list(map(min, best, plan.measure(*operands)))
    return best


def timing_table(plan: es.Plan, seconds: Sequence[float], limits: roofline.Roofline) -> str:
    def row(name: str, spent: float, flops: float, traffic: float, least: float, by: str) -> str:
        spent = spent or math.inf  # shorter than a tick of the clock
        return (
            f"{name:>5}{quantity(spent if spent < math.inf else 0, 's'):>10}"
            f"{flops / spent / 1e9:10.1f}{traffic / spent / 1e9:8.1f}{least / spent:10.0%}  {by}"
        ).rstrip()

    rates = [f"{level.name} {level.bytes_per_second / 1e9:.0f} GB/s" for level in limits.levels]
    if limits.flops_per_second:
        rates.insert(0, f"{limits.flops_per_second / 1e9:.0f} GFLOP/s")
    lines = [f"limits: {', '.join(rates)}", " step      time   GFLOP/s    GB/s  roofline  bound by"]
    totals = np.zeros(4)
    for number, (step, spent) in enumerate(zip(plan.steps, seconds, strict=True)):
        least, by = limits.bound(step["flops"], step["bytes"], step["runs"])
        lines.append(row(str(number), spent, step["flops"], step["bytes"], least, by))
        totals += (spent, step["flops"], step["bytes"], least)
    spent, flops, traffic, least = totals
    return "\n".join([*lines, row("all", spent, flops, traffic, least, "")])


def explain(
    plan: es.Plan,
    operands: Sequence[Any],
    dtype: np.dtype[Any],
    measure: bool,
    svg_path: str | None,
    code_target: str | None,
) -> None:
    """Those of the operands that are shapes stand for arrays of `dtype`."""
    code = "" if code_target is None else "\n" + listing.listing(plan, code_target)
    # Opened first, so that a bad name is refused before the measuring and not after it.
    with files.replacing(svg_path) if svg_path is not None else contextlib.nullcontext() as file:
        text, seconds = plan.explain().rstrip(), None
        if measure:
            made = iter(random_operands([x for x in operands if isinstance(x, tuple)], dtype))
            seconds = step_seconds(
                plan, [next(made) if isinstance(x, tuple) else x for x in operands]
            )
            text += "\n\n" + timing_table(plan, seconds, roofline.measure(plan.dtype))
        if file:
            file.write(_picture.draw(plan, seconds).encode())
    print(text + code)
