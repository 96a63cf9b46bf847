"""Reads and writes .npy files, with errors that name the file."""

import contextlib
import os
import secrets
import shutil
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray


def read(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            source: Any = file if file.seekable() else _as_stream(file)
            array: NDArray[Any] = np.lib.format.read_array(source, allow_pickle=False)
            return array
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError as error:
        raise MemoryError(f"cannot read {path}: {error}") from None
    except Exception as error:  # NumPy lets out whatever Python's parser makes of a bad header.
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} is not a usable .npy file: {reason}") from None


def write(file: BinaryIO, array: ArrayLike) -> None:
    np.lib.format.write_array(_as_stream(file), np.asarray(array), allow_pickle=False)


def _as_stream(file: BinaryIO) -> Any:
    """NumPy seeks in what it recognises as a file, which a pipe does not allow."""
    return types.SimpleNamespace(read=file.read, write=file.write)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is complete."""
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must stay one
            with open(path, "wb") as file:
                yield file
            return
        target = Path(os.path.realpath(path))
        draft = target.with_name(f".einsmith-{secrets.token_hex(8)}.tmp")
        try:
            with open(draft, "xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
