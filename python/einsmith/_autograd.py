"""Calls on PyTorch tensors that need a gradient, or that a tracer has wrapped."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from einsmith import _adapters, _custom_ops, _native, _path
from einsmith._custom_ops import Tensors, dtype_of, stand_in, symbol
from einsmith._differentiable import (
    Call,
    apply,
    apply_operator,
    example_shapes,
    is_traced,
    needs_gradient,
    operand_names,
    small_shape,
)
from einsmith._einsum_gradient import Einsum, path_of
from einsmith._gradient import Program
from einsmith._torch import bfloat16_from_bits

NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
OPTIONS = ("out", "strict", "memory_limit", "progress")
NOT_FOR_STAND_INS = ("strict", "memory_limit", "progress")


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.name == "bfloat16":
        return bfloat16_from_bits(array.copy("K").view(np.int16))
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))


def refuse_broadcasts(arguments: Sequence[Any], tensors: Tensors) -> None:
    """The second try only gives the error its true sizes."""
    with contextlib.suppress(ValueError):
        _native.plan(*_adapters.with_operands(arguments, [*map(small_shape, tensors)]), strict=True)
        return
    _native.plan(*_adapters.with_operands(arguments, example_shapes(tensors)), strict=True)


def check_einsum(arguments: Sequence[Any], options: Mapping[str, Any]) -> torch.dtype:
    """Refuses what the native function would, or gives its result's type. It reads no tensor."""
    tensors = _adapters.operands_of(arguments)
    _native._network(*_adapters.with_operands(arguments, example_shapes(tensors)))
    if options.get("strict"):
        refuse_broadcasts(arguments, tensors)
    tried = {name: value for name, value in options.items() if name not in NOT_FOR_STAND_INS}
    if is_optimizer(tried.get("optimize")):
        del tried["optimize"]  # an optimiser may remember the sizes that it was asked about
    stand_ins = _adapters.with_operands(arguments, [*map(stand_in, tensors)])
    return dtype_of(_native.einsum(*stand_ins, **tried))


def is_optimizer(optimize: Any) -> bool:
    return hasattr(optimize, "get_path") or (callable(optimize) and not isinstance(optimize, type))


def sliced_labels(slices: Any) -> list[str]:
    """Of the option, once the native function has accepted it."""
    labels = () if slices is None else slices if hasattr(slices, "__iter__") else [slices]
    return [label if isinstance(label, str) else str(int(label)) for label in labels]


def consulted(arguments: Sequence[Any], options: dict[str, Any]) -> dict[str, Any]:
    """With an optimiser's answer in its place, since it might give the gradient another."""
    if not is_optimizer(options.get("optimize")):
        return options
    shapes = example_shapes(_adapters.operands_of(arguments))
    network = _native._network(*_adapters.with_operands(arguments, shapes))
    path, slices = _path.consult("einsum", options["optimize"], *network)
    check_einsum(arguments, options)
    own = options.get("slices")
    if slices:
        own = [label for label in sliced_labels(own) if label not in " ,"] + slices
    return options | {"optimize": path, "slices": own}


def given_order(arguments: Sequence[Any], subscripts: str, optimize: Any) -> Any:
    """True, the name of a search, or a path of pairs."""
    tensors, text = _adapters.operands_of(arguments), arguments[0]
    if len(tensors) <= 2:
        return True
    if isinstance(text, str | bytes) and "[" in str(text):  # a tree
        return path_of(text, tuple(map(small_shape, tensors)), True)
    if optimize is None or isinstance(optimize, bool | np.bool_):
        optimize = optimize is None or bool(optimize)
    elif isinstance(optimize, str | bytes):
        optimize = optimize.decode() if isinstance(optimize, bytes) else optimize
    elif isinstance(optimize[0], str) and optimize[0] != "einsum_path":
        optimize = optimize[0]  # NumPy's pair of a search and a size
    else:
        optimize = tuple(tuple(map(int, step)) for step in optimize if not isinstance(step, str))
    if optimize is True or isinstance(optimize, str):
        return optimize
    return path_of(subscripts, example_shapes(tensors), optimize)


def explicit(arguments: Sequence[Any], options: Mapping[str, Any]) -> Einsum:
    """Of a call that the native function has accepted."""
    labels, inputs, output = _adapters.network_of(arguments, small_shape)
    subscripts = (
        ",".join("".join(map(symbol, term)) for term in inputs)
        + "->"
        + "".join(map(symbol, output))
    )
    slices = ""
    if names := sliced_labels(options.get("slices")):
        sliced = [symbol(n) for n, (name, _) in enumerate(labels) if name in names]
        slices = "".join(label for label in sliced if label in subscripts)
    return Einsum(subscripts, given_order(arguments, subscripts, options.get("optimize")), slices)


