"""Usage: compare_short_of_memory.py DROP_IN REFERENCE, with short_of_memory.cpp preloaded.

Whichever allocations fail, each routine must give what netlib's library does.
"""

import ctypes
import sys

import numpy as np
from netlib_cases import Case, routines

ours, theirs = ctypes.CDLL(sys.argv[1]), ctypes.CDLL(sys.argv[2])
shortage = ctypes.CDLL(None)
shortage.limit_memory.argtypes = [ctypes.c_long, ctypes.c_long]
ANY = 2**60


def outcome(library, name, case, allocations=ANY, most_bytes=ANY):
    """The real numbers of the arguments, and then any that are returned."""
    routine, (arrays, pointers) = library[name + "_"], case.copy_arguments()
    real = np.finfo(case.dtype).dtype

    class Pair(ctypes.Structure):
        _fields_ = [(part, np.ctypeslib.as_ctypes_type(real)) for part in ("real", "imag")]

    if name.endswith(("dotu", "dotc")):
        routine.restype = Pair
    elif name.endswith(("dot", "nrm2", "asum")):
        routine.restype = np.ctypeslib.as_ctypes_type(real)
    elif not name.endswith("amax"):
        routine.restype = None
    shortage.limit_memory(allocations, most_bytes)
    result = routine(*pointers)
    shortage.limit_memory(ANY, ANY)
    parts = [array.ravel().view(real) for array in arrays if array.dtype.kind in "fc"]
    return [*parts, np.array([] if result is None else [result.real, result.imag], real)]


def compare(name, case, *limits):
    for got, wanted in zip(
        outcome(ours, name, case, *limits), outcome(theirs, name, case), strict=True
    ):
        with np.errstate(invalid="ignore"):  # what is not read is a signalling NaN
            is_read = ~np.isnan(wanted)
            tolerance = 1000 * np.finfo(case.dtype).eps * np.abs(wanted[is_read]).max(initial=1)
            is_close = np.where(is_read, np.abs(got - wanted) <= tolerance, np.isnan(got))
        assert is_close.all(), f"{name} with limits {limits}: {case}"


def compare_all(limits):
    refused = shortage.refused_allocations()
    for name, signature, dtype in routines():
        # A vector needs the heap from 2 kB on, and a triangle is split from 128 rows on.
        most = 160 if "B" in signature.split() or name.endswith("rk") else 2600 // dtype().itemsize
        for _ in range(3):
            compare(name, Case(signature, dtype, most, "none", rng), *limits())
    assert shortage.refused_allocations() > refused


def compare_long_sums(name, dtype, allocations):
    case, terms = Case("alpha", dtype, 2, "none", rng), 70_000
    sizes = [np.array(size, np.int32) for size in (13, 9, terms)]
    a, b, c = (case.numbers(count, case.dtype, False) for count in (13 * terms, 9 * terms, 117))
    letter, scalar = np.array("N", "S1"), np.array(0.5, dtype)
    case.arguments = [letter, letter, *sizes, scalar, a, sizes[0], b, sizes[2], scalar, c, sizes[0]]
    compare(name, case, allocations)


# In this order, since the target, kernels, threads and scratch memory last once they are made.
rng = np.random.default_rng(0)
compare_all(lambda: (0, 0))
compare_long_sums("sgemm", np.float32, 0)
compare_all(lambda: (ANY, 1 << 20))
for count in range(4):
    compare_long_sums("dgemm", np.float64, count)
compare_all(lambda: (int(2 ** rng.uniform(0, 11)) - 1, ANY))
