"""Calls on PyTorch tensors that need a gradient, or that a tracer has wrapped."""

import contextlib
import functools
import importlib
import math
import sys
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import torch

from einsmith import _adapters, _ml_dtypes, _native
from einsmith._native import (
    _is_differentiated,
    _is_traced,
    _is_transformed,
    _outline_of_tensors,
    _outline_of_values,
)
from einsmith._program import (
    Options,
    Program,
    consulted,
    is_optimizer,
    names_in,
    native,
    spelled,
    with_slices_spelled,
)
from einsmith._torch import from_bits, legacy_batches, private
from einsmith._torch.differentiable import Call, apply, apply_call, apply_keeping
from einsmith._torch.program import (
    Tensors,
    dtype_name,
    example_shapes,
    examples,
    form_of,
    forms_of,
    small_shape,
)

ADAPTER = sys.modules[__name__]
NUMBERS = (bool, int, float, complex, torch.SymInt, torch.SymFloat, torch.SymBool)
NOT_FOR_STAND_INS = ("strict", "memory_limit", "progress")


class TensorType(NamedTuple):
    dtype: torch.dtype
    rank: int

    def stand_in(self) -> Any:
        return _native.ops.zeros((1,) * self.rank, dtype=self.dtype, names=[None] * self.rank)


def type_of(tensor: torch.Tensor) -> TensorType:
    return TensorType(tensor.dtype, tensor.ndim)


def stand_in(value: Any) -> Any:
    """A tiny array or a number of the same type, on which a real call tells its results' types."""
    if isinstance(value, torch.Tensor):
        return type_of(value).stand_in()
    if is_sparse(value):
        return np.zeros((1,) * value.ndim, value.dtype)
    return examples([form_of(value)])[0]


