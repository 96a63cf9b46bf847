"""Writes the index program for the gradients of another, by reverse accumulation.

It keeps that program's statements, brackets and nested sums, so it follows the same order. Besides
the arguments, it may read result n as `y<n>` and that result's gradient as `g<n>`.
"""

import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from einsmith._adjoints import Adjoint, Adjoints, Factor
from einsmith._derivatives import one_or_nan, rules_of
from einsmith._outline import (
    ATOM,
    Extent,
    Node,
    Outline,
    Signature,
    Statement,
    chain_of,
    distinct,
    element,
)
from einsmith._prod_derivative import careful_cofactor, quick_cofactor
from einsmith._promotion import COMPARISONS, DOUBLES, HALVES, INTEGERS, Field
from einsmith._statements import Statements

# The functions whose value or derivative jumps, so that one rounding can change it entirely.
CHOICES = {*COMPARISONS, *INTEGERS, "bool", "max", "min", "prod", "where", "scale"}
CHOICES |= {"relu", "abs", "ceil", "floor", "mantissa", "exponent"}


class Program(NamedTuple):
    text: str
    careful: str = ""  # if there is one, it replaces a run of `text` that gave NaN


class Gradient(NamedTuple):
    program: Program
    inputs: frozenset[str]  # of both texts
    ones: dict[str, Extent]  # the inputs that are vectors of ones
    returned: list[int]  # the arguments whose gradients it returns; the others' are 0


class Flow(NamedTuple):
    node: Node
    adjoint: Adjoint
    is_summed: bool = False  # whether the node is the body of a sum


def is_bypassed(outline: Outline, result: str) -> bool:
    """Whether something reads both the result and, by another way, what that was made from."""
    statements = [one for one in outline.statements if not one.is_reduction]
    sources = {result}
    for tensor, _, value, _ in reversed(statements):
        if tensor in sources:
            sources |= value.tensors
    through, around = {result}, sources - {result}
    for tensor, _, value, _ in statements:
        for reached in through, around:
            if tensor != result and not reached.isdisjoint(value.tensors):
                reached.add(tensor)
    return not through.isdisjoint(around)


def split_product(product: Node) -> tuple[list[Node], list[Node]]:
    """The factors and divisors. A start that leaves no order to choose stays one factor."""
    first, links = chain_of(product)
    factors, divisors = [first], list[Node]()
    for link in links:
        left, right = (set(operand.free) for operand in link.operands)
        is_plain = not left or not right or (right <= left if link.name == "/" else right == left)
        if is_plain and factors == [link.operands[0]] and not divisors:
            factors = [link]
        else:
            (factors if link.name == "*" else divisors).append(link.operands[1])
    return factors, divisors


def conjugate(node: Node) -> str:
    return f"conj({node.atom})" if node.field == Field.COMPLEX else node.atom


