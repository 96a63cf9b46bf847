"""Collects the statements of a program that is being written from an outline.

A value is a text that can stand as a factor, such as `d3[k0,k1]`. It depends on the indices that it
names, and is the same along all others.
"""

import re
from collections.abc import Iterable, Mapping, Sequence

from einsmith._outline import Extent, Outline, distinct, element

NAME = re.compile(r"\b[adgnrty]\d+(?:_\d+)?\b")
INDEX = re.compile(r"\bk\d+\b")
SUBSCRIPTS = re.compile(NAME.pattern + r"\[([^]]*)\]")
ELEMENT = re.compile(NAME.pattern + r"\[[^]]*\]")


def indices_in(text: str) -> tuple[str, ...]:
    return distinct(INDEX.findall(text))


def unsized(text: str, indices: Iterable[str]) -> list[str]:
    """Those that no element in the text gives a size."""
    sized = ",".join(SUBSCRIPTS.findall(text)).split(",")
    return [index for index in distinct(indices) if index not in sized]


def renamed(text: str, names: Mapping[str, str]) -> str:
    return INDEX.sub(lambda found: names[found[0]], text)


class Statements:
    def __init__(self, outline: Outline) -> None:
        self.ones: dict[str, Extent] = {}  # vectors of ones, which give an index its size
        self._outline = outline
        self._lines: list[tuple[str, str]] = []

    def assign(self, indices: Sequence[str], text: str, name: str = "") -> str:
        """Adds a statement, and returns its tensor's name."""
        for one in map(self._one, unsized(text, indices)):
            text = f"where({one} > 0, {text}, {text})"  # a product would change the type
        name = name or f"d{len(self._lines)}"
        self._lines.append((name, f"{element(name, indices)} = {text}"))
        return name

    def keep(self, text: str) -> str:
        """An expression without reductions, as a value."""
        if ELEMENT.fullmatch(text):
            return text
        indices = indices_in(text)
        return element(self.assign(indices, text), indices)

    def keep_if_sized(self, text: str) -> str:
        """A bare position stays where it is used, which then needs no array for its size."""
        return f"({text})" if unsized(text, indices_in(text)) else self.keep(text)

    def spread(self, product: str, indices: Iterable[str]) -> str:
        """The product, with a size for each of the indices."""
        return " * ".join([product, *map(self._one, unsized(product, indices))])

    def reduce(self, function: str, over: Sequence[str], text: str) -> str:
        if not over:
            return self.keep(text)
        kept = [index for index in indices_in(text) if index not in over]
        for one in map(self._one, unsized(text, over)):
            text = f"where({one} > 0, {text}, {text})"
        return element(self.assign(kept, f"{element(function, over)}({text})"), kept)

    def sum(self, over: Sequence[str], product: str) -> str:
        return self.reduce("sum", over, self.spread(product, over))

    def any(self, over: Sequence[str], condition: str) -> str:
        return self.keep(f"{self.reduce('sum', over, condition)} > 0")

    def count(self, over: Sequence[str]) -> str:
        return self.sum(over, " * ".join(map(self._one, over))) if over else "1"

    def program(self, returned: Sequence[str]) -> tuple[str, frozenset[str]]:
        """Without the statements that nothing needs; and the names that it reads."""
        needed, lines = set(returned), [f"return {', '.join(returned)}"]
        for name, line in reversed(self._lines):
            if name in needed:
                needed.update(NAME.findall(line))
                needed.remove(name)
                lines.append(line)
        return "\n".join(reversed(lines)), frozenset(needed)

    def _one(self, index: str) -> str:
        extent = self._outline.extents[index]
        name = "n0" if extent is None else "n{}_{}".format(*extent)
        self.ones[name] = extent
        return element(name, [index])
