from types import EllipsisType
from typing import Any, Literal, SupportsIndex, TypeAlias, final

import numpy as np

from einsmith._native import _Array, _Axes, _DType
from einsmith._native.ops import _Choice, _Dim, _Dims

# A `SparseTensor`, or one of SciPy's or PyTorch's. A result is of its input's library.
_Sparse: TypeAlias = Any

@final
class SparseTensor:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def layout(self) -> Literal["sparse_coo", "sparse_csr"]: ...
    @property
    def nnz(self) -> int: ...
    @property
    def names(self) -> tuple[str | None, ...]: ...
    def sparse_dim(self) -> int: ...
    def dense_dim(self) -> int: ...
    def is_coalesced(self) -> bool: ...
    def values(self) -> _Array: ...
    def indices(self) -> _Array: ...
    def crow_indices(self) -> _Array: ...
    def col_indices(self) -> _Array: ...
    def refine_names(self, *names: str | EllipsisType | None) -> SparseTensor: ...
    def coalesce(self) -> SparseTensor: ...
    def to_dense(self) -> _Array: ...
    def to_sparse_coo(self) -> SparseTensor: ...
    def to_sparse_csr(self) -> SparseTensor: ...
    def to_scipy(self) -> Any: ...
    def to_torch(self) -> Any: ...

def sparse_coo_tensor(
    indices: _Array = None,
    values: _Array = None,
    size: _Axes | None = None,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> SparseTensor: ...
def sparse_coo_tensor_unsafe(
    indices: _Array,
    values: _Array,
    size: _Axes,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> SparseTensor: ...
def sparse_csr_tensor(
    crow_indices: _Array,
    col_indices: _Array,
    values: _Array,
    size: _Axes | None = None,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> SparseTensor: ...
def sparse_csr_tensor_unsafe(
    crow_indices: _Array,
    col_indices: _Array,
    values: _Array,
    size: _Axes,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> SparseTensor: ...
def sparse_coo_tensor_with_dims(
    sparse_dim: SupportsIndex,
    dense_dim: SupportsIndex,
    size: _Axes,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> SparseTensor: ...
def sparse_coo_tensor_with_dims_and_tensors(
    sparse_dim: SupportsIndex,
    dense_dim: SupportsIndex,
    size: _Axes,
    indices: _Array,
    values: _Array,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
    is_coalesced: bool = False,
) -> SparseTensor: ...
def validate_sparse_coo_tensor_args(indices: _Array, values: _Array, size: _Axes) -> None: ...
def validate_sparse_csr_tensor_args(
    crow_indices: _Array, col_indices: _Array, values: _Array, size: _Axes
) -> None: ...
def coalesce(input: _Sparse) -> _Sparse: ...
def resize_as_sparse_(input: _Sparse, the_template: _Sparse) -> _Sparse: ...
def copy_sparse_to_sparse_(input: _Sparse, src: _Sparse, non_blocking: bool = False) -> _Sparse: ...
def to_dense_backward(grad: _Array, input: _Sparse) -> _Sparse: ...
def native_norm(
    input: _Sparse,
    p: float | None = 2,
    dim: _Dims = None,
    keepdim: bool = False,
    dtype: _DType = None,
) -> _Array: ...
def sum(input: _Sparse, dim: _Dims = None, dtype: _DType = None) -> Any: ...
def sum_backward(grad: Any, input: _Sparse, dim: _Dims) -> _Sparse: ...
def softmax(
    input: _Sparse, dim: _Dim, dtype: _DType = None, half_to_float: bool = False
) -> _Sparse: ...
def log_softmax(
    input: _Sparse, dim: _Dim, dtype: _DType = None, half_to_float: bool = False
) -> _Sparse: ...
def softmax_backward_data(
    grad_output: _Sparse, output: _Sparse, dim: _Dim, input: _Sparse
) -> _Sparse: ...
def log_softmax_backward_data(
    grad_output: _Sparse, output: _Sparse, dim: _Dim, input: _Sparse
) -> _Sparse: ...
def addmm(
    mat: _Array, mat1: _Sparse, mat2: _Array, beta: complex = 1, alpha: complex = 1
) -> _Array: ...
def sampled_addmm(
    input: _Sparse,
    mat1: _Array,
    mat2: _Array,
    beta: complex = 1,
    alpha: complex = 1,
    *,
    out: _Sparse = None,
) -> _Sparse: ...
def hspmm(mat1: _Sparse, mat2: _Array, *, out: _Sparse = None) -> _Sparse: ...
