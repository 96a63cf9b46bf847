"""PyTorch's dense operators, with its names, arguments and promotion."""

from einsmith._native.ops import *  # noqa: F403
