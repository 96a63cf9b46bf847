"""Measures this machine's limits: its rate of multiply-adds, and of traffic at each level."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

import einsmith as es
from einsmith import _native
from einsmith._cli.operands import is_inexact

# A shared host is quick only at times, and a step's time is its best one, so a limit must be too.
PROBING_SECONDS = 0.3
WINDOW_SECONDS = 2e-3
# Each keeps a thread busy for about a millisecond.
ROUNDS = 500_000
BYTES_FROM_CACHE = 32 << 20
MEMORY_PROBE_BYTES = (128 << 20, 512 << 20)  # the least and the most


@dataclasses.dataclass
class Level:
    name: str
    capacity: float  # in bytes
    bytes_per_second: float


@dataclasses.dataclass
class Roofline:
    flops_per_second: float | None  # None for integers, whose peak is not measured
    levels: list[Level]  # the smallest first

    def bound(self, flops: float, traffic: float, runs: int) -> tuple[float, str]:
        """The least seconds that a step could take, and which limit says so."""
        level = next(level for level in self.levels if traffic / runs <= level.capacity)
        arithmetic = flops / (self.flops_per_second or math.inf)
        return max((arithmetic, "flops"), (traffic / level.bytes_per_second, level.name))


def best_rate(probes: Sequence[Callable[[], float]]) -> float:
    """Of all together, in their best window. Each has a thread, and returns how much it did."""
    start = time.perf_counter()

    def repeat(probe: Callable[[], float]) -> tuple[list[float], list[float]]:
        times, done = [time.perf_counter() - start], [0.0]
        while len(times) == 1 or times[-1] < PROBING_SECONDS:
            done.append(done[-1] + probe())
            times.append(time.perf_counter() - start)
        return times, done

    with ThreadPoolExecutor(len(probes)) as pool:
        logs = list(pool.map(repeat, probes))
    edges = np.arange(0, time.perf_counter() - start, WINDOW_SECONDS)
    done = np.sum([np.interp(edges, *log) for log in logs], axis=0)
    return float(np.diff(done).max() / WINDOW_SECONDS)


def bandwidth(size: int, threads: int) -> float:
    """Of reading and writing an array of about `size` bytes in place."""
    share = max(size // threads // 4096, 1) * 4096
    memory = np.full(share * threads + 64, 0, np.uint8)  # np.zeros would leave the page faults
    parts = np.split(memory[-memory.ctypes.data % 64 :][: share * threads], threads)
    passes = max(BYTES_FROM_CACHE // share, 1)
    return best_rate([functools.partial(_native._update, part, passes) for part in parts])


def measure(dtype: np.dtype[Any]) -> Roofline:
    info = es.info()
    threads = info["threads"]
    peak = None
    if is_inexact(dtype):
        float32_peak = best_rate([lambda: _native._multiply_add(ROUNDS)] * threads)
        peak = float32_peak * 32 / np.finfo(np.promote_types(dtype, np.float32)).bits

    l2 = info["l2_bytes"] * threads
    levels = [Level("L2", l2, bandwidth(l2 // 2, threads))]
    if (l3 := info["l3_bytes"]) > 4 * l2:
        levels.append(Level("L3", l3, bandwidth(2 * l2, threads)))
    size = int(np.clip(8 * levels[-1].capacity, *MEMORY_PROBE_BYTES))
    return Roofline(peak, [*levels, Level("memory", math.inf, bandwidth(size, threads))])
