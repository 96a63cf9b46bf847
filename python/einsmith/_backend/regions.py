"""Decides which of a graph's operators are translated, and groups them into programs."""

import operator
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

import torch
from torch.fx import Graph, Node
from torch.fx.node import map_arg

from einsmith._backend import operators, table  # noqa: F401 (the operators fill the table)
from einsmith._backend.expressions import UnsupportedError, require
from einsmith._backend.storages import addressed_assignments
from einsmith._backend.writer import Form, View, Writer
from einsmith._native import _BuiltPlan

# A program's limits on operands and operations lie well above this.
MOST_NODES_IN_PROGRAM = 1000


class Kind(Enum):
    PYTORCH = 0
    VIEW = 1
    COMPUTED = 2
    NUMBER = 3  # a size, which is known


def is_dense(form: Form) -> bool:
    reach = 1
    for stride, size in sorted(zip(form.strides, form.shape, strict=True)):
        if size > 1 and stride != reach:
            return False
        reach *= size
    return True


def translate(writer: Writer, node: Node, form: Any, values: Any) -> Any:
    """`values` gives the `View` or the number for each input."""
    if node.target is operator.getitem:
        return values(node.args[0])[node.args[1]]
    entry = table.find(node.target)
    assert entry is not None
    # Finding a view's value translates that view, so the inputs come first.
    arguments, keywords = map_arg((node.args, node.kwargs), values)
    writer.out, writer.name = form, node.name
    return entry.translate(writer, *arguments, **keywords)


class Sorter:
    """Tries each operator by itself, once for each combination of forms."""

    def __init__(self, forms: Mapping[Node, Any]) -> None:
        self.forms = forms
        self.kinds: dict[Node, Kind] = {}
        self.tried: dict[str, bool] = {}
        self.addressed = addressed_assignments(forms)

    def add(self, node: Node) -> Kind:
        kind, entry = Kind.PYTORCH, table.find(node.target) if node.op == "call_function" else None
        if isinstance(self.forms[node], int):
            kind = Kind.NUMBER
        elif node.target is operator.getitem:
            kind = self.kinds[node.args[0]]
        elif entry is not None and node not in self.addressed:
            used = [
                user.args[1]
                for user in node.users
                if user.target is operator.getitem and user.users
            ]
            given = map_arg((node.args, node.kwargs), self.forms.__getitem__)
            key = repr((node.target, given, self.forms[node], used))
            if key not in self.tried:
                self.tried[key] = self.can_translate(node, used, entry.is_view)
            if self.tried[key]:
                kind = Kind.VIEW if entry.is_view else Kind.COMPUTED
        self.kinds[node] = kind
        return kind

    def can_translate(self, node: Node, used: Sequence[int], is_view: bool) -> bool:
        writer, form = Writer(), self.forms[node]
        arguments = {own.name: self.forms[own] for own in node.all_input_nodes}

        def value_of(own: Node) -> View | int:
            given = arguments[own.name]
            require(isinstance(given, Form | int))
            return given if isinstance(given, int) else writer.argument(own.name, given)

        # The entry's signature or the checker refuses what the language does not have.
        try:
            wanted = [form[n] for n in used] if isinstance(form, list) else [form]
            require(
                wanted and all(own is not None and (is_view or is_dense(own)) for own in wanted)
            )
            require(not is_view or not isinstance(form, list) or None not in form)
            made = translate(writer, node, form, value_of)
            views = [made[n] for n in used] if isinstance(form, list) else [made]
            require(None not in views)
            if not is_view:
                writer.builder.returns(
                    [writer.result(*pair) for pair in zip(views, wanted, strict=True)]
                )
                writer.builder.shapes([arguments[name] for name in writer.builder.inputs])
        except (UnsupportedError, TypeError, ValueError, OverflowError):
            return False
        return [view.shape for view in views] == [own.shape for own in wanted]


class Region(torch.nn.Module):  # type: ignore[misc]
    """One program. It takes the values of `inputs`, and gives those of `results`."""

    def __init__(
        self, nodes: Sequence[Node], results: Sequence[Node], partition: "Partition"
    ) -> None:
        super().__init__()
        writer, forms = Writer(), partition.forms
        values: dict[Node, Any] = {}
        arguments: dict[str, Node] = {}

        def value_of(node: Node) -> Any:
            if node not in values:
                if partition.kinds[node] is Kind.NUMBER:
                    return forms[node]
                if partition.kinds[node] is Kind.VIEW:
                    values[node] = translate(writer, node, forms[node], value_of)
                else:
                    arguments[f"{node.name}_"] = node
                    values[node] = writer.argument(f"{node.name}_", forms[node])
            return values[node]

        for node in nodes:
            values[node] = translate(writer, node, forms[node], value_of)
        writer.builder.returns([writer.result(values[node], forms[node]) for node in results])
        self.inputs = [arguments[name] for name in writer.builder.inputs]
        self.operators = sum(node.target is not operator.getitem for node in nodes)
        self.layouts = [(forms[node].shape, forms[node].strides) for node in results]
        self.plan = _BuiltPlan(writer.builder, [forms[node] for node in self.inputs])

    def forward(self, *tensors: torch.Tensor) -> list[torch.Tensor]:
        # A view would keep the caller from changing a result in place.
        found = self.plan.run(tensors)
        return [own.as_strided_(*layout) for own, layout in zip(found, self.layouts, strict=True)]


class Partition:
    """Stage n runs some operators in PyTorch, in the graph's order, and then one program."""

    def __init__(self, graph: Graph, forms: Mapping[Node, Any]) -> None:
        sorter = Sorter(forms)
        self.forms, self.kinds = forms, sorter.kinds
        self.in_pytorch: list[list[Node]] = [[]]
        self.computed: list[list[Node]] = [[]]
        # The computed nodes that something outside their program reads.
        self.stored: set[Node] = set()
        stages: dict[Node, int] = {}
        for node in graph.nodes:
            kind = sorter.add(node)
            if kind in (Kind.VIEW, Kind.NUMBER) and node.op != "placeholder":
                continue
            bases = [base for base in map(self.base_of, node.all_input_nodes) if base in stages]
            last = len(self.computed) - 1
            if node.target is operator.getitem and kind is Kind.COMPUTED:
                stages[node] = stages[node.args[0]]
                self.computed[stages[node]].append(node)
                continue
            waits = node.op == "output" or any(stages[base] == last for base in bases)
            if len(self.computed[-1]) >= MOST_NODES_IN_PROGRAM or (
                waits and kind is not Kind.COMPUTED
            ):
                self.in_pytorch.append([])
                self.computed.append([])
                last += 1
            if kind is Kind.COMPUTED:
                stages[node] = last
            (self.computed if kind is Kind.COMPUTED else self.in_pytorch)[last].append(node)
            self.stored.update(base for base in bases if stages[base] < last)

    def base_of(self, node: Node) -> Node:
        while self.kinds[node] is Kind.VIEW:
            node = node.args[0]
        return node
