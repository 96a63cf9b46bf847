"""`torch.ops.einsmith.einsum` and `compute`: what PyTorch's tracers and `vmap` see of a call.

`torch.export.save` can store only strings and lists of one type, so an order is spelled as a
string, and numbers are sorted by kind.
"""

import cmath
import functools
import json
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch

from einsmith import _native
from einsmith._einsum_gradient import Einsum
from einsmith._gradient import Program
from einsmith._outline import Argument, Outline, Signature
from einsmith._promotion import Field, Type, named

Tensors = Sequence[torch.Tensor]

TYPES = {
    torch.bool: named("bool"),
    torch.bfloat16: named("bf16"),
    **{getattr(torch, f"int{bits}"): named(f"i{bits}") for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"uint{bits}"): named(f"u{bits}") for bits in (8, 16, 32, 64)},
    **{getattr(torch, f"float{bits}"): named(f"f{bits}") for bits in (16, 32, 64)},
    **{getattr(torch, f"complex{bits}"): named(f"c{bits}") for bits in (64, 128)},
}


def symbol(number: int) -> str:
    return string.ascii_letters[number] if number < 52 else chr(0x4E00 + number)


def is_whole(number: Any) -> bool:
    return isinstance(number, int | torch.SymInt | torch.SymBool)


def describe_one(name: str, value: Any) -> Argument:
    if isinstance(value, torch.Tensor):
        if value.dtype not in TYPES:
            raise TypeError(f"compute: '{name}' has dtype {value.dtype}, which is not supported")
        return Argument(name, TYPES[value.dtype], ones_of(value))
    field = Field.COMPLEX if isinstance(value, complex) else Field(not is_whole(value))
    return Argument(name, Type(field, None), None)


def describe(names: Iterable[str], values: Iterable[Any]) -> Signature:
    default_float = TYPES[torch.get_default_dtype()].name or ""
    return Signature(tuple(map(describe_one, names, values)), default_float)


def ones_of(tensor: torch.Tensor) -> tuple[bool, ...]:
    return tuple(bool(size == 1) for size in tensor.shape)


def stand_in(value: Any) -> Any:
    """A tiny array or a number of the same type, on which a real call tells its results' types."""
    if not isinstance(value, torch.Tensor):
        return (
            value if type(value) in (bool, int, float, complex) else 1 if is_whole(value) else 1.0
        )
    return _native.ops.zeros((1,) * value.ndim, dtype=value.dtype, names=[None] * value.ndim)


def dtype_of(result: Any) -> torch.dtype:
    """Of a result that was made from stand-ins."""
    return getattr(torch, str(result.dtype).removeprefix("torch."))


def like(result: Any, shape: Sequence[Any], tensors: Tensors) -> torch.Tensor:
    model = next((tensor for tensor in tensors if not tensor.is_cpu), tensors[0])
    return model.new_empty(shape, dtype=dtype_of(result))


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def whole_bytes(limit: Any) -> Any:
    """The operators take no float, such as 1e9."""
    return int(min(limit, 2**62)) if isinstance(limit, float) else limit


def within(limit: int | None, is_gradient: bool, function: Callable[..., Any]) -> Any:
    """A gradient may need more room than its call, so a refusal says which it is about."""
    if limit is None:
        return function()
    try:
        return function(memory_limit=limit)
    except MemoryError as error:
        if not is_gradient:
            raise
        raise MemoryError(f"the gradient of {error}") from None


def einsum(
    call: Einsum, operands: Tensors, dtype: torch.dtype, limit: Any, is_gradient: bool = False
) -> torch.Tensor:
    optimize = json.dumps(call.optimize)
    return _einsum_op(
        call.subscripts, operands, whole_bytes(limit), optimize, call.slices, dtype, is_gradient
    )


def _einsum(
    subscripts: str,
    operands: Tensors,
    memory_limit: int | None,
    optimize: str = "true",
    slices: str = "",
    dtype: torch.dtype | None = None,
    is_gradient: bool = False,
) -> torch.Tensor:
    """The subscripts have an arrow, and no ellipsis. The casts to `dtype` have been checked."""
    options: dict[str, Any] = {"order": "C", "casting": "unsafe", "dtype": dtype, "slices": slices}
    run = functools.partial(
        _native.einsum, subscripts, *operands, optimize=json.loads(optimize), **options
    )
    return within(memory_limit, is_gradient, run)


