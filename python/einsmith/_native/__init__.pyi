from collections.abc import Callable, Iterable, Mapping, Sequence
from types import EllipsisType
from typing import Any, Literal, Protocol, SupportsIndex, TypeAlias, TypedDict, final

import numpy as np

# A result's type follows the operands: a NumPy array, a NumPy scalar or a PyTorch tensor. PyTorch
# is optional, so its types cannot be named here.
_Array: TypeAlias = Any
_DType: TypeAlias = Any
_Axes: TypeAlias = SupportsIndex | Sequence[SupportsIndex]
_Order: TypeAlias = Literal["C", "F", "A", "K"] | None
_Casting: TypeAlias = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
_Path: TypeAlias = Sequence[str | Sequence[SupportsIndex]]

class _Tree(Protocol):
    def get_path(self) -> _Path: ...

_Optimize: TypeAlias = bool | str | tuple[str, float] | _Path | Callable[..., _Path] | _Tree | None
_Labels: TypeAlias = SupportsIndex | Iterable[str | SupportsIndex] | None
_Progress: TypeAlias = Callable[[float], object] | None

class _Step(TypedDict):
    formula: str
    kernel: str
    inputs: tuple[int, ...]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    loops: str
    runs: int
    flops: float
    bytes: float
    workspace_bytes: int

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
class Tensor:
    def __init__(self, data: _Array, names: Sequence[str | None] | None = None) -> None: ...
    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def ndim(self) -> int: ...
    @property
    def dtype(self) -> np.dtype[Any]: ...
    @property
    def device(self) -> str: ...
    @property
    def names(self) -> tuple[str | None, ...]: ...
    def refine_names(self, *names: str | EllipsisType | None) -> Tensor: ...
    def numpy(self) -> np.ndarray[Any, Any]: ...
    def __array__(self, dtype: _DType = None, copy: bool | None = None) -> np.ndarray[Any, Any]: ...
    def __dlpack__(self, **options: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...

@final
class Plan:
    def __call__(
        self,
        /,
        *operands: _Array,
        out: _Array | None = None,
        progress: _Progress = None,
        **named: _Array,
    ) -> _Array: ...
    def run_slice(
        self, n: SupportsIndex, /, *operands: _Array, progress: _Progress = None
    ) -> _Array: ...
    def measure(self, *operands: _Array) -> list[float]: ...
    @property
    def _operand_names(self) -> tuple[str, ...] | None: ...
    @property
    def steps(self) -> list[_Step]: ...
    @property
    def num_slices(self) -> int: ...
    def _code(self, target: str, /) -> list[tuple[str, str, list[bytes]]]: ...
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
    memory_limit: SupportsIndex | float | None = None,
    slices: _Labels = None,
    strip_exponent: bool = False,
    progress: _Progress = None,
) -> _Array: ...
def plan(
    *operands: Any,
    out: _Array | None = None,
    dtype: _DType | None = None,
    order: _Order = "K",
    casting: _Casting = "safe",
    optimize: _Optimize = True,
    strict: bool = False,
    memory_limit: SupportsIndex | float | None = None,
    slices: _Labels = None,
    strip_exponent: bool = False,
    tune: bool = False,
    **named: _Array,
) -> Plan: ...
def compute(
    program: str,
    arguments: Mapping[str, _Array] = ...,
    /,
    *,
    out: _Array | None = None,
    strict: bool = False,
    memory_limit: SupportsIndex | float | None = None,
    progress: _Progress = None,
    **named: _Array,
) -> Any: ...
def einsum_path(*operands: Any, optimize: _Optimize = True) -> tuple[list[Any], str]: ...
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
def _tree_operands(text: str, /) -> list[list[str]] | None: ...
def _program_inputs(text: str, /) -> list[str]: ...
def _program_results(text: str, /) -> list[str]: ...
def _multiply_add(rounds: int, /) -> float: ...
def _update(array: _Array, passes: int, /) -> float: ...

@final
class _Queue:
    def __init__(self, capacity: int, /) -> None: ...
    def synchronize(self) -> None: ...
    def close(self) -> None: ...
    def cancel(self) -> None: ...

@final
class _Job:
    @property
    def has_copies(self) -> bool: ...
    def post(self, queue: _Queue, /) -> None: ...
    def dispatch(self) -> None: ...
    def outcome(self) -> tuple[int | None, Any]: ...

def _plan_job(plan: Plan, /, *operands: Any, **named: Any) -> _Job: ...
def _operation_job(*arguments: Any) -> _Job: ...
def _operate(*arguments: Any) -> _Array: ...
def _blas(routine: str, operation: str, dtype: str, /, *arguments: Any) -> Any: ...
