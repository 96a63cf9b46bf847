"""The five labelled operations as values, for a `Queue`."""

import abc
import re
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from einsmith import _operations as operations
from einsmith._native import _is_usable, _operation_job
from einsmith._operands import ComputeDesc, Operand
from einsmith._operations import ADD, IDENTITY, Compute, Op, native_form
from einsmith._replies import Reply

if TYPE_CHECKING:
    from einsmith._native import _Job


@dataclass(frozen=True)
class DispatchContext:
    """Where a request runs: on "cpu", "cuda" or "opencl", with an optional ":index", or on None."""

    device: str | None = "cpu"

    def __post_init__(self) -> None:
        self.has_usable_device()  # which checks the name

    def has_usable_device(self) -> bool:
        """Whether the device is there."""
        return self.device is not None and _is_usable(self.device)


def _tag(operand: Any) -> str:
    """Such as "f32"; empty if the operand has no dtype."""
    dtype = getattr(operand[0], "dtype", "") if isinstance(operand, tuple) and operand else ""
    name = str(getattr(dtype, "name", dtype)).removeprefix("torch.")
    return re.sub(r"^(f|bf|c|i|u)(?:loat|omplex|nt|int)", r"\1", name)


@dataclass(eq=False)
class TensorDispatch(abc.ABC):
    """A request: a value that holds all that it needs, and can be used once.

    `compute` starts as MIN_F64 if an operand is float64 or complex128, and else as MIN_F32.
    """

    __slots__ = ("__dict__", "_sender")  # so that `vars` gives only the fields
    _OP_TAG: ClassVar[str]

    a: Operand
    _: KW_ONLY
    op_a: Op = IDENTITY
    compute: Compute = None
    alignment: int = 16
    reply: Reply = field(default_factory=Reply)

    def __post_init__(self) -> None:
        if not isinstance(self.reply, Reply):
            raise TypeError(f"reply must be an einsmith.Reply, not {type(self.reply).__name__}")
        self._sender = self.reply._shared_sender()
        if self.compute is None:
            is_double = any(_tag(getattr(self, name, None)) in ("f64", "c128") for name in "abcd")
            self.compute = ComputeDesc.MIN_F64 if is_double else ComputeDesc.MIN_F32

    def op_tag(self) -> str:
        return self._OP_TAG

    def dtype_tag(self) -> str:
        """Of the first operand, such as "f32" or "c128"."""
        return _tag(self.a)

    def dispatch(self, ctx: DispatchContext | None = None) -> None:
        """Checks, plans and runs it on this thread, by default where its arrays are; replies."""
        if ctx is not None and not ctx.has_usable_device():
            self.fail_mock()
            return
        self.reply._use()
        try:
            job = self._job()
            job.dispatch(None if ctx is None else ctx.device)
        except BaseException as error:
            self.reply._refuse(error)
        else:
            self.reply._collect(job)

    def fail_mock(self) -> None:
        """Touches no data, and replies UNRECOVERABLE: "TensorActor in mock mode"."""
        self.reply._use()
        self.reply._fail_mock()

    def _job(self) -> "_Job":
        return _operation_job(*native_form(*self._parts(), self.compute, self.alignment))

    @abc.abstractmethod
    def _parts(self) -> tuple[int, Any, Any, Any]:
        """The kind, operands, scalars and operators, as `native_form` takes them."""


@dataclass(eq=False)
class ElementwiseTrinaryRequest(TensorDispatch):
    """`elementwise_trinary` as a value."""

    _OP_TAG = "ewtri"

    b: Operand
    c: Operand
    d: Operand
    alpha: complex
    beta: complex
    gamma: complex
    op_ab: Op
    op_abc: Op
    _: KW_ONLY
    op_b: Op = IDENTITY
    op_c: Op = IDENTITY

    def _parts(self) -> tuple[int, Any, Any, Any]:
        operands = (self.a, self.b, self.c, self.d)
        operators = (self.op_ab, self.op_abc, self.op_a, self.op_b, self.op_c)
        return operations.TRINARY, operands, (self.alpha, self.beta, self.gamma), operators


@dataclass(eq=False)
class ElementwiseBinaryRequest(TensorDispatch):
    """`elementwise_binary` as a value."""

    _OP_TAG = "ewbin"

    c: Operand
    d: Operand
    alpha: complex
    gamma: complex
    op_ac: Op
    _: KW_ONLY
    op_c: Op = IDENTITY

    def _parts(self) -> tuple[int, Any, Any, Any]:
        operands = (self.a, None, self.c, self.d)
        operators = (ADD, self.op_ac, self.op_a, IDENTITY, self.op_c)
        return operations.BINARY, operands, (self.alpha, 1, self.gamma), operators


@dataclass(eq=False)
class PermutationRequest(TensorDispatch):
    """`permute` as a value."""

    _OP_TAG = "permute"

    b: Operand
    alpha: complex

    def _parts(self) -> tuple[int, Any, Any, Any]:
        operators = (ADD, ADD, self.op_a, IDENTITY, IDENTITY)
        return operations.PERMUTE, (self.a, None, None, self.b), (self.alpha, 1, 1), operators


@dataclass(eq=False)
class ReductionRequest(TensorDispatch):
    """`reduce` as a value. It writes to `c`."""

    _OP_TAG = "reduce"

    c: Operand
    alpha: complex
    beta: complex
    op_reduce: Op
    _: KW_ONLY
    op_c: Op = IDENTITY

    def _parts(self) -> tuple[int, Any, Any, Any]:
        operands = (self.a, None, self.c, self.c)
        operators = (self.op_reduce, ADD, self.op_a, IDENTITY, self.op_c)
        return operations.REDUCE, operands, (self.alpha, self.beta, 1), operators


@dataclass(eq=False)
class ContractRequest(TensorDispatch):
    """`contract` as a value. It writes to `c`."""

    _OP_TAG = "contract"

    b: Operand
    c: Operand
    alpha: complex
    beta: complex
    _: KW_ONLY
    op_b: Op = IDENTITY
    op_c: Op = IDENTITY

    def _parts(self) -> tuple[int, Any, Any, Any]:
        operands = (self.a, self.b, self.c, self.c)
        operators = (ADD, ADD, self.op_a, self.op_b, self.op_c)
        return operations.CONTRACT, operands, (self.alpha, self.beta, 1), operators
