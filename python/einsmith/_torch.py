"""What the native module needs to know about PyTorch. It is imported with the first tensor."""

from typing import Any, TypeAlias

import numpy as np
import torch
from torch.autograd import forward_ad

# NumPy has no bfloat16, so None stands for it.
_NUMPY_DTYPES: dict[torch.dtype, np.dtype[Any] | None] = {torch.bfloat16: None} | {
    getattr(torch, name): np.dtype(name)
    for name in (
        "bool",
        *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
        *("float16", "float32", "float64", "complex64", "complex128"),
    )
    if hasattr(torch, name)  # the wider unsigned types came with PyTorch 2.3
}


_SPARSE_LAYOUTS = torch.sparse_coo, torch.sparse_csr

# The address, dtype, shape and strides, and whether it is lazily conjugated and negated.
Layout: TypeAlias = tuple[int, np.dtype[Any] | None, tuple[int, ...], tuple[int, ...], bool, bool]


def numpy_dtype(dtype: torch.dtype, name: str) -> np.dtype[Any] | None:
    if dtype not in _NUMPY_DTYPES:
        raise TypeError(f"{name} has dtype {dtype}, which is not supported")
    return _NUMPY_DTYPES[dtype]


def is_sparse(tensor: torch.Tensor) -> bool:
    return tensor.layout in _SPARSE_LAYOUTS


def check_usable(tensor: torch.Tensor, name: str) -> None:
    if tensor.requires_grad and torch.is_grad_enabled():
        raise ValueError(
            f"{name} requires a gradient, which einsmith cannot give; "
            "detach it, or make the call under torch.no_grad()"
        )
    # Outside a dual level there are no tangents, and asking for one takes a microsecond.
    is_dual_level = getattr(forward_ad, "_current_level", 0) >= 0
    if is_dual_level and forward_ad.unpack_dual(tensor).tangent is not None:
        raise ValueError(f"{name} has a forward gradient, which einsmith cannot give; detach it")
    if not tensor.is_cpu:
        raise ValueError(f"{name} is on device {tensor.device}; only CPU tensors are supported")


def describe(tensor: torch.Tensor, name: str) -> Layout:
    """Reads the layout itself: `Tensor.numpy` refuses lazy flags and freezes the storage's size."""
    check_usable(tensor, name)
    if tensor.layout != torch.strided or tensor.is_nested:
        layout = "nested" if tensor.is_nested else tensor.layout
        raise TypeError(f"{name} has layout {layout}; only dense tensors are supported")
    dtype = numpy_dtype(tensor.dtype, name)
    try:
        address = tensor.data_ptr()
    except RuntimeError:
        address = 0
    if not address and tensor.numel():
        raise ValueError(f"{name} has no memory of its own, as under torch.vmap or in tracing")
    return address, dtype, tensor.shape, tensor.stride(), tensor.is_conj(), tensor.is_neg()


from_numpy = torch.from_numpy


def bfloat16_from_bits(bits: np.ndarray[Any, Any]) -> torch.Tensor:
    return torch.from_numpy(bits).view(torch.bfloat16)


def to_numpy(tensor: torch.Tensor, name: str) -> np.ndarray[Any, Any]:
    describe(tensor, name)
    if tensor.dtype == torch.bfloat16:
        tensor = tensor.detach().resolve_neg().view(torch.int16)
    array: np.ndarray[Any, Any] = tensor.numpy(force=True)
    return array


def mark_written(tensor: torch.Tensor) -> None:
    torch.autograd.graph.increment_version(tensor)
