"""`torch.ops.einsmith.einsum` and `compute`: what PyTorch's tracers and `vmap` see of a call."""

import string
from collections.abc import Sequence
from typing import Any

import torch

from einsmith import _native
from einsmith._outline import Argument, Field, Outline

Tensors = Sequence[torch.Tensor]


def symbol(number: int) -> str:
    return string.ascii_letters[number] if number < 52 else chr(0x4E00 + number)


def field_of(value: Any) -> Field:
    if isinstance(value, torch.Tensor):
        return Field.COMPLEX if value.is_complex() else Field(value.is_floating_point())
    return Field.COMPLEX if isinstance(value, complex) else Field(not is_whole(value))


def is_whole(number: Any) -> bool:
    return isinstance(number, int | torch.SymInt | torch.SymBool)


def describe(names: Sequence[str], values: Sequence[Any]) -> tuple[Argument, ...]:
    return tuple(
        Argument(name, field_of(value), ones_of(value) if isinstance(value, torch.Tensor) else None)
        for name, value in zip(names, values, strict=True)
    )


def ones_of(tensor: torch.Tensor) -> tuple[bool, ...]:
    return tuple(bool(size == 1) for size in tensor.shape)


def stand_in(value: Any) -> Any:
    """A tiny array or a number of the same type, on which a real call tells its results' types."""
    if not isinstance(value, torch.Tensor):
        return (
            value if type(value) in (bool, int, float, complex) else 1 if is_whole(value) else 1.0
        )
    return _native.ops.zeros((1,) * value.ndim, dtype=value.dtype, names=[None] * value.ndim)


def like(result: Any, shape: Sequence[Any], tensors: Tensors) -> torch.Tensor:
    model = next((tensor for tensor in tensors if not tensor.is_cpu), tensors[0])
    return model.new_empty(shape, dtype=getattr(torch, str(result.dtype).removeprefix("torch.")))


def _einsum(subscripts: str, operands: Tensors, memory_limit: int | None) -> torch.Tensor:
    """The subscripts have an arrow, and no ellipsis."""
    return _native.einsum(subscripts, *operands, order="C", memory_limit=memory_limit)


def _einsum_shape(subscripts: str, operands: Tensors, memory_limit: int | None) -> torch.Tensor:
    result = _native.einsum(subscripts, *map(stand_in, operands), order="C")
    inputs, output = subscripts.split("->")
    sizes: dict[str, Any] = {}
    for term, operand in zip(inputs.split(","), operands, strict=True):
        for label, size in zip(term, operand.shape, strict=True):
            sizes[label] = size if sizes.get(label, 1) == 1 else sizes[label]
    return like(result, [sizes[label] for label in output], operands)


def _einsum_batch(
    _info: Any, axes: Any, subscripts: str, operands: Tensors, memory_limit: int | None
) -> tuple[torch.Tensor, int]:
    batch = next(label for n in range(len(subscripts)) if (label := symbol(n)) not in subscripts)
    inputs, output = subscripts.split("->")
    terms = (
        term if axis is None else term[:axis] + batch + term[axis:]
        for term, axis in zip(inputs.split(","), axes[1], strict=True)
    )
    return einsum(f"{','.join(terms)}->{batch}{output}", operands, memory_limit), 0


def _compute(
    program: str,
    names: str,
    tensors: Tensors,
    numbers: Sequence[Any],
    strict: bool,
    limit: int | None,
) -> list[torch.Tensor]:
    """`names` lists the tensors and then the numbers, with spaces between."""
    arguments = dict(zip(names.split(), [*tensors, *numbers], strict=True))
    # Only those that were given, since the program may have tensors of these names.
    options: dict[str, Any] = {"strict": True} if strict else {}
    if limit is not None:
        options["memory_limit"] = limit
    return as_list(_native.compute(program, arguments, **options))


def as_list(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple) else [results]


def _compute_shapes(
    program: str,
    names: str,
    tensors: Tensors,
    numbers: Sequence[Any],
    strict: bool,
    limit: int | None,
) -> list[torch.Tensor]:
    values = [*tensors, *numbers]
    results = _native.compute(program, dict(zip(names.split(), map(stand_in, values), strict=True)))
    outline = Outline(program, describe(names.split(), values), names_reductions=False)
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
    numbers: Sequence[Any],
    strict: bool,
    limit: int | None,
) -> tuple[list[torch.Tensor], list[int | None]]:
    moved = [
        t if axis is None else t.movedim(axis, 0) for t, axis in zip(tensors, axes[2], strict=True)
    ]
    arguments = list(describe(names.split(), [*moved, *numbers]))
    for n, axis in enumerate(axes[2]):
        if axis is not None:
            arguments[n] = arguments[n]._replace(ones=ones_of(moved[n])[1:], is_batched=True)
    outline = Outline(program, arguments, names_reductions=False)
    ours = " ".join(f"a{n}" for n in range(len(arguments)))
    results = compute(outline.text(), ours, moved, numbers, strict, limit)
    return results, [0 if name in outline.batched else None for name in outline.results]


einsum = torch.library.custom_op(
    "einsmith::einsum",
    _einsum,
    mutates_args=(),
    schema="(str subscripts, Tensor[] operands, int? memory_limit) -> Tensor",
)
einsum.register_fake(_einsum_shape)
einsum.register_vmap(_einsum_batch)

compute = torch.library.custom_op(
    "einsmith::compute",
    _compute,
    mutates_args=(),
    schema="(str program, str names, Tensor[] tensors, Scalar[] numbers, bool strict, int? limit)"
    " -> Tensor[]",
)
compute.register_fake(_compute_shapes)
compute.register_vmap(_compute_batch)
