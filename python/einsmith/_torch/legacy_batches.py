"""`vectorize=True` and `is_grads_batched=True` use an older `vmap`, which takes no rules."""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from einsmith._torch import private


def are_among(values: Sequence[Any]) -> bool:
    return any(isinstance(value, Tensor) and private.is_legacy_batched(value) for value in values)


def innermost_level(tensor: Tensor) -> int:
    """Of the `vmap` that maps it, or 0. PyTorch tells that only by removing the levels."""
    level = 0
    while private.is_legacy_batched(tensor):
        level += 1
        tensor = private.remove_legacy_batch(tensor, level, 1, 0)
    return level


def apply(
    run: Callable[[Sequence[Any], Sequence[int | None]], Sequence[Tensor]], values: Sequence[Any]
) -> tuple[Tensor, ...]:
    """`run` takes the innermost batch: the values, and each one's axis or None. Its results have
    the batch as their first axis."""
    levels = [innermost_level(value) if isinstance(value, Tensor) else 0 for value in values]
    level = max(levels)
    axes = [0 if own == level else None for own in levels]
    whole = [
        private.remove_legacy_batch(value, level, 1, 0) if own == level else value
        for value, own in zip(values, levels, strict=True)
    ]
    return tuple(private.add_legacy_batch(result, 0, level) for result in run(whole, axes))
