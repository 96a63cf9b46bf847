"""Reads and writes .npy files, with errors that name the file."""

import io
import types
import zipfile
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import ArrayLike, NDArray


def read(path: str) -> NDArray[Any]:
    try:
        with open(path, "rb") as file:
            return _read_sole_array(file)
    except OSError as error:
        raise OSError(f"cannot read {path}: {error.strerror or error}") from None
    except MemoryError as error:
        raise MemoryError(f"cannot read {path}: {error}") from None
    except Exception as error:  # NumPy lets out whatever Python's parser makes of a bad header.
        reason = str(error).partition("\n")[0]
        raise ValueError(f"{path} is not a usable .npy file: {reason}") from None


def _read_sole_array(file: io.BufferedReader) -> NDArray[Any]:
    start = file.peek(1)[:2]
    if not start:
        raise ValueError("it is empty")
    if start == b"PK":
        raise ValueError("it is an archive, such as .npz; unzip it and name the files in it")
    if not np.lib.format.MAGIC_PREFIX.startswith(start):
        raise ValueError("it is in another format; save the array with numpy.save")
    array: NDArray[Any] = np.lib.format.read_array(_as_stream(file), allow_pickle=False)
    # NumPy would read a file whose line ends were converted as if it were sound.
    if file.read(1):
        raise ValueError("bytes follow the array: it holds several, or was copied as text")
    return array


def write(file: BinaryIO, array: ArrayLike) -> None:
    np.lib.format.write_array(_as_stream(file), np.asarray(array), allow_pickle=False)


def write_several(file: BinaryIO, arrays: dict[str, NDArray[Any]]) -> None:
    """As a .npz archive; `numpy.savez` would take some names for its own parameters."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, array, allow_pickle=False)


def _as_stream(file: BinaryIO) -> Any:
    """NumPy seeks in what it recognises as a file, which a pipe does not allow."""
    return types.SimpleNamespace(read=file.read, write=file.write)
