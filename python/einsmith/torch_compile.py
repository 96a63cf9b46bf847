"""`torch.compile(model, backend="einsmith")`, which PyTorch finds by its entry point."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from functorch.compile import aot_module_simplified, make_boxed_compiler
from torch.fx import GraphModule

from einsmith._backend.graphs import compile_graph
from einsmith._backend.reports import Report
from einsmith._torch import private

__all__ = ["Report", "backend"]


def backend(
    graph: GraphModule,
    examples: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> Callable[..., Any]:
    """AOTAutograd functionalises and differentiates the graph, and einsmith runs both passes.

    `mode` and `options` tune Inductor, and change nothing here. Libraries pass a mode by default.
    """
    if options:
        warnings.warn(f"einsmith has no options, and ignores {list(options)}", stacklevel=1)
    if any(isinstance(example, list | tuple | dict) for example in examples):
        return private.compile_flattened(graph, examples, backend)
    compiled: Callable[..., Any] = aot_module_simplified(
        graph, examples, make_boxed_compiler(compile_graph)
    )
    return compiled
