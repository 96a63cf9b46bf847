"""An index program with its ellipses and broadcasts spelled out, from which others are written.

Every name in those is made here: `a0` for an argument, `t0` for a statement, `r0` for a reduction
and `k0` for an index. No size is needed, but only which sizes are 1.
"""

import enum
import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from einsmith._native import _outline

# An argument's number and the axis that has this size; None for a size of 1.
Extent: TypeAlias = tuple[int, int] | None


class Field(enum.IntEnum):
    EXACT = 0
    REAL = 1
    COMPLEX = 2


class Argument(NamedTuple):
    name: str
    field: Field
    ones: tuple[bool, ...] | None  # for each axis, whether its size is 1; None for a number
    is_batched: bool = False  # then it has one more axis, in front


@dataclass(frozen=True, eq=False)
class Node:
    kind: str  # "literal", "element", "position", "call" or "reduction"
    name: str  # of its tensor or function
    text: str
    field: Field
    free: tuple[str, ...] = ()  # the indices that its value depends on
    operands: tuple["Node", ...] = ()
    indices: tuple[str, ...] = ()  # an element's, or those that it reduces
    tensors: frozenset[str] = frozenset()  # that it reads


class Statement(NamedTuple):
    tensor: str
    indices: tuple[str, ...]
    value: Node
    is_reduction: bool = False  # taken out of the statement that follows


BATCH = "k"
OPERATORS = {"+": 1, "-": 1, "*": 2, "/": 2, "**": 3} | dict.fromkeys(
    ["==", "!=", "<", "<=", ">", ">="], 0
)
EXACT_RESULTS = {"bool", *(f"{sign}{bits}" for sign in "iu" for bits in (8, 16, 32, 64))}
REAL_RESULTS = {"f16", "bf16", "f32", "f64"}
KEEP_EXACT = {
    *("+", "-", "*", "**", "max", "min", "scale", "where", "identity", "conj", "real", "imag"),
    *("neg", "abs", "relu", "ceil", "floor", "sum", "prod"),
}


def distinct(indices: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(indices))


def element(tensor: str, indices: Iterable[str]) -> str:
    return f"{tensor}[{','.join(indices)}]"


def field_of(function: str, operands: Sequence[Node]) -> Field:
    if function in EXACT_RESULTS or OPERATORS.get(function) == 0:
        return Field.EXACT
    if function in REAL_RESULTS or function in ("c64", "c128"):
        return Field.REAL if function in REAL_RESULTS else Field.COMPLEX
    field = max(operand.field for operand in (operands[1:] if function == "where" else operands))
    if function in ("abs", "real", "imag"):
        return min(field, Field.REAL)
    return field if function in KEEP_EXACT else max(field, Field.REAL)


def call(function: str, operands: Sequence[Node]) -> Node:
    texts = [operand.text for operand in operands]
    if function not in OPERATORS:
        text = f"{function}({', '.join(texts)})"
    else:
        # A long sum or product must not nest as deeply as it is long.
        goes_on = operands[0].kind == "call" and OPERATORS[function] in (1, 2)
        if goes_on and OPERATORS.get(operands[0].name) == OPERATORS[function]:
            texts[0] = texts[0][1:-1]
        text = f"({texts[0]} {function} {texts[1]})"
    free = distinct(index for operand in operands for index in operand.free)
    tensors = frozenset().union(*(operand.tensors for operand in operands))
    field = field_of(function, operands)
    return Node("call", function, text, field, free, tuple(operands), tensors=tensors)


