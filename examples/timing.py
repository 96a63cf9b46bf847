"""What the examples share."""

import time
import timeit
from collections.abc import Callable
from typing import Any


def best_time(call: Callable[[], Any], repeat: int = 7) -> float:
    time.sleep(0.3)  # for the other library's threads to stop spinning
    return min(timeit.repeat(call, number=1, repeat=repeat))


def race(ours: Callable[[], Any], peer: str, theirs: Callable[[], Any]) -> None:
    our_time, their_time = best_time(ours, 3), best_time(theirs, 3)
    print(f"{'einsmith':14}{our_time * 1e3:10.1f} ms")
    print(f"{peer:14}{their_time * 1e3:10.1f} ms")
    print(f"{'speed-up':14}{their_time / our_time:10.2f}")


def require_agreement(error: float, tolerance: float) -> None:
    if not error <= tolerance:
        raise SystemExit(f"THE RESULTS DIFFER, by {error:.1e}")
    print(f"the results agree, within {error:.0e}")
