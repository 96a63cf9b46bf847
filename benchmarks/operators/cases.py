"""The cases of the operator benchmark.

A case takes a number of elements, or of stored entries, and gives einsmith's call and each peer's.
All read the same memory. A peer is left out only where it has no such operation.
"""

# A lambda's defaults are what is prepared before the clock starts.
# ruff: noqa: B008

import numpy as np
import scipy.sparse
import torch

import einsmith as es

CASES = {}
aten = torch.ops.aten
t = torch.from_numpy


def case(name, *settings, sizes=(100_000, 1_000_000, 10_000_000)):
    def register(make):
        CASES[name] = (lambda size: make(np.random.default_rng(0), size, *settings)), sizes
        return make

    return register


SLOW = (10_000, 100_000, 1_000_000)


def normal(rng, shape, dtype="float32"):
    return rng.standard_normal(shape, dtype)


def matrix(rng, size, dtype="float32"):
    return normal(rng, (size // 500, 500), dtype)


@case("zeros, then used")
def zeros(rng, size):
    # NumPy's zeros are mapped only as they are touched, so each is read and written once.
    x = normal(rng, size)
    return {
        "einsmith": lambda: es.ops.sub(z := es.ops.zeros(size), x, out=z),
        "numpy": lambda: np.subtract(z := np.zeros(size, np.float32), x, out=z),
        "torch": lambda x=t(x): torch.zeros(size).sub_(x),
    }


@case("clone")
def clone(rng, size):
    x = matrix(rng, size)
    return {"einsmith": lambda: es.ops.clone(x), "numpy": x.copy, "torch": t(x).clone}


@case("clone to channels_last")
def channels_last(rng, size):
    x = normal(rng, (size // 50_000, 80, 25, 25))
    return {
        "einsmith": lambda: es.ops.clone(x, memory_format="channels_last"),
        "numpy": lambda: x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2),
        "torch": lambda x=t(x): x.clone(memory_format=torch.channels_last),
    }


@case("vander")
def vander(rng, size):
    x = rng.uniform(0.5, 1.5, size // 20)
    return {
        "einsmith": lambda: es.ops.vander(x, 20),
        "numpy": lambda: np.vander(x, 20),
        "torch": lambda x=t(x): torch.vander(x, 20),
    }


@case("sub", False, 1)
@case("sub, a row and alpha", True, 0.5)
def sub(rng, size, is_row, alpha):
    x, y = matrix(rng, size), normal(rng, 500) if is_row else matrix(rng, size)
    return {
        "einsmith": lambda: es.ops.sub(x, y, alpha=alpha),
        "numpy": lambda: x - y if alpha == 1 else x - alpha * y,
        "torch": lambda x=t(x), y=t(y): torch.sub(x, y, alpha=alpha),
    }


@case("heaviside", "heaviside", 2)
@case("frexp", "frexp", 1)
def elementwise(rng, size, name, count):
    arrays = [normal(rng, size) for _ in range(count)]
    tensors = [t(x) for x in arrays]
    return {
        "einsmith": lambda f=getattr(es.ops, name): f(*arrays),
        "numpy": lambda f=getattr(np, name): f(*arrays),
        "torch": lambda f=getattr(torch, name): f(*tensors),
    }


@case("where", 2)
@case("where, the nonzeros", 0)
def where(rng, size, count):
    arrays = [matrix(rng, size) > 0.5, *(matrix(rng, size) for _ in range(count))]
    tensors = [t(x) for x in arrays]
    return {
        "einsmith": lambda: es.ops.where(*arrays),
        "numpy": lambda: np.where(*arrays),
        "torch": lambda: torch.where(*tensors),
    }


@case("addmm", sizes=SLOW)
def addmm(rng, size):
    x, a, b = normal(rng, 500), normal(rng, (size // 500, 256)), normal(rng, (256, 500))
    return {
        "einsmith": lambda: es.ops.addmm(x, a, b),
        "numpy": lambda: x + a @ b,
        "torch": lambda x=t(x), a=t(a), b=t(b): torch.addmm(x, a, b),
    }


@case("var", None, "float32")
@case("var of rows", 1, "float32")
@case("var of columns, f64", 0, "float64")
def var(rng, size, dim, dtype):
    x = matrix(rng, size, dtype)
    return {
        "einsmith": lambda: es.ops.var(x, dim),
        "numpy": lambda: x.var(dim, ddof=1),
        "torch": lambda x=t(x): torch.var(x, dim),
    }


@case("var_mean of channels")
def var_mean(rng, size):
    x = normal(rng, (size // 50_000, 80, 25, 25))
    return {
        "einsmith": lambda: es.ops.var_mean(x, (0, 2, 3)),
        "numpy": lambda: (x.var((0, 2, 3), ddof=1), x.mean((0, 2, 3))),
        "torch": lambda x=t(x): torch.var_mean(x, (0, 2, 3)),
    }


@case("norm", 2, None, "float32")
@case("norm of rows", 2, 1, "float32")
@case("norm of columns, f64", 2, 0, "float64")
@case("norm of rows, p = 2.5", 2.5, 1, "float32")
@case("norm of rows, p = inf", np.inf, 1, "float32")
def norm(rng, size, p, dim, dtype):
    x = matrix(rng, size, dtype)
    return {
        "einsmith": lambda: es.ops.norm(x, p, dim),
        "numpy": lambda: np.linalg.norm(x.ravel() if dim is None else x, p, dim),
        "torch": lambda x=t(x): torch.linalg.vector_norm(x, p, dim),
    }


@case("nuclear_norm, 100 columns", 100, False, "float32", sizes=SLOW)
@case("nuclear_norm, 100 columns, f64", 100, False, "float64", sizes=SLOW)
@case("nuclear_norm of 10 x 10 blocks", 10, True, "float32", sizes=SLOW)
def nuclear_norm(rng, size, columns, is_batch, dtype):
    x = normal(
        rng,
        (size // columns**2, columns, columns) if is_batch else (size // columns, columns),
        dtype,
    )
    return {
        "einsmith": lambda: es.ops.nuclear_norm(x),
        "numpy": lambda: np.linalg.norm(x, "nuc", (-2, -1)),
        "torch": lambda x=t(x): torch.linalg.matrix_norm(x, "nuc"),
    }


@case("weight_norm")
def weight_norm(rng, size):
    v, g = matrix(rng, size), normal(rng, (size // 500, 1))
    return {
        "einsmith": lambda: es.ops.weight_norm(v, g),
        "numpy": lambda: v * (g / np.linalg.norm(v, axis=1, keepdims=True)),
        "torch": lambda v=t(v), g=t(g): torch._weight_norm(v, g),
    }


@case("weight_norm backward")
def weight_norm_backward(rng, size):
    v = matrix(rng, size)
    arrays = [
        matrix(rng, size),
        v,
        normal(rng, (size // 500, 1)),
        np.linalg.norm(v, axis=1, keepdims=True),
    ]
    tensors = [t(x) for x in arrays]
    return {
        "einsmith": lambda: es.ops.weight_norm_interface_backward(*arrays, 0),
        "torch": lambda: aten._weight_norm_interface_backward(*tensors, 0),
    }


@case("weight reorder")
def reorder(rng, size):
    w = normal(rng, (size // 1152, 128, 3, 3))
    return {
        "einsmith": lambda: es.ops.mkldnn_reorder_conv2d_weight(w),
        "torch": lambda w=t(w).to_mkldnn(): torch._C._nn.mkldnn_reorder_conv2d_weight(w),
    }


KEYS = {
    "floats": lambda rng, size: normal(rng, size),
    "doubles": lambda rng, size: normal(rng, size, "float64"),
    "labels": lambda rng, size: rng.integers(0, 1000, size),
    "hashes": lambda rng, size: rng.choice(rng.integers(0, 2**62, 1000), size),
    "ids": lambda rng, size: rng.integers(0, 20 * size, size),
}


@case("unique floats", "floats", False, sizes=SLOW)
@case("unique doubles, inverse and counts", "doubles", True, sizes=SLOW)
@case("unique of 1000 labels, inverse and counts", "labels", True, sizes=SLOW)
@case("unique of 1000 hashes", "hashes", False, sizes=SLOW)
@case("unique ids, inverse and counts", "ids", True, sizes=SLOW)
def unique(rng, size, keys, wants_all):
    x, flags = KEYS[keys](rng, size), {"return_inverse": wants_all, "return_counts": wants_all}
    return {
        "einsmith": lambda: es.ops.unique(x, **flags),
        "numpy": lambda: np.unique(x, **flags),
        "torch": lambda x=t(x): torch.unique(x, **flags),
    }


@case("unique rows", sizes=SLOW)
def unique_rows(rng, size):
    x = rng.integers(0, 20, (size // 4, 4))
    return {
        "einsmith": lambda: es.ops.unique(x, dim=0),
        "numpy": lambda: np.unique(x, axis=0),
        "torch": lambda x=t(x): torch.unique(x, dim=0),
    }


@case("unique_consecutive")
def unique_consecutive(rng, size):
    x = np.sort(rng.integers(0, size // 8, size))
    return {
        "einsmith": lambda: es.ops.unique_consecutive(x),
        "numpy": lambda: x[np.concatenate([[True], x[1:] != x[:-1]])],
        "torch": lambda x=t(x): torch.unique_consecutive(x),
    }


@case("standard_gamma", "standard_gamma", torch._standard_gamma, 0.2, 10, sizes=SLOW)
@case("poisson, small rates", "poisson", torch.poisson, 0, 8, sizes=SLOW)
@case("poisson, large rates", "poisson", torch.poisson, 10, 1000, sizes=SLOW)
def sampler(rng, size, name, of_torch, low, high):
    x = rng.uniform(low, high, size).astype(np.float32)
    return {
        "einsmith": lambda f=getattr(es.random, name): f(x),
        "numpy": lambda f=getattr(rng, name): f(x),
        "torch": lambda x=t(x): of_torch(x),
    }


@case("sample_dirichlet", sizes=SLOW)
def dirichlet(rng, size):
    x = np.tile(rng.uniform(0.5, 5, 10), (size // 10, 1))
    return {
        "einsmith": lambda: es.random.sample_dirichlet(x),
        "numpy": lambda: rng.dirichlet(x[0], len(x)),
        "torch": lambda x=t(x): torch._sample_dirichlet(x),
    }


@case("binomial", sizes=SLOW)
def binomial(rng, size):
    count, prob = rng.integers(1, 200, size), rng.random(size)
    return {
        "einsmith": lambda count=count.astype(float): es.random.binomial(count, prob),
        "numpy": lambda: rng.binomial(count, prob),
        "torch": lambda count=t(count).double(), prob=t(prob): torch.binomial(count, prob),
    }


@case("standard_gamma_grad", "standard_gamma_grad", sizes=SLOW)
@case("dirichlet_grad", "dirichlet_grad", sizes=SLOW)
def gradient(rng, size, name):
    a, b = rng.uniform(0.2, 10, (2, size))
    arrays = (rng.beta(a, b), a, a + b) if name == "dirichlet_grad" else (a, rng.gamma(a))
    arrays = [x.astype(np.float32) for x in arrays]
    tensors = [t(x) for x in arrays]
    return {
        "einsmith": lambda f=getattr(es.random, name): f(*arrays),
        "torch": lambda f=getattr(torch, f"_{name}"): f(*tensors),
    }


def entries(rng, size, skew=1):
    """A square COO matrix in no order, with 20 entries to a row. A skew makes some rows long."""
    order = size // 20
    rows, columns = (order * rng.random(size) ** skew).astype(int), rng.integers(0, order, size)
    return scipy.sparse.coo_array((normal(rng, size), (rows, columns)), shape=(order, order))


def compressed(rng, size, skew=1):
    x = entries(rng, size, skew).tocsr()
    return scipy.sparse.csr_array(
        (x.data, x.indices.astype(np.int32), x.indptr.astype(np.int32)), x.shape
    )


def three_ways(x):
    ours = es.sparse.from_scipy(x)
    return ours, x, ours.to_torch()


def coalesced(rng, size):
    ours = es.sparse.from_scipy(entries(rng, size)).coalesce()
    return ours, ours.to_scipy(), ours.to_torch()


@case("coalesce", sizes=SLOW)
def coalesce(rng, size):
    ours, of_scipy, of_torch = three_ways(entries(rng, size))
    return {"einsmith": ours.coalesce, "scipy": of_scipy.tocsr, "torch": of_torch.coalesce}


@case("checked CSR constructor", sizes=SLOW)
def constructor(rng, size):
    x = compressed(rng, size)
    parts = x.indptr, x.indices, x.data
    tensors = [t(part) for part in parts]

    def of_scipy():
        made = scipy.sparse.csr_array(parts[::-1], x.shape)
        made.check_format()
        assert made.has_canonical_format

    return {
        "einsmith": lambda: es.sparse.sparse_csr_tensor(*parts, x.shape),
        "scipy": of_scipy,
        "torch": lambda: torch.sparse_csr_tensor(*tensors, x.shape, check_invariants=True),
    }


@case("sparse sum of rows", 1, sizes=SLOW)
@case("sparse sum of columns", 0, sizes=SLOW)
def sparse_sum(rng, size, dim):
    ours, of_scipy, of_torch = coalesced(rng, size)
    return {
        "einsmith": lambda: es.sparse.sum(ours, dim),
        "scipy": lambda: of_scipy.sum(dim),
        "torch": lambda: torch.sparse.sum(of_torch, dim),
    }


@case("sparse sum backward", sizes=SLOW)
def sum_backward(rng, size):
    ours, _, of_torch = coalesced(rng, size)
    grad = es.sparse.sum(ours, 1)
    return {
        "einsmith": lambda: es.sparse.sum_backward(grad, ours, 1),
        "torch": lambda grad=grad.to_torch(): aten._sparse_sum_backward(grad, of_torch, [1]),
    }


@case("sparse softmax", sizes=SLOW)
def softmax(rng, size):
    ours, _, of_torch = coalesced(rng, size)
    return {
        "einsmith": lambda: es.sparse.softmax(ours, 1),
        "torch": lambda: torch.sparse.softmax(of_torch, 1),
    }


@case("sparse softmax backward", sizes=SLOW)
def softmax_backward(rng, size):
    x, _, of_torch = coalesced(rng, size)
    y = es.sparse.softmax(x, 1)
    return {
        "einsmith": lambda: es.sparse.softmax_backward_data(x, y, 1, x),
        "torch": lambda y=y.to_torch(): aten._sparse_softmax_backward_data(
            of_torch, y, 1, of_torch
        ),
    }


@case("sparse addmm, CSR, 64 columns", compressed, 64, 1, sizes=SLOW)
@case("sparse addmm, CSR, 64 columns, skewed", compressed, 64, 5, sizes=SLOW)
@case("sparse addmm, CSR, 8 columns", compressed, 8, 1, sizes=SLOW)
@case("sparse addmm, COO, 64 columns", entries, 64, 1, sizes=SLOW)
def sparse_addmm(rng, size, make, width, skew):
    ours, of_scipy, of_torch = three_ways(make(rng, size, skew))
    x, dense = normal(rng, (2, ours.shape[0], width))
    return {
        "einsmith": lambda: es.sparse.addmm(x, ours, dense),
        "scipy": lambda: x + of_scipy @ dense,
        "torch": lambda x=t(x), dense=t(dense): torch.sparse.addmm(x, of_torch, dense),
    }


@case("einsum ij,j->i, CSR", "ij,j->i")
@case("einsum ij,i->j, CSR", "ij,i->j")
def sparse_einsum(rng, size, subscripts):
    ours, of_scipy, of_torch = three_ways(compressed(rng, size))
    x = normal(rng, ours.shape[0])
    if subscripts == "ij,i->j":
        of_scipy, of_torch = of_scipy.T, of_torch.t()
    return {
        "einsmith": lambda: es.einsum(subscripts, ours, x),
        "scipy": lambda: of_scipy @ x,
        "torch": lambda x=t(x): of_torch @ x,
    }


@case("sampled_addmm", sizes=SLOW)
def sampled_addmm(rng, size):
    ours, _, of_torch = three_ways(compressed(rng, size))
    a, b = normal(rng, (2, ours.shape[0], 64))
    return {
        "einsmith": lambda: es.sparse.sampled_addmm(ours, a, b.T),
        "torch": lambda a=t(a), b=t(b.T): torch.sparse.sampled_addmm(of_torch, a, b),
    }


@case("hspmm", sizes=SLOW)
def hspmm(rng, size):
    ours, _, of_torch = coalesced(rng, size)
    dense = normal(rng, (ours.shape[1], 32))
    return {
        "einsmith": lambda: es.sparse.hspmm(ours, dense),
        "torch": lambda dense=t(dense): torch.hspmm(of_torch, dense),
    }
