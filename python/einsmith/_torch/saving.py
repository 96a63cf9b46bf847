"""What a forward pass must save and keep for its gradient."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from einsmith import _native
from einsmith._program import Positions, Program, native
from einsmith._torch import DTYPES
from einsmith._torch.program import Form, examples, forms_of, plain_forms_of, sizing

# The forms of a call's values, with 2 for every larger size. The terms of a program and of its
# derivatives depend on no more, so a cache by outlines serves calls whose shapes always change.
# Byte 0 is the exponent of the least power of two that no size exceeds. Then each value has a byte
# for its key in `KINDS`, one for its rank, and one for each size. The outline of a call of
# a program that computes sizes is its forms.
Outline: TypeAlias = bytes | tuple[Form, ...]
# The numbers count down from 255, so that a new dtype does not move them.
KINDS = dict(enumerate(DTYPES.values())) | {255: bool, 254: int, 253: float, 252: complex}


def outline_of(values: Sequence[Any]) -> bytes:
    """Of numbers and of tensors of any kind."""
    return _native._outline_of_values(values) or _native._outline_of_forms(
        examples(plain_forms_of(values))
    )


def forms_in(outline: Outline, edge: int = 2) -> list[Form]:
    """With `edge` for each size above 1 that the outline does not hold."""
    if isinstance(outline, tuple):
        return list(outline)
    forms: list[Form] = []
    codes = iter(outline[1:])
    for code in codes:
        sizes = [next(codes) for _ in range(next(codes))]
        kind, shape = KINDS[code], tuple(edge if size > 1 else size for size in sizes)
        forms.append(kind if isinstance(kind, type) else (shape, kind))
    return forms


class Needs(NamedTuple):
    """What a gradient knows of its call is the inputs, the results if it reads any, and the kept
    values. `saved` and `unsaved` count among those."""

    inputs: int
    wanted: Positions  # the inputs that need a gradient
    numbers: Positions  # the inputs that are no tensors
    seeded: Positions  # the outputs that have a derivative
    constant: Positions  # the other outputs
    reads_results: bool
    saved: Positions  # the tensors that a gradient may read
    unsaved: Positions  # the other tensors
    gradient: Program  # a compact one, for when all of `seeded` have a seed


def output_forms(program: Program, forms: Sequence[Form]) -> list[Form]:
    results, _ = native(program).signature(examples(forms))
    return [(shape, DTYPES[dtype]) for dtype, shape, _ in results]


@functools.lru_cache(maxsize=1024)
def read_backwards(
    program: Program,
    outline: Outline,
    wanted: Positions,
    seeded: Positions,
    kept: Positions,
    reads_results: bool,
) -> list[bool]:
    """Of each value that it knows, whether any gradient of the call may read it."""
    inputs = forms_in(outline)
    outputs = output_forms(program.keep(kept), inputs)
    known = outputs if reads_results else outputs[len(outputs) - len(kept) :]
    given = examples([*inputs, *(outputs[n] for n in seeded), *known])
    without_kept = native(program.grad(wanted, seeded, (), reads_results))
    _, reads = without_kept.signature(given[: len(given) - len(kept)])
    if kept:
        _, with_kept = native(program.grad(wanted, seeded, kept, reads_results)).signature(given)
        reads = [one or (n < len(reads) and reads[n]) for n, one in enumerate(with_kept)]
    return reads[: len(inputs)] + reads[len(inputs) + len(seeded) :]


@functools.lru_cache(maxsize=1024)
def needs_of(
    program: Program, outline: Outline, is_wanted: tuple[bool, ...], kept: Positions
) -> Needs | None:
    """None if the program needs the call's own forms for an outline."""
    if isinstance(outline, bytes) and sizing(program)[0]:
        return None
    inputs = forms_in(outline)
    wanted = tuple(n for n, flag in enumerate(is_wanted) if flag)
    numbers = tuple(n for n, form in enumerate(inputs) if not isinstance(form, tuple))
    results, _ = native(program).signature(examples(inputs))
    dtypes = (DTYPES[dtype] for dtype, _, _ in results)
    seeded = tuple(n for n, one in enumerate(dtypes) if one.is_floating_point or one.is_complex)
    constant = tuple(n for n in range(len(results) + len(kept)) if n not in seeded)
    reads, reads_results = [], False
    if wanted and seeded:
        reads = read_backwards(program, outline, wanted, seeded, kept, True)
        reads_results = any(reads[len(inputs) :][: len(results)])
        reads = read_backwards(program, outline, wanted, seeded, kept, reads_results)
    saved = tuple(n for n, is_read in enumerate(reads) if is_read and n not in numbers)
    unsaved = tuple(n for n, is_read in enumerate(reads) if not is_read)
    gradient = program.grad(wanted, seeded, kept, reads_results).compact()
    return Needs(
        len(inputs), wanted, numbers, seeded, constant, reads_results, saved, unsaved, gradient
    )


@functools.lru_cache(maxsize=1024)
def _may_keep(program: Program, outline: bytes, wanted: Positions) -> bool:
    if sizing(program)[0]:
        return True
    forms = forms_in(outline, edge=1 << outline[0])
    try:
        return bool(native(program).choose_kept(wanted, examples(forms)))
    except (ValueError, TypeError, MemoryError):  # the call's own sizes decide what is refused
        return True


@functools.lru_cache(maxsize=1024)
def _worth_keeping(program: Program, forms: tuple[Form, ...], wanted: Positions) -> Positions:
    return tuple(native(program).choose_kept(wanted, examples(forms)))


def worth_keeping(
    program: Program, values: Sequence[Any], outline: bytes, wanted: Positions
) -> Positions:
    """The planner's choice takes longer than a small call. So it is asked about the call's own
    sizes only if it would keep something were they all as long as the longest."""
    if not _may_keep(program, outline, wanted):
        return ()
    return _worth_keeping(program, forms_of(program, values), wanted)
