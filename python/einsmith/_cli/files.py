"""Writes a file whole or not at all."""

import contextlib
import errno
import os
import secrets
import shutil
import signal
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

ENDING_SIGNALS = signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGXCPU
MOST_LINKS = 40  # as many as Linux follows


def _descriptor_named(path: str) -> int | None:
    """1 for /dev/stdout, /dev/fd/1 or any link to them; None for a path of another kind."""
    for _ in range(MOST_LINKS):
        if not os.path.islink(path):
            break
        folder, name = os.path.split(path)
        if os.path.realpath(folder) == os.path.realpath("/proc/self/fd"):
            return int(name)
        path = os.path.join(folder, os.readlink(path))
    return None


@contextlib.contextmanager
def _removed_at_the_end(draft: Path) -> Iterator[None]:
    """Also where the end is a signal that would let no `finally` run."""

    def remove_and_end(number: int, _frame: object) -> None:
        draft.unlink(missing_ok=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    # One that is ignored, as under nohup, stays so.
    fatal = [one for one in ENDING_SIGNALS if signal.getsignal(one) == signal.SIG_DFL]
    for one in fatal:
        signal.signal(one, remove_and_end)
    try:
        yield
    finally:
        draft.unlink(missing_ok=True)
        for one in fatal:
            signal.signal(one, signal.SIG_DFL)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    try:
        if (descriptor := _descriptor_named(path)) is not None:
            # Opened anew, a file that the shell has redirected there would lose what it holds.
            with open(descriptor, "wb", closefd=False) as file:
                yield file
            return
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        if target.exists() and not os.access(target, os.W_OK):  # a rename would not ask
            raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        draft = target.with_name(f".einsmith-{secrets.token_hex(8)}.tmp")
        with _removed_at_the_end(draft):
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
