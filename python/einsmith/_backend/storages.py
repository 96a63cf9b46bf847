"""Finds the operators whose results must lie in their storage as PyTorch's do.

A program's result fills a storage of its own. PyTorch's result of an assignment instead lies in a
copy of the target's whole storage, at the same offset. Only an operator that is given an address
can tell them apart.
"""

import operator
from collections.abc import Iterable

import torch
from torch.fx import Node

aten = torch.ops.aten
ASSIGNMENTS = {
    aten.copy.default,
    aten.slice_scatter.default,
    aten.select_scatter.default,
    aten.diagonal_scatter.default,
    aten.as_strided_scatter.default,
}
ADDRESSING = {
    aten.as_strided.default,
    aten.as_strided_copy.default,
    aten.as_strided_scatter.default,
}


def addressed_assignments(nodes: Iterable[Node]) -> set[Node]:
    waiting, seen = [node.args[0] for node in nodes if node.target in ADDRESSING], set[Node]()
    while waiting:
        if (node := waiting.pop()) not in seen:
            seen.add(node)
            is_view = getattr(node.target, "is_view", False) or node.target is operator.getitem
            if is_view or node.target in ASSIGNMENTS:
                waiting.append(node.args[0])
    return {node for node in seen if node.target in ASSIGNMENTS}
