"""Arithmetic on gradients, in which what takes no part in a result adds exactly 0.

A gradient of 0 is not enough for that, since 0 times an infinite derivative is NaN. So a gradient
carries a mask of where its value takes part, and is cleared by that after it has been multiplied.

A mask on the terms of a matrix product would keep it out of the fast kernels. So there are two
programs. The quick one drops a mask that is costly to follow, which can only turn numbers into NaN.
The careful one follows every mask, and is needed only where the quick one has given NaN.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from einsmith._statements import Statements, indices_in, renamed


class Adjoint(NamedTuple):
    """The gradient of one value of a program."""

    value: str
    mask: str | None = None  # where the value takes part; None for everywhere
    pending: str | None = None  # the part of the mask that `value` has yet to be cleared by
    # In the quick program: some mask has been dropped. In the careful one: outside the mask,
    # `value` is a 0 with a derivative, which a `where` would lose.
    is_soft: bool = False

    def renamed(self, names: Mapping[str, str]) -> "Adjoint":
        value, mask, pending = (text and renamed(text, names) for text in self[:3])
        return Adjoint(value or "", mask, pending, self.is_soft)


class Factor(NamedTuple):
    operator: str  # "*" or "/"
    text: str


class Adjoints:
    def __init__(self, statements: Statements, is_careful: bool) -> None:
        self.is_careful = is_careful
        self.needs_care = False  # whether the quick program can give NaN where it should not
        self._statements = statements

    def choose(self, adjoint: Adjoint, condition: str, is_soft: bool = False) -> Adjoint:
        """Leaves out where the condition is false. If it is soft, the value is 0 there already."""
        if is_soft and not self.is_careful:
            return adjoint._replace(is_soft=True)
        value, mask, pending, was_soft = adjoint
        condition = self._statements.keep_if_sized(condition)
        narrowed = self._both(mask, condition)
        if not is_soft:
            pending = narrowed if pending == mask else self._both(pending, condition)
        return Adjoint(value, narrowed, pending, was_soft or is_soft)

    def cleared(self, adjoint: Adjoint) -> Adjoint:
        if adjoint.pending is None:
            return adjoint
        value = self._statements.keep(f"where({adjoint.pending}, {adjoint.value}, 0)")
        return adjoint._replace(value=value, pending=None)

    def map(self, adjoint: Adjoint, formula: str) -> Adjoint:
        """For a formula in `{g}` that always makes 0 of 0."""
        return adjoint._replace(value=self._statements.keep(formula.format(g=adjoint.value)))

    def multiply(self, adjoint: Adjoint, formula: str) -> Adjoint:
        """For a formula that is `{g}` times something that may be infinite or NaN."""
        if adjoint.is_soft and self.is_careful:
            outside = f"scale({{g}}, {formula.format(g=1)})"
            return self.map(self.cleared(adjoint), f"where({adjoint.mask}, {formula}, {outside})")
        self.needs_care |= adjoint.is_soft
        return self.map(adjoint, formula)._replace(pending=adjoint.mask)

    def sum(self, adjoint: Adjoint, over: Sequence[str]) -> Adjoint:
        return self._sum_of_product(adjoint, [], over) if over else adjoint

    def contract(self, adjoint: Adjoint, factors: Sequence[Factor], over: Sequence[str]) -> Adjoint:
        """The sum of its product with the factors."""
        masked = indices_in(adjoint.mask or "")
        masks_terms = any(index in masked for index in over)
        if self.is_careful:
            is_stepwise = masks_terms or adjoint.is_soft
        else:  # A mask costs little where one array has as many elements as there are terms.
            parts = [masked, indices_in(adjoint.value), *(indices_in(f.text) for f in factors)]
            is_stepwise = masks_terms and max(map(len, parts)) == len(set().union(*parts))
        if is_stepwise:
            return self._contract_stepwise(adjoint, list(factors), list(over))
        self.needs_care |= masks_terms or adjoint.is_soft
        product = self._sum_of_product(adjoint, factors, over)
        return product._replace(pending=product.mask)

    def total(self, terms: Sequence[Adjoint]) -> Adjoint:
        """A value takes part wherever any of its uses does."""
        if len(terms) == 1:
            return terms[0]
        value = self._statements.keep(" + ".join(self.cleared(term).value for term in terms))
        if any(term.mask is None and not term.is_soft for term in terms):
            return Adjoint(value)
        masks = dict.fromkeys(term.mask or "" for term in terms)
        mask = None if "" in masks else self._statements.keep(" + ".join(masks))
        return Adjoint(value, mask, None, any(term.is_soft for term in terms))

    def _both(self, first: str | None, second: str) -> str:
        return second if first is None else self._statements.keep_if_sized(f"{first} * {second}")

    def _sum_of_product(
        self, adjoint: Adjoint, factors: Sequence[Factor], over: Sequence[str]
    ) -> Adjoint:
        """The product is written flat, so that the planner orders it as an einsum."""
        mask = adjoint.mask or ""
        if reduced := [index for index in indices_in(mask) if index in over]:
            adjoint = self.cleared(adjoint)
            if self.is_careful:
                adjoint = adjoint._replace(mask=self._statements.any(reduced, mask))
            else:
                adjoint = adjoint._replace(mask=None, is_soft=True)
        product = " ".join([adjoint.value, *map(" ".join, factors)])
        return adjoint._replace(value=self._statements.sum(over, product))

    def _contract_stepwise(
        self, adjoint: Adjoint, factors: list[Factor], over: list[str]
    ) -> Adjoint:
        """One factor at a time, each time the one that adds the fewest indices."""
        while factors:
            present = adjoint.value + " " + (adjoint.mask or "")
            counts = [len(indices_in(f"{present} {factor.text}")) for factor in factors]
            operator, text = factors.pop(counts.index(min(counts)))
            adjoint = self.multiply(adjoint, f"{{g}} {operator} {text}")
            later = indices_in(" ".join(factor.text for factor in factors))
            adjoint = self.sum(adjoint, [index for index in over if index not in later])
            over = [index for index in over if index in later]
        return adjoint