def _einsum_shape(
    subscripts: str,
    operands: Tensors,
    memory_limit: int | None,
    optimize: str = "true",
    slices: str = "",
    dtype: torch.dtype | None = None,
    is_gradient: bool = False,
) -> torch.Tensor:
    result = _einsum(subscripts, [*map(stand_in, operands)], None, dtype=dtype)
    inputs, output = subscripts.split("->")
    sizes: dict[str, Any] = {}
    for term, operand in zip(inputs.split(","), operands, strict=True):
        for label, size in zip(term, operand.shape, strict=True):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    return like(result, [sizes[label] for label in output], operands)


def _einsum_batch(
    _info: Any,
    axes: Any,
    subscripts: str,
    operands: Tensors,
    memory_limit: int | None,
    optimize: str = "true",
    slices: str = "",
    dtype: torch.dtype | None = None,
    is_gradient: bool = False,
) -> tuple[torch.Tensor, int]:
    batch = next(label for n in range(len(subscripts)) if (label := symbol(n)) not in subscripts)
    inputs, output = subscripts.split("->")
    terms = [
        term if axis is None else term[:axis] + batch + term[axis:]
        for term, axis in zip(inputs.split(","), axes[1], strict=True)
    ]
    operands = list(operands)
    summed = [n for n, term in enumerate(terms) if not set(term) <= {batch, *output}]
    for n in [n for n, term in enumerate(terms) if term == batch and summed]:
        # A mapped scalar is an array, which could leave the sum. So it first scales an operand.
        host = min(summed, key=lambda m: len(terms[m]))
        scaled = "".join(dict.fromkeys(batch + terms[host]))
        wide = torch.float32 if dtype in (torch.float16, torch.bfloat16) else dtype
        pair = [operands[host], operands[n]]
        operands[host] = _einsum_op(f"{terms[host]},{batch}->{scaled}", pair, None, dtype=wide)
        operands[n], terms[host], terms[n] = operands[n].new_ones(()), scaled, ""
    options = memory_limit, optimize, slices, dtype, is_gradient
    return _einsum_op(f"{','.join(terms)}->{batch}{output}", operands, *options), 0


def compute(
    program: Program,
    arguments: Mapping[str, Any],
    strict: bool = False,
    limit: Any = None,
    is_gradient: bool = False,
) -> list[torch.Tensor]:
    def of_kind(kind: Any) -> dict[str, Any]:
        return {name: value for name, value in arguments.items() if isinstance(value, kind)}

    tensors, sizes = of_kind(torch.Tensor), of_kind(torch.SymInt)
    numbers, constants = of_kind(torch.SymFloat), of_kind(int | float | complex)
    constants |= {name: bool(value) for name, value in of_kind(torch.SymBool).items()}
    names = [
        *tensors,
        *numbers,
        *sizes,
        *(f"{name}={value!r}" for name, value in constants.items()),
    ]
    results: list[torch.Tensor] = _compute_op(
        program.text,
        " ".join(names),
        list(tensors.values()),
        list(numbers.values()) or None,
        strict,
        whole_bytes(limit),
        list(sizes.values()),
        program.careful,
        is_gradient,
    )
    return results


def read_constant(text: str) -> int | float | complex:
    if text in ("True", "False"):
        return text == "True"
    return (
        complex(text) if "j" in text else int(text) if text.lstrip("-").isdigit() else float(text)
    )


def by_name(names: str, values: Sequence[Any]) -> dict[str, Any]:
    """`names` has those of the values and then any constants, as in "x w gain=0.5"."""
    words = names.split()
    constants = (word.split("=") for word in words[len(values) :])
    return dict(zip(words, values, strict=False)) | {n: read_constant(v) for n, v in constants}


@functools.lru_cache(maxsize=256)
def inputs_of(text: str) -> frozenset[str]:
    return frozenset(_native._program_inputs(text))


def read_by(text: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in arguments.items() if name in inputs_of(text)}


