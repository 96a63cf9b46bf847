"""COO and CSR tensors, and PyTorch's operators on them. They take SciPy's and PyTorch's too."""

from einsmith._native.sparse import *  # noqa: F403
from einsmith._sparse_types import from_scipy as from_scipy
from einsmith._sparse_types import from_torch as from_torch
from einsmith._symmray import from_symmray as from_symmray
