"""Runs a graph of ATen operators as programs, between the operators that are left to PyTorch."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node
from torch.fx.node import map_arg

from einsmith._backend import reports, table
from einsmith._backend.regions import Kind, Partition, Region
from einsmith._backend.sizes import Sizes, Symbols
from einsmith._torch import private

# A graph with symbolic sizes keeps its programs for so many combinations of them.
MOST_KEPT_SIZES = 512
# Planning for each new size would cost more than a few operators lose in PyTorch.
LEAST_FIXED_SHARE = 0.5


def rewrite(module: GraphModule, sizes: Sizes) -> GraphModule:
    partition = Partition(module.graph, {node: sizes.of(node) for node in module.graph.nodes})
    graph, copies = Graph(), dict[Node, Any]()
    attributes: dict[str, Any] = {}

    def copy_of(node: Node) -> Any:
        """A view is made only where PyTorch or the caller needs it."""
        if partition.kinds[node] is Kind.NUMBER:
            return partition.forms[node]
        return copies[node] if node in copies else add(node)

    def add(node: Node) -> Node:
        if node.op in ("get_attr", "call_module"):
            attributes[node.target] = operator.attrgetter(node.target)(module)
        given = map_arg(node.args, copy_of), map_arg(node.kwargs, copy_of)
        copies[node] = graph.create_node(node.op, node.target, *given, name=node.name)
        return copies[node]

    for stage, nodes in enumerate(partition.computed):
        for node in partition.in_pytorch[stage]:
            add(node)
        if results := [node for node in nodes if node in partition.stored]:
            region = attributes[f"program{stage}"] = Region(nodes, results, partition)
            found = graph.call_module(f"program{stage}", tuple(map(copy_of, region.inputs)))
            for n, node in enumerate(results):
                copies[node] = graph.call_function(operator.getitem, (found, n))
    return GraphModule(attributes, graph)


def is_mostly_fixed(graph: Graph) -> bool:
    """Whether most operators have the same sizes in every call, as in a step of decoding."""
    sizes = Sizes({})
    computing = [
        node for node in graph.nodes if (entry := table.find(node.target)) and not entry.is_view
    ]
    fixed = [node for node in computing if all(map(sizes.are_known, [node, *node.all_input_nodes]))]
    return len(fixed) >= LEAST_FIXED_SHARE * len(computing)


def lacks_memory(value: object) -> bool:
    """Autograd gives such gradients for `sgn`, and with `is_grads_batched=True`."""
    return isinstance(value, torch.Tensor) and (
        private.is_zero_tensor(value) or private.is_legacy_batched(value)
    )


def compile_graph(module: GraphModule, _: object) -> Callable[..., Any]:
    # Without a symbol's value, the operators that depend on it are left to PyTorch.
    symbols = Symbols(
        [] if is_mostly_fixed(module.graph) else module.graph.find_nodes(op="placeholder")
    )

    @functools.lru_cache(maxsize=MOST_KEPT_SIZES)
    def rewritten(values: tuple[int, ...]) -> GraphModule:
        return rewrite(module, Sizes(dict(zip(symbols.places, values, strict=True))))

    def run(*arguments: Any) -> Any:
        own = rewritten(symbols.values_in(arguments))
        try:
            return reports.run(own, arguments) if reports.OPEN else own.forward(*arguments)
        except ValueError:
            # A graph changes no argument, so PyTorch can start it again.
            if not any(map(lacks_memory, arguments)):
                raise
        return reports.run(module, arguments)

    # A backward pass may run within a compiled function, and must not be traced again.
    untraced: Callable[..., Any] = torch.compiler.disable(run)
    return untraced
