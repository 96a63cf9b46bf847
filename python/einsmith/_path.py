"""Asks another library's optimiser for a path, and reads a cotengra tree."""

from collections.abc import Sequence
from typing import Any

from einsmith._adapters import BROADCAST
from einsmith._native import _tree_operands as tree_operands

__all__ = ["consult", "tree_operands"]


def consult(
    call: str,
    optimizer: Any,
    labels: Sequence[tuple[str, int]],
    inputs: Sequence[Sequence[int]],
    output: Sequence[int],
) -> tuple[Any, list[str]]:
    """The value of `optimize` that the object stands for, and the labels that it slices.

    `inputs` and `output` hold positions in `labels`, whose items are a name and a size.
    """
    names = [name for name, _ in labels]
    if hasattr(optimizer, "get_path"):
        return optimizer.get_path(), sliced_labels(call, optimizer, names, inputs)
    if len(inputs) <= 2 or any(size == 0 for _, size in labels):
        return True, []

    # Optimisers expect one character for each label.
    are_symbols = all(len(name) == 1 for name in names) and len(set(names)) == len(names)
    symbols = names if are_symbols else [chr(0x10000 + n) for n in range(len(names))]
    inputs = [[n for n in dict.fromkeys(term) if n != BROADCAST] for term in inputs]
    terms = [tuple(symbols[n] for n in term) for term in inputs]
    kept = tuple(symbols[n] for n in dict.fromkeys(output))
    sizes = {symbol: size for symbol, (_, size) in zip(symbols, labels, strict=True)}
    if hasattr(optimizer, "search"):
        tree = optimizer.search(terms, kept, sizes)
        return tree.get_path(), sliced_labels(call, tree, names, inputs)
    return list(optimizer([frozenset(term) for term in terms], frozenset(kept), sizes, None)), []


def sliced_labels(
    call: str, tree: Any, names: Sequence[str], inputs: Sequence[Sequence[int]]
) -> list[str]:
    """A tree may have labels of its own, so they are matched with ours by operand and axis."""
    if len(tree.inputs) != len(inputs):
        raise ValueError(
            f"{call}: the tree given as optimize has {len(tree.inputs)} operands, "
            f"but the call has {len(inputs)}"
        )
    found: dict[str, None] = {}
    for operand, (theirs, ours) in enumerate(zip(tree.inputs, inputs, strict=True)):
        for axis, label in enumerate(theirs):
            if label not in tree.sliced_inds:
                continue
            if len(theirs) != len(ours):
                raise ValueError(
                    f"{call}: operand {operand} has {len(theirs)} axes in the tree given as "
                    f"optimize, but {len(ours)} in the call"
                )
            if tree.sliced_inds[label].project is not None:
                raise ValueError(
                    f"{call}: the tree given as optimize fixes the value of {label!r}, "
                    "which would change the result"
                )
            if ours[axis] != BROADCAST:
                found[names[ours[axis]]] = None
    return list(found)
