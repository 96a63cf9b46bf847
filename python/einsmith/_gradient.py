"""Writes the index program for the gradients of another, by reverse accumulation."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from einsmith._derivatives import COMPLEX_RULES, RULES
from einsmith._outline import Argument, Extent, Field, Node, Outline, Statement, distinct, element

NAME = re.compile(r"\b[adgnrt]\d+\b")
ELEMENT = re.compile(r"\b[adgnrt]\d+\[([^]]*)\]")


class Gradient(NamedTuple):
    """A program, and what its inputs stand for. It reads only some of them."""

    text: str
    inputs: frozenset[str]
    results: list[str]  # the names of the results; `g<n>` is the gradient of result n
    ones: dict[str, Extent]  # vectors of ones, which give an index its size
    returned: list[int]  # the arguments whose gradients it returns; the others' are 0


class Flow(NamedTuple):
    """The gradient of a node: a product, summed over the indices of `scope` that the node lacks.

    It stays a product as long as it can, so that the planner orders it as an einsum.
    """

    node: Node
    factors: tuple[str, ...]
    scope: tuple[str, ...]


class Writer:
    def __init__(self, outline: Outline, wanted: Iterable[str], is_complex: bool) -> None:
        self.outline, self.is_complex = outline, is_complex
        self.lines: list[tuple[str, str]] = []
        self.ones: dict[Extent, str] = {}
        self.terms: dict[str, list[str]] = defaultdict(list)  # of each tensor's gradient
        self.active = set(wanted)
        for tensor, indices, value, is_reduction in outline.statements:
            if tensor not in outline.results:  # those are given
                self.assign(indices, [value.text], name=tensor)
            if self.is_active(value) and not is_reduction:
                self.active.add(tensor)

    def is_active(self, node: Node) -> bool:
        return node.field != Field.EXACT and not self.active.isdisjoint(node.tensors)

    def one(self, index: str) -> str:
        return element(
            self.ones.setdefault(self.outline.extents[index], f"n{len(self.ones)}"), [index]
        )

    def assign(
        self,
        indices: Sequence[str],
        factors: Sequence[str],
        scope: Sequence[str] = (),
        around: str = "{}",
        name: str = "",
    ) -> str:
        """Adds a statement for a sum of products, and returns its tensor's name."""
        summed = [index for index in scope if index not in indices]
        sized = ",".join(ELEMENT.findall(" ".join(factors))).split(",")
        unsized = [index for index in distinct([*indices, *summed]) if index not in sized]
        value = " * ".join([*factors, *map(self.one, unsized)])
        if summed:
            value = f"{element('sum', summed)}({value})"
        name = name or f"d{len(self.lines)}"
        self.lines.append((name, f"{element(name, indices)} = {around.format(value)}"))
        return name

    def gather(self, flow: Flow, indices: Sequence[str]) -> str:
        around = "real({})" if self.is_complex and flow.node.field == Field.REAL else "{}"
        return self.assign(indices, flow.factors, flow.scope, around)

    def total(self, tensor: str, indices: Sequence[str]) -> str:
        return f"({' + '.join(element(term, indices) for term in self.terms[tensor])})"

    def go_back(self, statement: Statement) -> None:
        tensor, indices, value, _ = statement
        if not self.terms[tensor]:
            return
        if value.kind in ("call", "reduction") and distinct(indices) == indices:
            value = replace(value, text=element(tensor, indices), free=indices)
        flows = [Flow(value, (self.total(tensor, indices),), distinct(indices))]
        while flows:
            flow = flows.pop()
            if not self.is_active(flow.node):
                continue
            if flow.node.kind == "element":
                self.terms[flow.node.name].append(self.gather(flow, flow.node.indices))
            elif flow.node.kind == "reduction":
                flows.append(self.through_reduction(flow))
            else:
                flows += self.through_call(flow)

    def through_call(self, flow: Flow) -> Iterator[Flow]:
        node, factors, scope = flow
        if node.name == "neg":
            yield Flow(node.operands[0], (*factors, "(-1)"), scope)
            return
        if node.name == "*":
            for own, other in node.operands, node.operands[::-1]:
                yield Flow(own, (*factors, *conjugate_factors(other)), scope)
            return
        texts = dict(zip("abc", (operand.text for operand in node.operands), strict=False))
        g = element(self.gather(flow, node.free), node.free)
        for operand, rule in zip(node.operands, rules_of(node), strict=True):
            if rule is not None:
                yield Flow(operand, (f"({rule.format(g=g, y=node.text, **texts)})",), node.free)

    def through_reduction(self, flow: Flow) -> Flow:
        node, factors, scope = flow
        [body], inner = node.operands, node.free + node.indices
        if node.name == "sum":
            return Flow(body, factors, scope + node.indices)
        g = element(self.gather(flow, node.free), node.free)

        def reduced(function: str, value: str) -> str:
            text = f"{element(function, node.indices)}({value})"
            return element(self.assign(node.free, [text]), node.free)

        if node.name == "mean":
            count = self.assign([], [], node.indices) if node.indices else "1"
            return Flow(body, (f"({g} / {count})",), inner)
        if node.name != "prod":  # equal extremes share it
            is_extreme = f"({body.text} == {node.text})"
            count = reduced("sum", f"f32{is_extreme}")
            return Flow(body, (f"where({is_extreme}, {g} / {count}, 0)",), inner)
        # The product of the others. One zero among them stays a factor, for second derivatives.
        is_zero = f"({body.text} == 0)"
        nonzero, zero = f"where({is_zero}, 1, {body.text})", f"where({is_zero}, {body.text}, 0)"
        zeros = f"({reduced('sum', is_zero)} - i64{is_zero})"
        rest = f"where({zeros} == 0, 1, where({zeros} == 1, {reduced('sum', zero)} - {zero}, 0))"
        return Flow(body, (g, f"conj({reduced('prod', nonzero)} / {nonzero} * {rest})"), inner)

    def text(self, returned: list[str]) -> tuple[str, frozenset[str]]:
        """Without the statements that nothing needs; and the names that it reads."""
        needed, lines = set(returned), [f"return {', '.join(returned)}"]
        for name, line in reversed(self.lines):
            if name in needed:
                needed.update(NAME.findall(line))
                needed.remove(name)
                lines.append(line)
        return "\n".join(reversed(lines)), frozenset(needed)