class Reverser:
    def __init__(self, outline: Outline, wanted: Sequence[bool], is_careful: bool) -> None:
        self.outline = outline
        self.statements = Statements(outline)
        self.adjoints = Adjoints(self.statements, is_careful)
        self.active = {f"a{number}" for number, is_wanted in enumerate(wanted) if is_wanted}
        self.kept = {tensor: f"y{number}" for number, tensor in enumerate(outline.results)}
        self.given = {f"a{number}" for number in range(len(wanted))}  # and not computed again
        # Each tensor's gradient, as terms and the indices that they give its axes.
        self.terms: dict[str, list[tuple[Adjoint, Sequence[str]]]] = defaultdict(list)
        for statement in outline.statements:
            self.go_forward(statement)

    def is_active(self, node: Node) -> bool:
        return node.field != Field.EXACT and not self.active.isdisjoint(node.tensors)

    def new_indices(self, tensor: str) -> list[str]:
        return [self.outline.new_index(extent) for extent in self.outline.shapes[tensor]]

    def go_forward(self, statement: Statement) -> None:
        """A kept result was rounded by another plan, so no choice may see it beside a new value."""
        tensor, indices, value, is_reduction = statement
        if self.is_active(value) and not is_reduction:
            self.active.add(tensor)
        is_smooth = CHOICES.isdisjoint(self.outline.functions)
        if tensor in self.kept and (is_smooth or not is_bypassed(self.outline, tensor)):
            self.given.add(tensor)
            axes = self.new_indices(tensor)
            self.statements.assign(axes, element(self.kept[tensor], axes), tensor)
        elif tensor in self.kept and value.type.name in HALVES:  # its readers saw it rounded
            self.statements.assign(indices, f"{value.type.name}({value.text})", tensor)
        else:
            self.statements.assign(indices, value.text, tensor)

    def go_back(self, seeded: Sequence[bool], skips_zeros: bool) -> None:
        seeds = [
            n for n, one in enumerate(self.outline.results) if seeded[n] and one in self.active
        ]
        for number in seeds:
            indices = self.new_indices(self.outline.results[number])
            seed = Adjoint(element(f"g{number}", indices))
            if len(seeds) > 1 and skips_zeros:
                is_used = self.statements.any(indices, f"{seed.value} != 0")
                seed = self.adjoints.choose(seed, is_used, is_soft=True)
            self.terms[self.outline.results[number]].append((seed, indices))
        for statement in reversed(self.outline.statements):
            if self.terms[statement.tensor]:
                self.through_statement(statement)

    def total(self, tensor: str, indices: Sequence[str]) -> Adjoint:
        return self.adjoints.total(
            [term.renamed(dict(zip(own, indices, strict=True))) for term, own in self.terms[tensor]]
        )

    def gradient(self, number: int) -> str:
        """The name of a tensor that holds an argument's."""
        tensor = f"a{number}"
        indices = self.new_indices(tensor)
        value = self.total(tensor, indices).value if self.terms[tensor] else "0"
        cast = self.outline.types[tensor].name
        return self.statements.assign(indices, f"{cast}({self.statements.spread(value, indices)})")

    def knows_own_value(self, value: Node) -> bool:
        """Whether a rule may take the statement's tensor for it, though that may be a kept result.

        An extreme is compared with its terms, so these must come from the same plan or from none.
        """
        if value.kind == "reduction" and value.name in ("max", "min"):
            [body] = value.operands
            return body.kind == "element" and body.name in self.given
        return value.kind == "call"

    def through_statement(self, statement: Statement) -> None:
        tensor, indices, value, _ = statement
        if distinct(indices) == indices and self.knows_own_value(value):
            text = element(self.kept.get(tensor, tensor), indices)
            value = replace(value, text=text, precedence=ATOM)
        flows = [self.send(self.total(tensor, indices), distinct(indices), value)]
        while flows:
            flow = flows.pop()
            if flow.node.kind == "element":
                self.to_element(flow)
            elif flow.node.kind == "reduction":
                flows.append(self.through_reduction(flow))
            else:
                flows += (self.converted(one, flow.node) for one in self.through_call(flow))

    def send(self, adjoint: Adjoint, scope: Iterable[str], node: Node) -> Flow:
        """Sums over the indices that the node lacks."""
        return Flow(node, self.adjoints.sum(adjoint, [i for i in scope if i not in node.free]))

    def converted(self, flow: Flow, reader: Node) -> Flow:
        """To the field of its node, and to no less than its precision."""
        node, adjoint, _ = flow
        if reader.field == Field.COMPLEX and node.field == Field.REAL:
            adjoint = self.adjoints.map(adjoint, "real({g})")
        if node.type.name in DOUBLES and reader.type.name not in DOUBLES:
            adjoint = self.adjoints.map(adjoint, f"{node.type.name}({{g}})")
        return Flow(node, adjoint)

    def to_element(self, flow: Flow) -> None:
        node, adjoint = flow.node, self.adjoints.cleared(flow.adjoint)
        indices = list(node.indices)
        if node.free != node.indices:  # Only the diagonal takes part.
            value = self.statements.spread(adjoint.value, indices)
            diagonal = self.statements.assign(indices, value)
            for axis, index in enumerate(node.indices):
                if index in node.indices[:axis]:
                    indices[axis] = self.outline.new_index(self.outline.extents[index])
                    adjoint = self.adjoints.choose(adjoint, f"{index} == {indices[axis]}")
            adjoint = adjoint._replace(value=element(diagonal, indices), pending=None)
        self.terms[node.name].append((adjoint, indices))

    def value_of(self, node: Node) -> str:
        """Named, since a rule repeats it. A number would lose its weak type by that."""
        return self.statements.keep_if_sized(node.text) if node.type.name else node.atom

    def through_call(self, flow: Flow) -> Iterator[Flow]:
        node, adjoint, is_summed = flow
        if is_summed and node.is_product and (parts := split_product(node)) != ([node], []):
            yield from self.through_product(flow, *parts)
            return
        if node.name == "*":
            yield from self.through_product(flow, node.operands, [])
            return
        nodes = dict(zip("yabc", [node, *node.operands], strict=False))
        for operand, rule in zip(node.operands, rules_of(node), strict=True):
            if rule is None or not self.is_active(operand):
                continue
            texts = {name: self.value_of(nodes[name]) for name in nodes if rule.reads(name)}
            formula = rule.passes.format(g="{g}", **texts)
            step = self.adjoints.map if formula == rule.passes else self.adjoints.multiply
            passed = step(adjoint, formula)
            if rule.chosen is not None:
                is_soft = rule.is_soft and node.operands[0].field != Field.EXACT
                chosen = rule.chosen.format(**texts)
                passed = self.adjoints.choose(passed, chosen, is_soft)
            yield self.send(passed, node.free, operand)

    def through_product(
        self, flow: Flow, factors: Sequence[Node], divisors: Sequence[Node]
    ) -> Iterator[Flow]:
        nodes = [*factors, *divisors]
        parts = [
            Factor("*" if n < len(factors) else "/", conjugate(one)) for n, one in enumerate(nodes)
        ]
        for n, node in reversed(list(enumerate(nodes))):
            if not self.is_active(node):
                continue
            over = [index for index in flow.node.free if index not in node.free]
            if n < len(factors):
                yield Flow(
                    node, self.adjoints.contract(flow.adjoint, parts[:n] + parts[n + 1 :], over)
                )
            else:
                quotient = self.adjoints.contract(flow.adjoint, [*parts, parts[n]], over)
                yield Flow(node, self.adjoints.map(quotient, "-{g}"))

    def through_reduction(self, flow: Flow) -> Flow:
        node, adjoint, _ = flow
        [body], over = node.operands, node.indices
        if node.name == "mean":
            adjoint = self.adjoints.multiply(adjoint, f"{{g}} / {self.statements.count(over)}")
        elif node.name == "prod":
            cofactor = careful_cofactor if self.adjoints.is_careful else quick_cofactor
            formula = f"{{g}} * conj({cofactor(self.statements, node)})"
            adjoint = self.adjoints.multiply(adjoint, formula)
            self.adjoints.needs_care = True
        elif node.name != "sum":
            # Equal extremes share the gradient. A NaN wins, but equals nothing: its count is 0.
            is_extreme = f"({body.atom} == {node.text})"
            count = self.statements.reduce("sum", over, f"f32{is_extreme}")
            share = f"{{g}} / ({count} * {one_or_nan(node.text)})"
            chosen = f"{is_extreme} + ({body.atom} != {body.atom})"
            adjoint = self.adjoints.choose(self.adjoints.multiply(adjoint, share), chosen)
        is_summed = node.name in ("sum", "mean")
        return self.send(adjoint, over, body)._replace(is_summed=is_summed)


