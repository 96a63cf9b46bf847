"""What a repeated small call may cost, counted and not timed."""

import gc
import itertools
import platform
import sys

import numpy as np
import pytest

import einsmith as es
from support import HERE, assert_same, run_process, run_python, whole_numbers

CALLS = [
    ("i,i->", [(16,), (16,)]),
    ("ii->", [(8, 8)]),
    ("ij,jk->ik", [(5, 6), (6, 7)]),
    ("ij,jk->ik", [(40, 40), (40, 40)]),
    ("...i,...j->...ij", [(3, 2, 8), (3, 2, 8)]),
    ("ab,asc,bsd->cd", [(8, 8), (8, 8, 8), (8, 8, 8)]),
    ("ia,jb,kc,ld,abcd->ijkl", [(3, 3)] * 4 + [(3, 3, 3, 3)]),
    ("[[0,1],[1,2]->[0,2]],[2,3]->[3,0]", [(4, 4)] * 3),
]
# By then every step has its own code.
SETTLED = 10_000


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the counter wraps glibc's malloc")
def test_a_repeated_call_allocates_only_its_result(tmp_path):
    """Parsing and planning allocate, so this shows that they are not repeated either."""
    counter = tmp_path / "counter.so"
    built = run_process("cc", "-shared", "-fPIC", HERE / "count_allocations.c", "-o", counter)
    assert built.returncode == 0, built.stderr
    program = f"""
        import ctypes
        counter = ctypes.c_long.in_dll(ctypes.CDLL({str(counter)!r}), "allocations")

        def allocations(call):
            for _ in range({SETTLED}):
                call()
            before = counter.value
            for _ in range(100):
                call()
            return counter.value - before

        for text, shapes in {CALLS}:
            operands = [np.ones(shape) for shape in shapes]
            plan = es.plan(text, *operands)
            out = np.empty(plan.shape)
            print(
                allocations(lambda: es.einsum(text, *operands)),
                allocations(lambda: plan(*operands)),
                allocations(lambda: es.einsum(text, *operands, out=out)),
                allocations(lambda: plan(*operands, out=out)),
            )
    """
    counts = run_python(program, env={"LD_PRELOAD": str(counter)})
    assert counts.splitlines() == ["100 100 0 0"] * len(CALLS)


@pytest.mark.skipif(sys.platform != "linux", reason="threads are counted in /proc")
def test_only_large_work_starts_a_thread():
    program = f"""
        import os
        es.set_num_threads(4)
        before = len(os.listdir("/proc/self/task"))
        for text, shapes in {CALLS}:
            operands = [np.ones(shape) for shape in shapes]
            for _ in range({SETTLED}):
                es.einsum(text, *operands)
        print(len(os.listdir("/proc/self/task")) > before)
        es.einsum("ij,jk", np.ones((500, 500)), np.ones((500, 500)))
        print(len(os.listdir("/proc/self/task")) > before)
    """
    assert run_python(program).split() == ["False", "True"]


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
@pytest.mark.parametrize(("text", "shapes"), CALLS)
def test_the_first_call_and_the_last_give_the_same_bits(text, shapes, dtype):
    rng = np.random.default_rng(0)
    operands = [whole_numbers(s, dtype) + rng.standard_normal(s).astype(dtype) for s in shapes]
    plan = es.plan(text, *operands)  # which, unlike einsum's, no other test has called
    results = {plan(*operands).tobytes() for _ in range(SETTLED)}
    assert results == {es.einsum(text, *operands).tobytes()}


def test_a_view_keeps_a_result_alive():
    a = whole_numbers((4, 4))
    row = es.einsum("ij,jk->ik", a, a)[1]
    gc.collect()
    for _ in range(10):
        es.einsum("ij,jk->ik", a + 1, a)
    assert_same(row, (a @ a)[1])


def test_more_operands_than_fit_on_the_stack():
    step = np.array([[1.0, 1.0], [0.0, 1.0]])
    labels = [chr(0x100 + n) for n in range(201)]
    text = ",".join(a + b for a, b in itertools.pairwise(labels))
    for _ in range(2):
        assert_same(es.einsum(text, *[step] * 200), np.array([[1.0, 200.0], [0.0, 1.0]]))
