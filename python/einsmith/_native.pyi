from collections.abc import Sequence
from typing import Any, Literal, SupportsIndex, TypeAlias, TypedDict, final

import numpy as np

# A result's type follows the operands: a NumPy array, a NumPy scalar or a PyTorch tensor. PyTorch
# is optional, so its types cannot be named here.
_Array: TypeAlias = Any
_DType: TypeAlias = Any
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Order: TypeAlias = Literal["C", "F", "A", "K"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Optimize: TypeAlias = (
    bool | str | tuple[str, float] | Sequence[str | Sequence[SupportsIndex]] | None
)

class _Info(TypedDict):
    version: str
    cpu: str
    target: str
    available_targets: list[str]
    threads: int
    l1_bytes: int
    l2_bytes: int
    l3_bytes: int

__version__: str

@final
class Plan:
    def __call__(self, *operands: _Array, out: _Array | None = None) -> _Array: ...
    def explain(self) -> str: ...
    @property
    def path(self) -> list[tuple[int, ...]]: ...
    @property
    def flops(self) -> float: ...
    @property
    def workspace_bytes(self) -> int: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...

def einsum(
    *operands: Any,
    out: _Array | None = None,
    dtype: _DType | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    strict: bool = False,
) -> _Array: ...
def plan(
    *operands: Any,
    out: _Array | None = None,
    dtype: _DType | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    strict: bool = False,
) -> Plan: ...
def tensordot(a: _Array, b: _Array, axes: SupportsIndex | Sequence[_Axes] = 2) -> _Array: ...
def matmul(
    a: _Array,
    b: _Array,
    out: _Array | None = None,
    *,
    dtype: _DType | None = None,
    order: _Order = "K",
    casting: _Casting = "same_kind",
) -> _Array: ...
def transpose(a: _Array, axes: _Axes | None = None) -> _Array: ...
def set_num_threads(threads: SupportsIndex) -> None: ...
def get_num_threads() -> int: ...
def info() -> _Info: ...
