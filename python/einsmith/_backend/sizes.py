"""The forms of a graph's values, at the sizes of one call."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node

from einsmith._backend.expressions import CASTS
from einsmith._backend.writer import Form
from einsmith._torch import private


class Symbols:
    """Where a call's arguments give the values of a graph's symbolic sizes."""

    def __init__(self, placeholders: Sequence[Node]) -> None:
        self.places: dict[Any, tuple[int, int | None]] = {}
        for position, node in enumerate(placeholders):
            value = node.meta.get("val")
            is_dense = (
                isinstance(value, torch.Tensor)
                and value.layout == torch.strided
                and not value.is_nested
            )
            for axis, size in (
                enumerate([*value.shape, *value.stride()]) if is_dense else [(None, value)]
            ):
                formula = private.formula_of(size) if isinstance(size, torch.SymInt) else None
                if formula is not None and formula.is_Symbol:
                    self.places.setdefault(formula, (position, axis))

    def values_in(self, arguments: Sequence[Any]) -> tuple[int, ...]:
        return tuple(
            arguments[n] if axis is None else (*arguments[n].shape, *arguments[n].stride())[axis]
            for n, axis in self.places.values()
        )


class Sizes:
    def __init__(self, given: Mapping[Any, int]) -> None:
        """`given` has the values of the symbols that are known."""
        self.given = given
        self.known: dict[Any, int | None] = {}

    def number(self, size: object) -> int | None:
        """None unless it is a whole number that the arguments' sizes decide."""
        if not isinstance(size, torch.SymInt):
            return size if type(size) is int else None
        formula = private.formula_of(size)
        if formula not in self.known:
            is_known = formula is not None and formula.free_symbols <= self.given.keys()
            self.known[formula] = int(formula.subs(self.given)) if is_known else None
        return self.known[formula]

    def form(self, value: object) -> Form | None:
        """None unless it is a tensor that a program can read."""
        if not isinstance(value, torch.Tensor) or value.dtype not in CASTS:
            return None
        if value.device.type != "cpu" or value.layout != torch.strided or value.is_nested:
            return None
        shape, strides = (
            [self.number(size) for size in own] for own in (value.shape, value.stride())
        )
        numbers = [size for size in shape + strides if size is not None]
        if len(numbers) < 2 * len(shape) or 0 in shape:
            return None
        return Form(tuple(numbers[: len(shape)]), value.dtype, tuple(numbers[len(shape) :]))

    def are_known(self, node: Node) -> bool:
        own = self.of(node)
        return any(own) if isinstance(own, list) else own is not None

    def of(self, node: Node) -> Any:
        """A form, a list of forms, a whole number, or None."""
        value = node.meta.get("val")
        if isinstance(value, list | tuple):
            return [self.form(one) for one in value]
        return self.number(value) if isinstance(value, torch.SymInt) else self.form(value)
