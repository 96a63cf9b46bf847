"""Importing these fills the table."""

from einsmith._backend.operators import (
    indexing,
    losses,
    norms,
    pointwise,
    products,
    reductions,
    views,
    windows,
)

__all__ = ["indexing", "losses", "norms", "pointwise", "products", "reductions", "views", "windows"]
