"""Usage: compare_flags.py DROP_IN REFERENCE [CASES]

Calls each routine of both libraries on the same numbers, some of them extreme. The drop-in may
raise no floating-point flag that netlib's library does not, and nor may it trap.
"""

import ctypes
import ctypes.util
import itertools
import platform
import sys

import numpy as np
from netlib_cases import Case, routines

BITS = {"x86_64": [1, 4, 8, 16], "aarch64": [1, 2, 4, 8]}[platform.machine()]
FLAGS = dict(zip(["invalid", "zero", "overflow", "underflow"], BITS, strict=True))
TROUBLES = ["none", "infinity", "nan", "huge", "tiny"]
libm = ctypes.CDLL(ctypes.util.find_library("m"))


def call(routine, case, traps=0):
    """The flags that it raises, and how many NaN its arguments then hold."""
    arrays, pointers = case.copy_arguments()
    libm.feclearexcept(sum(BITS))
    libm.feenableexcept(traps)
    routine(*pointers)
    libm.fedisableexcept(traps)
    raised = libm.fetestexcept(sum(BITS))
    return raised, sum(np.isnan(array).sum() for array in arrays if array.dtype.kind in "fc")


def main(drop_in, reference, cases="8"):
    ours, theirs = ctypes.CDLL(drop_in), ctypes.CDLL(reference)
    faults = 0
    for (name, signature, dtype), trouble in itertools.product(routines(), TROUBLES):
        if name.endswith("rotmg") and trouble == "infinity":
            continue  # netlib's would scale an infinite weight for ever
        rng = np.random.default_rng(0)
        for _ in range(int(cases)):
            case = Case(signature, dtype, 40, trouble, rng)
            allowed, their_nans = call(theirs[name + "_"], case)
            raised, our_nans = call(ours[name + "_"], case)
            # Infinities may cancel in our order of terms and not in netlib's. The NaN is then in
            # the result, or in the imaginary part of a Hermitian diagonal, which is cleared.
            if trouble == "infinity" or allowed & FLAGS["overflow"]:
                may_cancel = our_nans > their_nans or name.endswith(("herk", "her2k"))
                allowed |= FLAGS["invalid"] * int(may_cancel)
            forbidden = sum(BITS) & ~allowed
            if extra := forbidden & raised:
                print(name, "raises", *(flag for flag in FLAGS if extra & FLAGS[flag]), "for", case)
                faults += 1
            else:  # a flag that is cleared afterwards would still trap
                call(ours[name + "_"], case, traps=forbidden)
    sys.exit(1 if faults else 0)


main(*sys.argv[1:])
