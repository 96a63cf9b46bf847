"""Lets torch.compile trace through the native entry points, which then call custom operators."""

import torch

from einsmith import _native

torch.compiler.allow_in_graph(
    [_native.einsum, _native.compute, _native.matmul, _native.tensordot, _native.transpose]
)