def run_gradient(program: Program, arguments: Mapping[str, Any], limit: Any) -> list[torch.Tensor]:
    """On tensors that have memory."""

    def run(text: str) -> list[torch.Tensor]:
        call = functools.partial(_native.compute, text, read_by(text, arguments))
        return as_list(within(limit, True, call))

    results = run(program.text)
    if program.careful and any(cmath.isnan(_native.einsum("...->", x).item()) for x in results):
        results.clear()  # which frees their memory
        return run(program.careful)
    return results


def _compute(
    program: str,
    names: str,
    tensors: Tensors,
    numbers: Sequence[Any] | None,
    strict: bool,
    limit: int | None,
    sizes: Sequence[int] = (),
    careful: str = "",
    is_gradient: bool = False,
) -> list[torch.Tensor]:
    arguments = by_name(names, [*tensors, *(numbers or ()), *sizes])
    if is_gradient:
        return run_gradient(Program(program, careful), arguments, limit)
    # Only those that were given, since the program may have tensors of these names.
    options: dict[str, Any] = {"strict": True} if strict else {}
    if limit is not None:
        options["memory_limit"] = limit
    return as_list(_native.compute(program, arguments, **options))


def _compute_shapes(
    program: str,
    names: str,
    tensors: Tensors,
    numbers: Sequence[Any] | None,
    strict: bool,
    limit: int | None,
    sizes: Sequence[int] = (),
    careful: str = "",
    is_gradient: bool = False,
) -> list[torch.Tensor]:
    arguments = by_name(names, [*tensors, *(numbers or ()), *sizes])
    stand_ins = {name: stand_in(value) for name, value in arguments.items()}
    results = _native.compute(program, read_by(program, stand_ins) if is_gradient else stand_ins)
    outline = Outline(program, describe(arguments, arguments.values()), names_reductions=False)
    shapes = [
        [
            1 if extent is None else tensors[extent[0]].shape[extent[1]]
            for extent in outline.shapes[name]
        ]
        for name in outline.results
    ]
    return [like(one, shape, tensors) for one, shape in zip(as_list(results), shapes, strict=True)]


def _compute_batch(
    _info: Any,
    axes: Any,
    program: str,
    names: str,
    tensors: Tensors,
    numbers: Sequence[Any] | None,
    strict: bool,
    limit: int | None,
    sizes: Sequence[int] = (),
    careful: str = "",
    is_gradient: bool = False,
) -> tuple[list[torch.Tensor], list[int | None]]:
    moved = [
        t if axis is None else t.movedim(axis, 0) for t, axis in zip(tensors, axes[2], strict=True)
    ]
    values = by_name(names, [*moved, *(numbers or ()), *sizes])
    signature = describe(values, values.values())
    arguments = list(signature.arguments)
    for n, axis in enumerate(axes[2]):
        if axis is not None:
            arguments[n] = arguments[n]._replace(ones=ones_of(moved[n])[1:], is_batched=True)
    signature = signature._replace(arguments=tuple(arguments))
    outlines = [
        Outline(text, signature, names_reductions=False) for text in (program, careful) if text
    ]
    mapped = Program(*(outline.text() for outline in outlines))
    ours = {f"a{n}": value for n, value in enumerate(values.values())}
    results = compute(mapped, ours, strict, limit, is_gradient)
    return results, [0 if name in outlines[0].batched else None for name in outlines[0].results]


_einsum_op = torch.library.custom_op(
    "einsmith::einsum",
    _einsum,
    mutates_args=(),
    schema='(str subscripts, Tensor[] operands, int? memory_limit, str optimize="true",'
    ' str slices="", ScalarType? dtype=None, bool is_gradient=False) -> Tensor',
)
_einsum_op.register_fake(_einsum_shape)
_einsum_op.register_vmap(_einsum_batch)

_compute_op = torch.library.custom_op(
    "einsmith::compute",
    _compute,
    mutates_args=(),
    schema="(str program, str names, Tensor[] tensors, Scalar[]? numbers, bool strict, int? limit,"
    ' SymInt[] sizes=[], str careful="", bool is_gradient=False) -> Tensor[]',
)
_compute_op.register_fake(_compute_shapes)
_compute_op.register_vmap(_compute_batch)