class Outline:
    """With `names_reductions`, each reduction is a statement, which its node's text refers to."""

    def __init__(self, text: str, arguments: Sequence[Argument], names_reductions: bool) -> None:
        self.statements: list[Statement] = []
        self.extents: dict[str, Extent] = {}  # of each index
        self.shapes: dict[str, tuple[Extent, ...]] = {}  # without the batch
        self.fields: dict[str, Field] = {}
        self.batched: set[str] = set()
        self.has_complex = False
        self._names_reductions = names_reductions
        self._ours: dict[str, str] = {}
        self._count = itertools.count()
        for number, (name, field, ones, is_batched) in enumerate(arguments):
            tensor = self._ours[name] = f"a{number}"
            self.fields[tensor] = field
            self.shapes[tensor] = tuple(
                None if one else (number, n) for n, one in enumerate(ones or ())
            )
            if is_batched:
                self.batched.add(tensor)
        statements, results = _outline(text)
        for statement in statements:
            self._add(*statement)
        self.results = [self._ours[name] for name in results]

    def new_index(self, extent: Extent) -> str:
        index = f"k{next(self._count)}"
        self.extents[index] = extent
        return index

    def text(self) -> str:
        lines = [f"{element(s.tensor, s.indices)} = {s.value.text}" for s in self.statements]
        return "\n".join([*lines, f"return {', '.join(self.results)}"])

    def _axes_of(
        self, tensor: str, indices: list[int], names: list[str]
    ) -> Iterator[tuple[int, int]]:
        """For each axis its index, and how far it is from the end of that index's axes."""
        for index in indices:
            count = len(self.shapes[tensor]) - len(indices) + 1 if names[index] == "..." else 1
            yield from ((index, n) for n in reversed(range(count)))

    def _add(self, target: str, kept: list[int], names: list[str], nodes: list[Any]) -> None:
        extents: dict[tuple[int, int], Extent] = {}
        for kind, name, _, indices in nodes:
            if kind == "element":
                axes = self._axes_of(self._ours[name], indices, names)
                for axis, extent in zip(axes, self.shapes[self._ours[name]], strict=True):
                    extents[axis] = extents.get(axis) or extent
        loops = {axis: self.new_index(extents[axis]) for axis in sorted(extents, reverse=True)}

        def spelled_out(indices: list[int]) -> tuple[str, ...]:
            return tuple(loop for n in indices for (index, _), loop in loops.items() if index == n)

        made: list[Node] = []
        for kind, name, operands, indices in nodes:
            if kind == "element":
                axes = self._axes_of(self._ours[name], indices, names)
                made.append(self._element(self._ours[name], [loops[axis] for axis in axes]))
            elif kind == "position":
                [loop] = spelled_out(indices)
                made.append(Node(kind, "", loop, Field.EXACT, (loop,)))
            elif kind == "call":
                made.append(call(name, [made[n] for n in operands]))
            elif kind == "reduction":
                made.append(self._reduction(name, spelled_out(indices), made[operands[0]]))
            else:
                field = (
                    Field.COMPLEX if "j" in name else Field.EXACT if name.isdigit() else Field.REAL
                )
                made.append(Node(kind, "", name, field))

        self.has_complex |= any(node.field == Field.COMPLEX for node in made)
        tensor = self._ours[target] = f"t{len(self.statements)}"
        self.shapes[tensor] = tuple(self.extents[index] for index in spelled_out(kept))
        self.fields[tensor] = made[-1].field
        batch = (BATCH,) if BATCH in made[-1].free else ()
        self.batched.update([tensor] if batch else [])
        self.statements.append(Statement(tensor, batch + spelled_out(kept), made[-1]))

    def _element(self, tensor: str, loops: list[str]) -> Node:
        """An axis that is broadcast is reduced, over an index of its own of size 1."""
        own = [
            self.new_index(None) if extent is None and self.extents[loop] is not None else loop
            for loop, extent in zip(loops, self.shapes[tensor], strict=True)
        ]
        indices = (BATCH, *own) if tensor in self.batched else tuple(own)
        field, text = self.fields[tensor], element(tensor, indices)
        node = Node(
            "element", tensor, text, field, distinct(indices), (), indices, frozenset([tensor])
        )
        units = tuple(index for index in own if index not in loops)
        # A sum would change the type of an integer.
        return self._reduction("sum" if field else "max", units, node) if units else node

    def _reduction(self, function: str, indices: tuple[str, ...], body: Node) -> Node:
        free = tuple(index for index in body.free if index not in indices)
        text = f"{element(function, indices)}({body.text})"
        field = field_of(function, [body])
        node = Node("reduction", function, text, field, free, (body,), indices, body.tensors)
        if not self._names_reductions:
            return node
        tensor = f"r{len(self.statements)}"
        self.statements.append(Statement(tensor, free, node, is_reduction=True))
        return replace(node, text=element(tensor, free))