@functools.lru_cache(maxsize=256)
def gradient_of(
    program: Program,
    signature: Signature,
    wanted: tuple[bool, ...],
    seeded: tuple[bool, ...],
    skips_zeros: bool = True,
) -> Gradient:
    """`wanted` marks the tensors that need a gradient, and `seeded` the results that have one.

    Tracers pass zeros for a result that nobody differentiates. `skips_zeros` leaves that one out.
    """

    def reverse(text: str, is_careful: bool) -> Reverser:
        reverser = Reverser(Outline(text, signature, names_reductions=True), wanted, is_careful)
        reverser.go_back(seeded, skips_zeros)
        return reverser

    reversers = [reverse(program.text, is_careful=False)]
    returned = [n for n in range(len(wanted)) if reversers[0].terms[f"a{n}"]]
    if program.careful or reversers[0].adjoints.needs_care:
        reversers.append(reverse(program.careful or program.text, is_careful=True))
    texts, inputs, ones = [], frozenset[str](), dict[str, Extent]()
    for reverser in reversers:
        text, names = reverser.statements.program([*map(reverser.gradient, returned)])
        texts.append(text)
        inputs |= names
        ones |= {name: size for name, size in reverser.statements.ones.items() if name in names}
    return Gradient(Program(*texts), inputs, ones, returned)
