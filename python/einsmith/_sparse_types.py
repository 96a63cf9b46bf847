"""Conversions to and from SciPy's and PyTorch's sparse types. Each is imported when needed."""

import importlib
from typing import Any

import numpy as np

from einsmith._native import sparse

CSR, CSC, COO = range(3)  # as in `MatrixView::Format`


def from_scipy(matrix: Any) -> sparse.SparseTensor:
    """A SciPy sparse array or matrix as a `SparseTensor`, with its indices checked.

    CSR with sorted, distinct columns shares all its memory, and COO its values. CSC and the other
    formats become COO.
    """
    if not importlib.import_module("scipy.sparse").issparse(matrix):
        raise TypeError(f"from_scipy: expected a SciPy sparse array, not {type(matrix).__name__}")
    if (parts := matrix_parts(matrix, "from_scipy")) is not None:
        return sparse._from_matrix_parts(parts)
    entries = matrix.tocoo(copy=False)
    axes = entries.coords if hasattr(entries, "coords") else (entries.row, entries.col)
    return sparse.sparse_coo_tensor(np.array(axes, np.int64), entries.data, entries.shape)


def matrix_parts(matrix: Any, name: str) -> tuple[Any, ...] | None:
    """The fields of a `MatrixView` on another library's matrix, or None if it has no such form."""
    if matrix.ndim != 2:
        return None
    if _is_torch(matrix):
        import torch

        from einsmith._torch import check_usable

        if matrix.layout != torch.sparse_csr:
            return None
        check_usable(matrix, name)
        return CSR, matrix.shape, matrix.crow_indices(), matrix.col_indices(), matrix.values()
    if matrix.format not in ("csr", "csc"):
        entries = matrix.tocoo(copy=False)
        return COO, entries.shape, entries.row, entries.col, entries.data
    stored = max(matrix.indptr[-1], 0)  # SciPy may keep spare room after the entries
    indices, values = matrix.indices[:stored], matrix.data[:stored]
    if matrix.format == "csr":
        return CSR, matrix.shape, matrix.indptr, indices, values
    return CSC, matrix.shape, indices, matrix.indptr, values


def from_torch(tensor: Any) -> sparse.SparseTensor:
    """A COO or CSR PyTorch tensor as a `SparseTensor` on the same memory, once it is checked."""
    return _from_torch(tensor, "from_torch: the tensor")


def _from_torch(tensor: Any, name: str) -> sparse.SparseTensor:
    import torch

    from einsmith._torch import check_usable

    if getattr(tensor, "layout", None) not in (torch.sparse_coo, torch.sparse_csr):
        found = getattr(tensor, "layout", type(tensor).__name__)
        raise TypeError(f"{name} must be a COO or CSR tensor, not {found}")
    check_usable(tensor, name)
    if tensor.layout == torch.sparse_csr:
        parts = tensor.crow_indices(), tensor.col_indices(), tensor.values()
        return sparse.sparse_csr_tensor(*parts, tensor.shape)
    return sparse.sparse_coo_tensor_with_dims_and_tensors(
        tensor.sparse_dim(),
        tensor.dense_dim(),
        tensor.shape,
        tensor._indices(),
        tensor._values(),
        is_coalesced=tensor.is_coalesced(),
    )


def _is_torch(value: Any) -> bool:
    return hasattr(value, "layout")


def _parts(tensor: sparse.SparseTensor) -> list[np.ndarray[Any, Any]]:
    if tensor.layout == "sparse_coo":
        return [np.asarray(tensor.indices()), np.asarray(tensor.values())]
    return [np.asarray(p) for p in (tensor.crow_indices(), tensor.col_indices(), tensor.values())]


def _checked(tensor: sparse.SparseTensor) -> sparse.SparseTensor:
    """The other libraries trust indices, and an unsafe constructor may have made these."""
    *indices, values = _parts(tensor)
    if tensor.layout == "sparse_csr":
        return sparse.sparse_csr_tensor(indices[0], indices[1], values, tensor.shape)
    return sparse.sparse_coo_tensor_with_dims_and_tensors(
        tensor.sparse_dim(),
        tensor.dense_dim(),
        tensor.shape,
        indices[0],
        values,
        is_coalesced=tensor.is_coalesced(),
    )


def _as_scipy(tensor: sparse.SparseTensor, parts: list[Any], family: str) -> Any:
    make = getattr(importlib.import_module("scipy.sparse"), f"{tensor.layout[-3:]}_{family}")
    *indices, values = parts
    if tensor.layout == "sparse_csr":
        return make((values, indices[1], indices[0]), shape=tensor.shape, copy=False)
    result = make((values, tuple(indices[0])), shape=tensor.shape, copy=False)
    result.has_canonical_format = tensor.is_coalesced()
    return result


def _as_torch(tensor: sparse.SparseTensor, parts: list[Any]) -> Any:
    import torch

    if tensor.layout == "sparse_csr":
        return torch.sparse_csr_tensor(*parts, tensor.shape, check_invariants=False)
    return torch.sparse_coo_tensor(
        *parts, tensor.shape, check_invariants=False, is_coalesced=tensor.is_coalesced()
    )


# The native module calls the rest.


def to_scipy(tensor: sparse.SparseTensor) -> Any:
    if tensor.dense_dim() > 0 or tensor.ndim == 0:
        raise ValueError(
            f"to_scipy: SciPy needs sparse axes and no dense ones, but the tensor has "
            f"{tensor.sparse_dim()} and {tensor.dense_dim()}"
        )
    tensor = _checked(tensor)
    return _as_scipy(tensor, _parts(tensor), "array")


def to_torch(tensor: sparse.SparseTensor) -> Any:
    import torch

    tensor = _checked(tensor)
    parts = [torch.from_numpy(p if p.flags.writeable else p.copy()) for p in _parts(tensor)]
    return _as_torch(tensor, parts)


def adopt(value: Any, name: str) -> sparse.SparseTensor:
    return _from_torch(value, name) if _is_torch(value) else from_scipy(value)


def like(result: sparse.SparseTensor, parts: list[Any], model: Any) -> Any:
    if _is_torch(model):
        return _as_torch(result, parts)
    if result.dense_dim() > 0 or result.ndim == 0:
        return result
    is_matrix = result.ndim == 2 and type(model).__name__.endswith("_matrix")
    return _as_scipy(result, parts, "matrix" if is_matrix else "array")


def store(result: sparse.SparseTensor, parts: list[Any], target: Any, call: str) -> None:
    if not _is_torch(target):
        raise TypeError(f"{call}: a SciPy array cannot be changed in place; use from_scipy first")
    from einsmith._torch import mark_written

    # PyTorch's own `copy_` would have to resize parts that others may share.
    if result.layout == "sparse_coo":
        target.data = _as_torch(result, parts)
    else:
        importlib.import_module("torch.utils").swap_tensors(target, _as_torch(result, parts))
    mark_written(target)
