"""Reads and writes .npy files, with errors that name the file."""

import contextlib
import fcntl
import io
import os
import types
import zipfile
from typing import IO, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from einsmith import _ml_dtypes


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
    with contextlib.suppress(TypeError):
        _ml_dtypes.numpy_dtype("bfloat16")  # which teaches NumPy the names, if ml_dtypes is there
    array: NDArray[Any] = np.lib.format.read_array(_as_stream(file), allow_pickle=False)
    # NumPy would read a file whose line ends were converted as if it were sound.
    if file.read(1):
        raise ValueError("bytes follow the array: it holds several, or was copied as text")
    # `numpy.save` writes bfloat16, and no other type of numbers, as two opaque bytes.
    return (
        array.view(_ml_dtypes.numpy_dtype("bfloat16")) if array.dtype == np.dtype("V2") else array
    )


def write(file: IO[bytes], values: ArrayLike) -> None:
    array = np.asarray(values)
    if array.dtype.name not in _ml_dtypes.NAMES:
        np.lib.format.write_array(_as_stream(file), array, allow_pickle=False)
        return
    header = np.lib.format.header_data_from_array_1_0(array) | {"descr": array.dtype.name}
    np.lib.format.write_array_header_1_0(file, header)
    file.write(array.ravel("F" if header["fortran_order"] else "C").view(np.uint8).data)


def write_several(file: IO[bytes], arrays: dict[str, NDArray[Any]]) -> None:
    """As a .npz archive; `numpy.savez` would take some names for its own parameters."""
    # Where it can seek, zipfile goes back to each header, but here every write goes to the end.
    appends = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_APPEND
    with zipfile.ZipFile(_as_stream(file) if appends else file, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                write(member, array)


def _as_stream(file: IO[bytes]) -> Any:
    """NumPy seeks in what it recognises as a file, which a pipe does not allow."""
    return types.SimpleNamespace(read=file.read, write=file.write, flush=file.flush)
