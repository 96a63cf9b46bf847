"""Tensor contractions on code that is generated at run time for the CPU at hand."""

from einsmith._native import (
    Plan,
    __version__,
    compute,
    einsum,
    einsum_path,
    get_num_threads,
    info,
    matmul,
    plan,
    set_num_threads,
    tensordot,
    transpose,
)

__all__ = [
    "Plan",
    "__version__",
    "compute",
    "einsum",
    "einsum_path",
    "get_num_threads",
    "info",
    "matmul",
    "plan",
    "set_num_threads",
    "tensordot",
    "transpose",
]
