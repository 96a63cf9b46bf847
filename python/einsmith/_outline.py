"""An index program with its ellipses and broadcasts spelled out, from which others are written.

Every name in those is made here: `a0` for an argument, `t0` for a statement, `r0` for a reduction
and `k0` for an index. No size is needed, but only which sizes are 1.

Brackets around a product fix its grouping, and the parser records them as a call of `identity`. So
a node's text has brackets only where precedence needs them, and means what the user's text does.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeAlias

from einsmith._native import _outline
from einsmith._promotion import (
    COMPARISONS,
    DOUBLES,
    HALVES,
    Field,
    Type,
    common_type,
    in_field,
    named,
    result_type,
    stored,
)

# An argument's number and the axis that has this size; None for a size of 1.
Extent: TypeAlias = tuple[int, int] | None


class Argument(NamedTuple):
    name: str
    type: Type
    ones: tuple[bool, ...] | None  # for each axis, whether its size is 1; None for a number
    is_batched: bool = False  # then it has one more axis, in front


COMPARISON, SUM, PRODUCT, POWER, ATOM = range(5)  # how tightly a text binds


@dataclass(frozen=True, eq=False)
class Node:
    kind: str  # "literal", "element", "position", "call" or "reduction"
    name: str  # of its tensor or function
    text: str
    type: Type
    free: tuple[str, ...] = ()  # the indices that its value depends on
    axes: frozenset[str] = frozenset()  # as the user sees it: with broadcasts, without the batch
    operands: tuple["Node", ...] = ()
    indices: tuple[str, ...] = ()  # an element's, or those that it reduces
    tensors: frozenset[str] = frozenset()  # that it reads
    precedence: int = ATOM  # of its text

    def within(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"

    @property
    def field(self) -> Field:
        return self.type.field

    @property
    def atom(self) -> str:
        return self.within(ATOM)

    @property
    def is_product(self) -> bool:
        return self.kind == "call" and self.name in ("*", "/")


class Signature(NamedTuple):
    arguments: tuple[Argument, ...]
    default_float: str


class Statement(NamedTuple):
    tensor: str
    indices: tuple[str, ...]
    value: Node
    is_reduction: bool = False  # taken out of the statement that follows


BATCH = "k"
OPERATORS = {"+": SUM, "-": SUM, "*": PRODUCT, "/": PRODUCT, "**": POWER}
OPERATORS |= dict.fromkeys(COMPARISONS, COMPARISON)


def distinct(indices: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(indices))


def element(tensor: str, indices: Iterable[str]) -> str:
    return f"{tensor}[{','.join(indices)}]"


def call(function: str, operands: Sequence[Node], result: Type) -> Node:
    precedence = OPERATORS.get(function, ATOM)
    if precedence == ATOM:
        text = f"{function}({', '.join(operand.text for operand in operands)})"
    else:
        left, right = operands
        for_left = precedence if precedence in (SUM, PRODUCT) else precedence + 1
        text = f"{left.within(for_left)} {function} {right.within(precedence + 1)}"
    return Node(
        "call",
        function,
        text,
        result,
        free=distinct(index for operand in operands for index in operand.free),
        axes=frozenset().union(*(operand.axes for operand in operands)),
        operands=tuple(operands),
        tensors=frozenset().union(*(operand.tensors for operand in operands)),
        precedence=precedence,
    )


def converted(node: Node, to: Type) -> Node:
    """An operand in the precision of the type in which it meets another."""
    name = node.type.name
    if name in (None, "bool") or to.name is None or bool(node.field) != bool(to.field):
        return node
    wanted = in_field(node.field, to.name)
    return node if wanted == name else call(wanted, [node], named(wanted))


def chain_of(product: Node) -> tuple[Node, list[Node]]:
    """Of `a * b / c`, its first factor and the longer and longer products that start with that."""
    links = []
    while product.is_product and product.field != Field.EXACT:  # whole numbers wrap as a group
        links.append(product)
        product = product.operands[0]
    return product, links[::-1]


def bind_mapped_scalars(product: Node) -> Node:
    """A mapped scalar is an array, which could leave a sum. Brackets tie it to a factor."""
    first, links = chain_of(product)
    parts = [("*", first), *((link.name, link.operands[1]) for link in links)]
    scalars = [node for sign, node in parts if sign == "*" and node.free == (BATCH,)]
    arrays = [node for sign, node in parts if sign == "*" and set(node.free) - {BATCH}]
    if not scalars or not arrays:
        return product
    host = min(arrays, key=lambda node: (node.field == Field.EXACT, len(node.free)))
    bound = host
    for scalar in scalars:
        bound = call("*", [bound, scalar], product.type)
    whole = call("identity", [bound], product.type)
    others = [(sign, node) for sign, node in parts if node is not host and node not in scalars]
    # Brackets around all of a sum's product would mean nothing.
    for sign, node in others or [("*", Node("literal", "", "1", Type(Field.EXACT, None)))]:
        whole = call(sign, [whole, node], product.type)
    return whole


class Outline:
    """With `names_reductions`, each reduction is a statement, which its node's text refers to."""

    def __init__(self, text: str, signature: Signature, names_reductions: bool) -> None:
        self.statements: list[Statement] = []
        self.extents: dict[str, Extent] = {}  # of each index
        self.shapes: dict[str, tuple[Extent, ...]] = {}  # without the batch
        self.types: dict[str, Type] = {}
        self.batched: set[str] = set()
        self.functions: set[str] = set()  # those that it calls, and its reductions
        self._names_reductions = names_reductions
        self._ours: dict[str, str] = {}
        self._count = itertools.count()
        self._default_float = signature.default_float
        for number, (name, own_type, ones, is_batched) in enumerate(signature.arguments):
            tensor = self._ours[name] = f"a{number}"
            self.types[tensor] = own_type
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
                made.append(
                    Node(kind, "", loop, Type(Field.EXACT, None), (loop,), frozenset([loop]))
                )
            elif kind == "call":
                made.append(self._call(name, [made[n] for n in operands]))
            elif kind == "reduction":
                made.append(self._reduction(name, spelled_out(indices), made[operands[0]]))
            else:
                field = (
                    Field.COMPLEX if "j" in name else Field.EXACT if name.isdigit() else Field.REAL
                )
                made.append(Node(kind, "", name, Type(field, None)))

        self.functions.update(name for kind, name, *_ in nodes if kind in ("call", "reduction"))
        tensor = self._ours[target] = f"t{len(self.statements)}"
        self.shapes[tensor] = tuple(self.extents[index] for index in spelled_out(kept))
        self.types[tensor] = stored(made[-1].type, self._default_float)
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
        node = Node(
            "element",
            tensor,
            element(tensor, indices),
            self.types[tensor],
            free=distinct(indices),
            axes=frozenset(loops),
            indices=indices,
            tensors=frozenset([tensor]),
        )
        units = tuple(index for index in own if index not in loops)
        # A sum would change the type of an integer.
        return self._reduction("sum" if node.field else "max", units, node) if units else node

    def _call(self, function: str, operands: list[Node]) -> Node:
        """Casts keep the user's types, where a value's axes here would give others."""
        first = 1 if function == "where" else 0
        values = operands[first:]
        meant = common_type([(one.type, bool(one.axes)) for one in values], self._default_float)
        result = result_type(function, meant, self._default_float)
        if len(values) == 1:
            return call(function, operands, result)
        read = common_type([(one.type, bool(one.free)) for one in values], self._default_float)
        is_comparison = function in COMPARISONS
        if read != meant and meant.name in HALVES and not is_comparison:
            # The other operand of a half is not rounded, and may be beyond a half's range.
            return call(meant.name, [call(function, operands, read)], result)
        # An operand of a double may meet a gradient that has no axes. Integers compare as they are.
        if (read != meant or meant.name in DOUBLES) and (meant.field or not is_comparison):
            operands = operands[:first] + [converted(one, meant) for one in values]
        return call(function, operands, result)

    def _reduction(self, function: str, indices: tuple[str, ...], body: Node) -> Node:
        if function in ("sum", "mean") and BATCH in body.free:
            body = bind_mapped_scalars(body)
        free = tuple(index for index in body.free if index not in indices)
        node = Node(
            "reduction",
            function,
            f"{element(function, indices)}({body.text})",
            result_type(function, body.type, self._default_float),
            free=free,
            axes=body.axes.difference(indices),
            operands=(body,),
            indices=indices,
            tensors=body.tensors,
        )
        if not self._names_reductions:
            return node
        tensor = f"r{len(self.statements)}"
        self.statements.append(Statement(tensor, free, node, is_reduction=True))
        return replace(node, text=element(tensor, free))
