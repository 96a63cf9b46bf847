"""An einsum's order, carried over into what computes its gradients."""

import functools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from einsmith import _native

Path: TypeAlias = tuple[tuple[int, ...], ...]
Shapes: TypeAlias = tuple[tuple[int, ...], ...]


class Einsum(NamedTuple):
    subscripts: str  # with an arrow, and without an ellipsis or a broadcast label
    optimize: bool | str | Path = True  # never False, which is a path
    slices: str = ""


@functools.lru_cache(maxsize=256)
def path_of(subscripts: str | bytes, shapes: Shapes, optimize: bool | str | Path) -> Path:
    return tuple(_native.einsum_path(subscripts, *shapes, optimize=optimize)[0][1:])


@functools.lru_cache(maxsize=256)
def as_program(subscripts: str, path: Path | None, casts: tuple[str | None, ...]) -> str:
    """With a path, each product is a statement, and the operands' gradients share their work.

    `casts` converts the operands that do not have the type to compute in.
    """
    inputs, output = subscripts.split("->")

    def element(name: str, labels: Sequence[str]) -> str:
        return f"{name}[{','.join(f'k{ord(label)}' for label in labels)}]"

    terms = []
    for n, (term, cast) in enumerate(zip(inputs.split(","), casts, strict=True)):
        text = element(f"x{n}", term)
        terms.append((f"{cast}({text})" if cast else text, term))
    lines: list[str] = []
    for positions in path or [range(len(terms))]:
        factors = [terms.pop(position) for position in sorted(positions, reverse=True)]
        later = set(output).union(*(term for _, term in terms))
        labels = dict.fromkeys(label for _, term in factors for label in term)
        kept = "".join(label for label in labels if label in later) if terms else output
        summed = [label for label in labels if label not in kept]
        product = " * ".join(text for text, _ in factors)
        terms.append((element(f"t{len(lines)}", kept), kept))
        lines.append(f"{terms[-1][0]} = {element('sum', summed) if summed else ''}({product})")
    return "\n".join(lines)


def path_towards(operand: int, path: Path, count: int, extras: int) -> Path:
    """Runs the path backwards, from its result to one of its `count` operands.

    In the new path, the result's gradient stands in that operand's place. The products that do not
    lead to the operand are made as before, and `extras` more operands join at the end.
    """
    names, steps, descent = list(range(count)), [], []
    towards = operand
    for made, positions in enumerate(path, count + extras):
        factors = [names.pop(position) for position in sorted(positions, reverse=True)]
        names.append(made)
        if towards in factors:
            descent.append([name for name in factors if name != towards])
            towards = made
        else:
            steps.append((factors, made))
    joining = [*reversed(descent), list(range(count, count + extras))]
    steps += [([operand, *others], operand) for others in joining if others]

    names, result = list(range(count + extras)), []
    for factors, made in steps:
        result.append(tuple(map(names.index, factors)))
        names = [name for name in names if name not in factors] + [made]
    return tuple(result)


def gradient_einsum(einsum: Einsum, operand: int) -> tuple[Einsum, list[int]]:
    """The einsum for one operand's gradient, in which the result's gradient takes its place.

    It also lists the axes whose labels nothing else has. Each needs a vector of ones at the end.
    """
    inputs, output = einsum.subscripts.split("->")
    terms = inputs.split(",")
    own, terms[operand] = terms[operand], output
    others = "".join(terms)
    lone = [axis for axis, label in enumerate(own) if label not in others + own[:axis]]
    optimize = einsum.optimize
    if isinstance(optimize, tuple):
        optimize = path_towards(operand, optimize, len(terms), len(lone))
    subscripts = ",".join([*terms, *(own[axis] for axis in lone)]) + "->" + own
    return Einsum(subscripts, optimize, einsum.slices), lone