def reversed_axes(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.permute(list(range(tensor.ndim))[::-1])


def report_end(options: Mapping[str, Any]) -> None:
    """For a call that cannot report while it runs."""
    if options.get("progress") is None:
        return
    if torch.compiler.is_compiling():
        raise TypeError("progress cannot be called from a compiled or exported graph")
    options["progress"](1.0)


def traced_einsum(arguments: Sequence[Any], options: Mapping[str, Any]) -> torch.Tensor:
    dtype = check_einsum(arguments, options)
    tensors, einsum = _adapters.operands_of(arguments), explicit(arguments, options)
    order = options.get("order")
    is_column_major = order in ("F", "f") or (
        order in ("A", "a") and all(reversed_axes(tensor).is_contiguous() for tensor in tensors)
    )
    if is_column_major:
        inputs, output = einsum.subscripts.split("->")
        einsum = einsum._replace(subscripts=f"{inputs}->{output[::-1]}")
    result = apply_operator(einsum, tensors, dtype, options.get("memory_limit"))
    report_end(options)
    return reversed_axes(result) if is_column_major else result


def view_for(arguments: Sequence[Any], options: Mapping[str, Any]) -> torch.Tensor | None:
    """A transpose or diagonal. PyTorch must make it, to follow what is written through it."""
    tensor, *others = _adapters.operands_of(arguments) or [None]
    if others or not isinstance(tensor, torch.Tensor) or is_sparse(tensor):
        return None
    if options.get("dtype") is not None or options.get("order") in ("C", "c", "F", "f"):
        return None
    _, [term], output = _adapters.network_of(arguments, lambda one: example_shapes([one])[0])
    if sorted(output) != sorted(set(term)):
        return None
    check_einsum(arguments, options)
    for label in output:
        while term.count(label) > 1:
            first, second, *_ = (axis for axis, one in enumerate(term) if one == label)
            tensor = tensor.diagonal(0, first, second)
            term = [*term[:first], *term[first + 1 : second], *term[second + 1 :], label]
    return tensor.permute([term.index(label) for label in output])


def einsum_into(out: torch.Tensor, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """For traced operands. As in the native function, `out` has a say in the type."""
    tensors = [as_tensor(one) for one in _adapters.operands_of(arguments)]
    arguments = _adapters.with_operands(arguments, tensors)
    check_einsum(arguments, options | {"out": stand_in(out)})
    if options.get("dtype") is None:
        vectors = [stand_in(tensor.new_empty(1)) for tensor in (*tensors, out)]
        options["dtype"] = _native.einsum(",".join("i" * len(vectors)) + "->i", *vectors).dtype
    result = einsum(*arguments, **options)
    if result.shape != out.shape:
        shapes = example_shapes([out, result])
        raise ValueError("einsum: out has shape {}, but the result has {}".format(*shapes))
    return out.copy_(result)


def is_sparse(value: Any) -> bool:
    return hasattr(value, "nnz") or getattr(value, "layout", torch.strided) != torch.strided


def apply_einsum(
    run: Callable[[Tensors], Any],
    arguments: Callable[[Tensors], Sequence[Any]],
    tensors: Tensors,
    options: Mapping[str, Any],
) -> Any:
    """`arguments` and `options` are those of an einsum that does as `run` does."""

    def meaning(operands: Tensors) -> Einsum:
        return explicit(arguments(operands), options)

    call = Call(run, meaning, operand_names(len(tensors)), (), options.get("memory_limit"))
    return apply(call, tensors)


def apply_program(
    run: Callable[[dict[str, Any], dict[str, Any], dict[str, Any]], Any],
    text: str,
    arguments: Mapping[str, Any],
    named: dict[str, Any],
    planned_limit: int | None = None,
) -> Any:
    """`run` takes the tensors, the numbers and the options, each by name."""
    inputs = _native._program_inputs(text)
    assigned = [name for name in (*arguments, *named) if _native._program_assigns(text, name)]
    options = {
        name: named.pop(name) for name in OPTIONS if name in named and name not in inputs + assigned
    }
    if any(name in arguments for name in named):  # which the native function refuses
        return NotImplemented
    values = {name: value for name, value in {**arguments, **named}.items() if value is not None}
    numbers = {name: value for name, value in values.items() if type(value) in NUMBERS}
    operands = {name: as_tensor(value) for name, value in values.items() if name not in numbers}
    if options.pop("out", None) is not None or any(name in assigned for name in operands):
        return NotImplemented
    call = Call(
        lambda tensors: run(dict(zip(operands, tensors, strict=True)), numbers, options),
        Program(text),
        [*operands, *numbers],
        list(numbers.values()),
        options.get("memory_limit", planned_limit),
    )
    return apply(call, list(operands.values()))


# The native functions of these names call the rest.


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    given = _adapters.operands_of(arguments)
    if options.get("strip_exponent") or any(map(is_sparse, given)):
        return NotImplemented
    if out is not None:
        can_copy = is_traced(given) and isinstance(out, torch.Tensor)
        return einsum_into(out, arguments, options) if can_copy else NotImplemented
    if (view := view_for(arguments, options)) is not None:
        report_end(options)
        return view
    tensors = [as_tensor(one) for one in given]
    arguments_for = functools.partial(_adapters.with_operands, arguments)
    if "optimize" in options:
        options = consulted(arguments_for(tensors), options)
    if is_traced(tensors):
        return traced_einsum(arguments_for(tensors), options)

    def run(operands: Tensors) -> Any:
        return _native.einsum(*arguments_for(operands), **options)

    return apply_einsum(run, arguments_for, tensors, options)


def compute(text: str, /, *mappings: Any, **named: Any) -> Any:
    if len(mappings) > 1 or not all(hasattr(mapping, "keys") for mapping in mappings):
        return NotImplemented

    def run(tensors: dict[str, Any], numbers: dict[str, Any], options: dict[str, Any]) -> Any:
        if not is_traced(tensors.values()):
            return _native.compute(text, tensors | numbers, **options)
        strict, limit = bool(options.get("strict")), options.get("memory_limit")
        results = _custom_ops.compute(Program(text), tensors | numbers, strict, limit)
        report_end(options)
        return tuple(results)

    return apply_program(run, text, dict(*mappings), named)


def apply_product(
    native: Callable[..., Any],
    arguments: Callable[[Tensors], Sequence[Any]],
    given: Sequence[Any],
    **options: Any,
) -> Any:
    if any(map(is_sparse, given)):
        return NotImplemented
    tensors = [as_tensor(one) for one in given]
    if not is_traced(tensors):
        return apply_einsum(lambda operands: native(*operands, **options), arguments, tensors, {})
    dtype = dtype_of(native(*map(stand_in, tensors), **options))  # which checks all but the sizes
    options |= {"strict": True, "dtype": dtype, "casting": "unsafe"}
    return traced_einsum(arguments(tensors), options)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None:
        return NotImplemented
    options = {"dtype": dtype, "order": order, "casting": casting}
    return apply_product(_native.matmul, _adapters.matmul_as_einsum, [a, b], **options)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    arguments = functools.partial(_adapters.tensordot_as_einsum, axes=axes)
    return apply_product(functools.partial(_native.tensordot, axes=axes), arguments, [a, b])


def transpose(a: Any, axes: Any) -> Any:
    if not isinstance(a, torch.Tensor) or is_sparse(a):
        return NotImplemented
    return a.permute(_adapters.permutation(a.ndim, axes))


def call_plan(plan: _native.Plan, /, *given: Any, **named: Any) -> Any:
    if not needs_gradient([*given, *named.values()]):
        return NotImplemented
    if plan._program is not None:
        text, names, memory_limit = plan._program
        if len(given) > len(names):
            return NotImplemented
        return apply_program(
            lambda tensors, numbers, options: plan(**tensors, **numbers, **options),
            text,
            dict(zip(names, given, strict=False)),
            named,
            memory_limit,
        )
    arguments, cuts, memory_limit, strips_exponent = plan._recipe
    if strips_exponent or named.get("out") is not None or any(map(is_sparse, given)):
        return NotImplemented
    slices = [label for label, block in cuts if block == 1]
    options = {"slices": slices, "memory_limit": memory_limit}
    if len(given) > 2:
        options["optimize"] = plan.path
    arguments_for = functools.partial(_adapters.with_operands, arguments)
    tensors = [as_tensor(one) for one in given]
    return apply_einsum(lambda operands: plan(*operands, **named), arguments_for, tensors, options)


def for_layouts(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A function that reads no values has no gradient to lose."""
    if not torch.is_grad_enabled():
        return NotImplemented
    with torch.no_grad():
        return function(*arguments, **named)


plan = functools.partial(for_layouts, _native.plan)
einsum_path = functools.partial(for_layouts, _native.einsum_path)
