"""Lets torch.compile trace through the native entry points, which then call custom operators."""

from pathlib import Path
from typing import Any

import torch

# A saved graph names the operators, so they must exist before any call has needed them.
import einsmith._torch.differentiable  # noqa: F401
from einsmith import _native
from einsmith._program import Program, native
from einsmith._torch import plan_operator, plans, private

# A call that breaks a graph still runs under Dynamo, which would compile each of our functions that
# it enters, and fails in some on the parts of a sparse tensor. Dynamo must read only this file.
_THIS = Path(__file__)
private.hide_from_dynamo(
    file.as_posix() for folder in _THIS.parents[:2] for file in folder.glob("*.py") if file != _THIS
)

torch.compiler.allow_in_graph(
    [_native.einsum, _native.compute, _native.matmul, _native.tensordot, _native.transpose]
)


@torch.compiler.assume_constant_result  # type: ignore[untyped-decorator]
def keywords_for(key: str, count: int, names: tuple[str, ...], spare: tuple[str, ...]) -> Any:
    """Of a call with so many positional arguments, these keywords, and a dict of `spare` names:
    those of the last that the plan reads. None if no graph can hold the call."""
    plan = plan_operator.find(key)
    if "strip_exponent" in dict(plan._options):
        return None
    if plan._program is None:
        return None if names or spare else ()
    text, positional = plan._program
    program = native(Program(text))
    is_written = any(map(program.assigns, [*positional[:count], *names, *spare]))
    if is_written or not set(names) <= set(program.inputs) or set(names) & set(spare):
        return None
    return tuple(name for name in spare if name in program.inputs)


@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def call_in_graph(key: str, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    # Before PyTorch 2.7, nothing tells an export from a compilation.
    is_exported = getattr(torch.compiler, "is_exporting", lambda: True)()
    token = plans.IS_COMPILED.set(not is_exported)
    try:
        return plan_operator.find(key)(*given, **named)
    finally:
        plans.IS_COMPILED.reset(token)


@torch.compiler.disable  # type: ignore[untyped-decorator]
def call_outside_graph(plan: _native.Plan, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
    return plan(*given, **named)


def call_plan(plan: _native.Plan, /, *given: Any, **named: Any) -> Any:
    """Dynamo reads this in the place of the native call. It ties the graph to the plan's key."""
    own, spare = given, {}
    if len(given) == 1 and isinstance(given[0], dict):
        own, spare = (), given[0]
    keywords = {name: value for name, value in named.items() if value is not None}
    key = plan._key
    read = keywords_for(key, len(own), tuple(keywords), tuple(spare))
    if read is not None:
        keywords.update({name: spare[name] for name in read})
        if any(isinstance(value, torch.Tensor) for value in (*own, *keywords.values())):
            return call_in_graph(key, own, keywords)
    return call_outside_graph(plan, given, named)


torch.compiler.substitute_in_graph(_native.Plan.__call__, skip_signature_check=True)(call_plan)