@functools.lru_cache(maxsize=1024, typed=True)
def try_on_stand_ins(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> torch.dtype:
    def filled(value: Any) -> Any:
        return value.stand_in() if isinstance(value, TensorType) else value

    result = function(*map(filled, arguments), **{name: filled(x) for name, x in named.items()})
    return getattr(torch, dtype_name(result.dtype))


def result_type(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> torch.dtype:
    """Of a native function, given `TensorType`s for tensors. It checks all but the sizes."""
    try:
        return try_on_stand_ins(function, *arguments, **named)
    except TypeError:  # an argument may have no hash
        pass
    return try_on_stand_ins.__wrapped__(function, *arguments, **named)


def unpacked(results: Sequence[torch.Tensor]) -> Any:
    return results[0] if len(results) == 1 else tuple(results)


def as_tensor(value: Any) -> torch.Tensor:
    if isinstance(value, torch.Tensor):
        return value
    array = np.asarray(value)
    if array.dtype.name in _ml_dtypes.NAMES:
        return from_bits(array.copy("K").view(f"i{array.itemsize}"), array.dtype.name)
    return torch.from_numpy(array.astype(array.dtype.newbyteorder("=")))


def refuse_broadcasts(arguments: Sequence[Any], tensors: Tensors) -> None:
    """The second try only gives the error its true sizes."""
    with contextlib.suppress(ValueError):
        _native.plan(*_adapters.with_operands(arguments, [*map(small_shape, tensors)]), strict=True)
        return
    _native.plan(*_adapters.with_operands(arguments, example_shapes(tensors)), strict=True)


def check_sizes(arguments: Sequence[Any], options: Mapping[str, Any]) -> None:
    tensors = _adapters.operands_of(arguments)
    _native._network(*_adapters.with_operands(arguments, example_shapes(tensors)))
    if options.get("strict"):
        refuse_broadcasts(arguments, tensors)


def einsum_type(arguments: Sequence[Any], options: Mapping[str, Any]) -> torch.dtype:
    """That of the result. It refuses what the native function would, but for wrong sizes."""
    tried = {name: value for name, value in options.items() if name not in NOT_FOR_STAND_INS}
    if tried and is_optimizer(tried.get("optimize")):
        del tried["optimize"]  # an optimiser may remember the sizes that it was asked about
    types = [*map(type_of, _adapters.operands_of(arguments))]
    try:
        return result_type(_native.einsum, *hashable(arguments, types), **tried)
    except ValueError as error:
        refusal = error
    check_sizes(arguments, options)  # whose message has the true sizes
    raise refusal


@functools.lru_cache(maxsize=1024)
def einsum_program(text: str, options: Options, dtype: torch.dtype) -> Program:
    """Its casts have been checked."""
    return Program(text, True, (*options, ("dtype", dtype_name(dtype)), ("casting", "unsafe")))


def hashable(arguments: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """An einsum's arguments with these operands. Any sublists must have been checked."""
    if isinstance(arguments[0], _adapters.TEXT):
        return [arguments[0], *operands]
    whole = _adapters.with_operands(arguments, operands)
    whole[1::2] = map(tuple, whole[1::2])
    if len(whole) % 2:
        whole[-1] = tuple(whole[-1])
    return whole


@functools.lru_cache(maxsize=1024)
def spelled_sublists(*arguments: Any) -> str:
    """With shapes for the operands."""
    return spelled(_adapters.network_of(arguments, tuple))


def program_for(
    arguments: Sequence[Any], options: Mapping[str, Any], dtype: torch.dtype
) -> Program:
    """Of an einsum that the native function has accepted."""
    plain = _native._plain_options(True, dict(options)) if options else ()
    if (order := options.get("order")) is not None:
        plain = (*plain, ("order", order.decode() if isinstance(order, bytes) else str(order)))
    text = arguments[0]
    if isinstance(text, _adapters.TEXT):
        return einsum_program(text if isinstance(text, str) else text.decode(), plain, dtype)
    if options.get("slices") is None:
        shapes = [*map(small_shape, _adapters.operands_of(arguments))]
        return einsum_program(spelled_sublists(*hashable(arguments, shapes)), plain, dtype)
    network = _adapters.network_of(arguments, small_shape)
    return einsum_program(spelled(network), with_slices_spelled(plain, network), dtype)


def report_end(options: Mapping[str, Any]) -> None:
    """For a call that cannot report while it runs."""
    if options.get("progress") is None:
        return
    if torch.compiler.is_compiling():
        raise TypeError("progress cannot be called from a compiled or exported graph")
    options["progress"](1.0)


@functools.lru_cache(maxsize=1024)
def program_without_options(text: str, *types: tuple[torch.dtype, int]) -> Program:
    """One lookup for the commonest call, where `einsum_type` and `program_for` take several."""
    dtype = result_type(_native.einsum, text, *(TensorType(*one) for one in types))
    return einsum_program(text, (), dtype)


def traced_einsum(
    arguments: Sequence[Any], options: Mapping[str, Any], dtype: torch.dtype | None = None
) -> torch.Tensor:
    """`dtype` is that of the result, if the options have been checked."""
    if type(text := arguments[0]) is str and not options:
        tensors = arguments[1:]
        try:
            program = program_without_options(text, *[(x.dtype, x.ndim) for x in tensors])
        except ValueError:  # it is raised again below, with the true sizes
            pass
        else:
            return apply(program, tensors)[0]
    if not isinstance(text, _adapters.TEXT):
        check_sizes(arguments, options)  # the program checks them too, but under other labels
    dtype = dtype or einsum_type(arguments, options)
    [result] = apply(program_for(arguments, options, dtype), _adapters.operands_of(arguments))
    report_end(options)
    return result


class View(NamedTuple):
    diagonals: list[tuple[int, int]]  # pairs of axes; each diagonal becomes the last axis
    axes: list[int]


def view_of(arguments: Sequence[Any]) -> View | None:
    """Of an einsum with one shape for an operand. None if it sums."""
    _, [term], output = _adapters.network_of(arguments, tuple)
    if sorted(output) != sorted(set(term)):
        return None
    diagonals = []
    for label in output:
        while term.count(label) > 1:
            first, second, *_ = (axis for axis, one in enumerate(term) if one == label)
            diagonals.append((first, second))
            term = [*term[:first], *term[first + 1 : second], *term[second + 1 :], label]
    return View(diagonals, [term.index(label) for label in output])


@functools.lru_cache(maxsize=1024)
def view_of_cube(subscripts: str, rank: int) -> View | None:
    return view_of([subscripts, (1,) * rank])


def find_view(tensor: torch.Tensor, arguments: Sequence[Any]) -> View | None:
    if isinstance(arguments[0], str):
        try:
            view = view_of_cube(arguments[0], tensor.ndim)
            if view is None or not view.diagonals:  # only a diagonal depends on the sizes
                return view
        except ValueError:  # it is raised again, with the true sizes
            pass
    return view_of(_adapters.with_operands(arguments, example_shapes([tensor])))


def view_for(
    tensor: Any, arguments: Sequence[Any], options: Mapping[str, Any]
) -> torch.Tensor | None:
    """A transpose or diagonal. PyTorch must make it, to follow what is written through it."""
    if options.get("dtype") is not None or options.get("order") in ("C", "c", "F", "f"):
        return None
    if not isinstance(tensor, torch.Tensor) or (view := find_view(tensor, arguments)) is None:
        return None
    einsum_type(arguments, options)
    for first, second in view.diagonals:
        tensor = tensor.diagonal(0, first, second)
    return tensor.permute(view.axes)


def einsum_into(out: torch.Tensor, arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    """For traced operands. As in the native function, `out` has a say in the type."""
    tensors = [as_tensor(one) for one in _adapters.operands_of(arguments)]
    arguments = _adapters.with_operands(arguments, tensors)
    check_sizes(arguments, options)
    einsum_type(arguments, options | {"out": type_of(out)})
    if options.get("dtype") is None:
        vectors = [stand_in(tensor.new_empty(1)) for tensor in (*tensors, out)]
        options["dtype"] = _native.einsum(",".join("i" * len(vectors)) + "->i", *vectors).dtype
    result = einsum(*arguments, **options)
    if result.shape != out.shape:
        shapes = example_shapes([out, result])
        raise ValueError("einsum: out has shape {}, but the result has {}".format(*shapes))
    return out.copy_(result)


def is_sparse(value: Any) -> bool:
    if isinstance(value, torch.Tensor):
        return value.layout is not torch.strided
    return hasattr(value, "nnz") or getattr(value, "layout", torch.strided) != torch.strided


def read_named(
    text: str, arguments: Mapping[str, Any], named: dict[str, Any]
) -> tuple[dict[str, Any], dict[str, Any]] | None:
    """A program's values, in the order of its inputs, and the options. None for a refused call."""
    inputs, written, option_names = names_in(text)
    options = {name: named.pop(name) for name in option_names.intersection(named)}
    if not named.keys().isdisjoint(arguments):
        return None
    if options.pop("out", None) is not None or options.get("strip_exponent"):
        return None

    def read(name: str, value: Any) -> Any:
        if isinstance(value, torch.Tensor) or type(value) in NUMBERS or is_sparse(value):
            return value
        is_number = isinstance(value, np.integer) and name in native(Program(text)).sizing[1]
        return int(value) if is_number else as_tensor(value)

    given = {**arguments, **named}
    values = {name: read(name, value) for name, value in given.items() if value is not None}
    if "pi" in inputs and "pi" not in written:
        values.setdefault("pi", math.pi)
    is_complete = values.keys() == set(inputs)
    if written or not is_complete:
        assigns = native(Program(text)).assigns
        if any(torch.is_tensor(x) and assigns(name) for name, x in values.items()):
            return None
    if not is_complete:
        unused: dict[str, Any] = {
            name: 0 for name in named if name in values and name not in inputs
        }
        if unused or not values.keys() >= set(inputs):
            used = {name: stand_in(x) for name, x in values.items() if name in inputs}
            _native.compute(text, used, **unused)  # which raises, before it looks at a size
    return {name: values[name] for name in inputs}, options


@functools.lru_cache(maxsize=1024)
def index_program(text: str, options: Options, default_float: torch.dtype) -> Program:
    return Program(text, False, options, dtype_name(default_float))


@functools.cache
def sibling(name: str) -> ModuleType:
    """A module that builds on this one."""
    return importlib.import_module(f"einsmith._torch.{name}")


# The native functions of these names call the rest.


def einsum(*arguments: Any, out: Any = None, **options: Any) -> Any:
    tensors = _adapters.operands_of(arguments)
    outline = _outline_of_tensors(tensors)
    if options.get("strip_exponent"):
        return NotImplemented
    if outline is None and any(map(is_sparse, tensors)):
        is_wrapped = _is_transformed(tensors) or legacy_batches.are_among(tensors)
        needs_rule = out is None and (is_wrapped or _is_differentiated(tensors))
        return sibling("sparse").einsum(arguments, options) if needs_rule else NotImplemented
    if out is not None:
        can_copy = _is_traced(tensors) and isinstance(out, torch.Tensor)
        return einsum_into(out, arguments, options) if can_copy else NotImplemented
    if len(tensors) == 1 and (view := view_for(tensors[0], arguments, options)) is not None:
        report_end(options)
        return view
    whole: Sequence[Any] = arguments
    if outline is None:
        tensors = [*map(as_tensor, tensors)]
        whole = _adapters.with_operands(arguments, tensors)
    if options and is_optimizer(options.get("optimize")):
        network = _native._network(*_adapters.with_operands(whole, example_shapes(tensors)))
        options = consulted(True, options, network)
    if outline is None and _is_traced(tensors):
        return traced_einsum(whole, options)

    def run(operands: Tensors) -> Any:
        return _native.einsum(*_adapters.with_operands(whole, operands), **options)

    call = Call(functools.partial(program_for, whole, options), run, outline)
    return apply_call(call, tensors)[0]


def compute(text: str | bytes, /, *mappings: Any, **named: Any) -> Any:
    if len(mappings) > 1 or (mappings and not hasattr(mappings[0], "keys")):
        return NotImplemented
    text = text.decode() if isinstance(text, bytes) else text
    if (call := read_named(text, dict(*mappings), named)) is None:
        return NotImplemented
    values, options = [*call[0].values()], call[1]
    outline = _outline_of_values(values)
    if not outline and any(map(is_sparse, values)):
        return sibling("sparse").compute(text, *call)
    if options and is_optimizer(options.get("optimize")):
        network = native(Program(text)).network(examples(forms_of(Program(text), values)))
        options = consulted(False, options, network)
    plain = _native._plain_options(False, options) if options else ()
    program = index_program(text, plain, torch.get_default_dtype())
    if outline or not _is_traced(values):
        return unpacked(apply_keeping(program, values, outline, options.get("progress")))
    results = apply(program, values)
    report_end(options)
    return unpacked(results)


def apply_product(
    function: Callable[..., Any],
    arguments: Callable[[Tensors], Sequence[Any]],
    given: Sequence[Any],
    **options: Any,
) -> Any:
    outline = _outline_of_tensors(given)
    if outline is None and any(map(is_sparse, given)):
        return NotImplemented
    tensors = given if outline else [*map(as_tensor, given)]
    if outline or not _is_traced(tensors):

        def meaning(dtype: torch.dtype) -> Program:
            return program_for(arguments(tensors), {}, dtype)

        call = Call(meaning, lambda operands: function(*operands, **options), outline)
        return apply_call(call, tensors)[0]
    dtype = result_type(function, *map(type_of, tensors), **options)
    order = _adapters.order_of_product(options.get("order"))
    return traced_einsum(arguments(tensors), {"order": order, "strict": True}, dtype)


def matmul(a: Any, b: Any, out: Any, dtype: Any, order: Any, casting: Any) -> Any:
    if out is not None:
        return NotImplemented
    options = {"dtype": dtype, "order": order, "casting": casting}
    return apply_product(_native.matmul, _adapters.matmul_as_einsum, [a, b], **options)


def tensordot(a: Any, b: Any, axes: Any) -> Any:
    arguments = functools.partial(_adapters.tensordot_as_einsum, axes=axes)
    return apply_product(_native.tensordot, arguments, [a, b], axes=axes)


def transpose(a: Any, axes: Any) -> Any:
    if not isinstance(a, torch.Tensor) or is_sparse(a):
        return NotImplemented
    return a.permute(_adapters.permutation(a.ndim, axes))


def call_plan(plan: _native.Plan, /, *given: Any, **named: Any) -> Any:
    return sibling("plans").call(plan, *given, **named)


def for_layouts(function: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
    """A function that reads no values has no gradient to lose."""
    if not torch.is_grad_enabled() and not private.is_forward_mode_enabled():
        return NotImplemented
    with torch.no_grad(), private.set_forward_mode(False):
        return function(*arguments, **named)


plan = functools.partial(for_layouts, _native.plan)
einsum_path = functools.partial(for_layouts, _native.einsum_path)
