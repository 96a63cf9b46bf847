"""Five operations on labelled tensors, with cuTENSOR's meaning.

An operand is `(array, modes)` or an `OperandSpec`. Operators and compute descriptors are members of
`Operator` and `ComputeDesc`, or their names. Each call returns the array that it wrote.
"""

from typing import Any, TypeAlias

from einsmith._native import _operate
from einsmith._operands import ComputeDesc, Operand, Operator, member

Op: TypeAlias = Operator | str
Compute: TypeAlias = ComputeDesc | str | None

TRINARY, BINARY, PERMUTE, REDUCE, CONTRACT = range(5)
IDENTITY, ADD = Operator.IDENTITY, Operator.ADD


def native_form(
    kind: int,
    operands: tuple[Any, Any, Any, Any],
    scalars: tuple[complex, complex, complex],
    operators: tuple[Op, Op, Op, Op, Op],
    compute: Compute,
    alignment: int,
) -> tuple[Any, ...]:
    """The operands are A to D; the operators the inner and the outer, then those of A to C."""
    numbers = [member(Operator, op) if isinstance(op, str) else op for op in operators]
    return (*operands, *scalars, *numbers, member(ComputeDesc, compute), alignment, kind)


def elementwise_trinary(
    a: Operand,
    b: Operand,
    c: Operand,
    d: Operand,
    alpha: complex = 1,
    beta: complex = 1,
    gamma: complex = 1,
    op_ab: Op = ADD,
    op_abc: Op = ADD,
    *,
    op_a: Op = IDENTITY,
    op_b: Op = IDENTITY,
    op_c: Op = IDENTITY,
    compute: Compute = None,
    alignment: int = 1,
) -> Any:
    """`D = op_abc(op_ab(alpha * op_a(A), beta * op_b(B)), gamma * op_c(C))`"""
    operators = (op_ab, op_abc, op_a, op_b, op_c)
    scalars = (alpha, beta, gamma)
    return _operate(*native_form(TRINARY, (a, b, c, d), scalars, operators, compute, alignment))


def elementwise_binary(
    a: Operand,
    c: Operand,
    d: Operand,
    alpha: complex = 1,
    gamma: complex = 1,
    op_ac: Op = ADD,
    *,
    op_a: Op = IDENTITY,
    op_c: Op = IDENTITY,
    compute: Compute = None,
    alignment: int = 1,
) -> Any:
    """`D = op_ac(alpha * op_a(A), gamma * op_c(C))`"""
    operators = (ADD, op_ac, op_a, IDENTITY, op_c)
    scalars = (alpha, 1, gamma)
    return _operate(*native_form(BINARY, (a, None, c, d), scalars, operators, compute, alignment))


def permute(
    a: Operand,
    b: Operand,
    alpha: complex = 1,
    *,
    op_a: Op = IDENTITY,
    compute: Compute = None,
    alignment: int = 1,
) -> Any:
    """`B = alpha * op_a(A)`, with the axes paired by their modes, and converted to B's type."""
    operators = (ADD, ADD, op_a, IDENTITY, IDENTITY)
    operands = (a, None, None, b)
    return _operate(*native_form(PERMUTE, operands, (alpha, 1, 1), operators, compute, alignment))


def reduce(
    a: Operand,
    c: Operand,
    alpha: complex = 1,
    beta: complex = 0,
    op_reduce: Op = ADD,
    *,
    d: Operand | None = None,
    op_a: Op = IDENTITY,
    op_c: Op = IDENTITY,
    compute: Compute = None,
    alignment: int = 1,
) -> Any:
    """`D = alpha * op_reduce(op_a(A)) + beta * op_c(C)`, over the modes of A that C lacks.

    Without `d`, it writes to C.
    """
    operators = (op_reduce, ADD, op_a, IDENTITY, op_c)
    operands = (a, None, c, c if d is None else d)
    return _operate(*native_form(REDUCE, operands, (alpha, beta, 1), operators, compute, alignment))


def contract(
    a: Operand,
    b: Operand,
    c: Operand,
    alpha: complex = 1,
    beta: complex = 0,
    *,
    d: Operand | None = None,
    op_a: Op = IDENTITY,
    op_b: Op = IDENTITY,
    op_c: Op = IDENTITY,
    compute: Compute = None,
    alignment: int = 1,
) -> Any:
    """`D = alpha * sum(op_a(A) * op_b(B)) + beta * op_c(C)`, over the modes that C lacks.

    Without `d`, it writes to C.
    """
    operators = (ADD, ADD, op_a, op_b, op_c)
    operands = (a, b, c, c if d is None else d)
    scalars = (alpha, beta, 1)
    return _operate(*native_form(CONTRACT, operands, scalars, operators, compute, alignment))