def conjugate_factors(node: Node) -> Iterator[str]:
    nodes = [node]
    while nodes:
        node = nodes.pop()
        if node.kind == "call" and node.name == "*" and node.field != Field.EXACT:
            nodes += reversed(node.operands)
        else:
            yield f"conj({node.text})" if node.field == Field.COMPLEX else node.text


def rules_of(node: Node) -> tuple[str | None, ...]:
    if node.name == "**" and node.operands[1].text.isdigit():  # which stays a plain product
        power = int(node.operands[1].text)
        return f"{{g}} * conj({power} * {{a}} ** {power - 1})" if power else None, None
    is_complex = node.operands[0].field == Field.COMPLEX
    return (
        COMPLEX_RULES[node.name] if is_complex and node.name in COMPLEX_RULES else RULES[node.name]
    )


@functools.lru_cache(maxsize=256)
def gradient_of(
    text: str, arguments: tuple[Argument, ...], casts: tuple[str | None, ...], is_complex: bool
) -> Gradient:
    """`casts` names the type of each argument's gradient, or has None where none is wanted.

    `is_complex` says that some gradient of a result is complex.
    """
    outline = Outline(text, arguments, names_reductions=True)
    wanted = {f"a{number}": number for number, cast in enumerate(casts) if cast is not None}
    writer = Writer(outline, wanted, is_complex or outline.has_complex)
    for number, result in enumerate(outline.results):
        if result in writer.active:
            writer.terms[result].append(f"g{number}")
    for statement in reversed(outline.statements):
        writer.go_back(statement)

    returned = {}
    for tensor, number in wanted.items():
        if writer.terms[tensor]:
            indices = [outline.new_index(extent) for extent in outline.shapes[tensor]]
            total = writer.total(tensor, indices)
            returned[number] = writer.assign(indices, [total], around=f"{casts[number]}({{}})")
    ones = {name: extent for extent, name in writer.ones.items()}
    return Gradient(*writer.text(list(returned.values())), outline.results, ones, list(returned))
