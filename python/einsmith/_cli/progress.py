"""A progress bar for long calls, on a terminal."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator

QUIET_SECONDS = 0.3  # a call that is done by then shows nothing
WIDEST_BAR = 40
ERASE_LINE = "\r\x1b[K"


def line(share: float, elapsed: float, columns: int) -> str:
    left = round(elapsed * (1 - share) / share) if share > 0 else None
    words = f" {share:4.0%}" + ("" if left is None else f"  {left // 60}:{left % 60:02} left")
    width = max(min(WIDEST_BAR, columns - 24), 0)
    return f"[{'#' * int(share * width):{width or ''}}]{words}"[: columns - 1]


@contextlib.contextmanager
def bar() -> Iterator[Callable[[float], None] | None]:
    """The callback for `progress=`, or None where nobody watches. It leaves no trace."""
    if sys.stderr is None or not sys.stderr.isatty():
        yield None
        return
    start, shown = time.monotonic(), False

    def show(share: float) -> None:
        nonlocal shown
        if (elapsed := time.monotonic() - start) < QUIET_SECONDS:
            return
        shown = True
        columns = os.get_terminal_size(sys.stderr.fileno()).columns or 80
        print(ERASE_LINE + line(share, elapsed, columns), end="", file=sys.stderr, flush=True)

    try:
        yield show
    finally:
        if shown:
            print(ERASE_LINE, end="", file=sys.stderr, flush=True)
