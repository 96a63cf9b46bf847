from collections.abc import Sequence
from typing import Any, SupportsIndex, TypeAlias, final

import numpy as np

from einsmith._native import _Array, _Axes, _DType

_Dim: TypeAlias = SupportsIndex | str
_Dims: TypeAlias = _Dim | Sequence[_Dim] | None
_Choice: TypeAlias = object  # a string such as "cpu", or PyTorch's object of that name

@final
class BlockedWeight:
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def blocks(self) -> _Array: ...
    def to_dense(self) -> _Array: ...

def zeros(
    *sizes: _Axes,
    size: _Axes | None = None,
    out: _Array = None,
    names: Sequence[str | None] | None = None,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> _Array: ...
def zeros_like(
    input: _Array,
    *,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
    memory_format: _Choice = None,
) -> _Array: ...
def efficientzerotensor(
    *sizes: _Axes,
    size: _Axes | None = None,
    dtype: _DType = None,
    layout: _Choice = None,
    device: _Choice = None,
) -> np.ndarray[Any, Any]: ...
def zero_(input: _Array) -> _Array: ...
def clone(input: _Array, memory_format: _Choice = None) -> _Array: ...
def resize_as_(input: _Array, the_template: _Array, memory_format: _Choice = None) -> _Array: ...
def unsqueeze(input: _Array, dim: SupportsIndex) -> _Array: ...
def unsafe_view(input: _Array, size: _Axes) -> _Array: ...
def unbind(input: _Array, dim: _Dim = 0) -> tuple[_Array, ...]: ...
def vander(x: _Array, N: SupportsIndex | None = None, increasing: bool = False) -> _Array: ...
def to_cpu(tensors: Sequence[_Array]) -> list[_Array]: ...
def sub(input: _Array, other: _Array, alpha: complex = 1, *, out: _Array = None) -> _Array: ...
def subtract(input: _Array, other: _Array, alpha: complex = 1, *, out: _Array = None) -> _Array: ...
def rsub(input: _Array, other: _Array, alpha: complex = 1) -> _Array: ...
def positive(input: _Array) -> _Array: ...
def heaviside(input: _Array, values: _Array, *, out: _Array = None) -> _Array: ...
def frexp(input: _Array, *, out: Sequence[_Array] | None = None) -> tuple[_Array, _Array]: ...
def where(
    condition: _Array, input: _Array = None, other: _Array = None, *, out: _Array = None
) -> _Array: ...
def s_where(condition: _Array, input: _Array, other: _Array) -> _Array: ...
def addmm(
    input: _Array,
    mat1: _Array,
    mat2: _Array,
    beta: complex = 1,
    alpha: complex = 1,
    *,
    out: _Array = None,
) -> _Array: ...
def var(
    input: _Array,
    dim: _Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
    out: _Array = None,
) -> _Array: ...
def var_mean(
    input: _Array,
    dim: _Dims = None,
    unbiased: bool | None = None,
    keepdim: bool = False,
    *,
    correction: float | None = None,
) -> tuple[_Array, _Array]: ...
def norm(
    input: _Array,
    p: float | str | None = 2,
    dim: _Dims = None,
    keepdim: bool = False,
    out: _Array = None,
    dtype: _DType = None,
) -> _Array: ...
def frobenius_norm(
    input: _Array, dim: _Dims = None, keepdim: bool = False, *, out: _Array = None
) -> _Array: ...
def nuclear_norm(
    input: _Array, dim: _Dims = None, keepdim: bool = False, *, out: _Array = None
) -> _Array: ...
def norm_except_dim(v: _Array, pow: float = 2, dim: SupportsIndex = 0) -> _Array: ...
def weight_norm(v: _Array, g: _Array, dim: SupportsIndex = 0) -> _Array: ...
def weight_norm_interface(
    v: _Array, g: _Array, dim: SupportsIndex = 0
) -> tuple[_Array, _Array]: ...
def weight_norm_cuda_interface(
    v: _Array, g: _Array, dim: SupportsIndex = 0
) -> tuple[_Array, _Array]: ...
def weight_norm_interface_backward(
    grad_w: _Array, saved_v: _Array, saved_g: _Array, saved_norms: _Array, dim: SupportsIndex
) -> tuple[_Array, _Array]: ...
def weight_norm_cuda_interface_backward(
    grad_w: _Array, saved_v: _Array, saved_g: _Array, saved_norms: _Array, dim: SupportsIndex
) -> tuple[_Array, _Array]: ...
def weight_norm_differentiable_backward(
    grad_w: _Array, saved_v: _Array, saved_g: _Array, saved_norms: _Array, dim: SupportsIndex
) -> tuple[_Array, _Array]: ...
def unique(
    input: _Array,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: _Dim | None = None,
) -> _Array: ...
def unique_consecutive(
    input: _Array,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: _Dim | None = None,
) -> _Array: ...
def unique2(
    input: _Array, sorted: bool = True, return_inverse: bool = False, return_counts: bool = False
) -> tuple[_Array, _Array, _Array]: ...
def unique_dim(
    input: _Array,
    dim: _Dim,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
) -> tuple[_Array, _Array, _Array]: ...
def unique_dim_consecutive(
    input: _Array, dim: _Dim, return_inverse: bool = False, return_counts: bool = False
) -> tuple[_Array, _Array, _Array]: ...
def mkldnn_reorder_conv2d_weight(
    input: _Array,
    padding: _Axes = 0,
    stride: _Axes = 1,
    dilation: _Axes = 1,
    groups: SupportsIndex = 1,
) -> BlockedWeight: ...
def mkldnn_reorder_conv3d_weight(
    input: _Array,
    padding: _Axes = 0,
    stride: _Axes = 1,
    dilation: _Axes = 1,
    groups: SupportsIndex = 1,
) -> BlockedWeight: ...
