"""Long sums, offsets past 32 bits, and the memory that a call takes."""

import mmap
import sys

import numpy as np
import pytest

import einsmith as es
from support import run_python


@pytest.mark.parametrize(
    ("subscripts", "shape"),
    [("i->", 10**8), ("i,i->", 10**8), ("ij->", (10**4, 10**4)), ("ij->", (5 * 10**7, 2))],
)
def test_a_hundred_million_ones_add_up_in_float32(subscripts, shape):
    operands = [np.ones(shape, np.float32)] * (subscripts.count(",") + 1)
    assert es.einsum(subscripts, *operands) == 10**8


@pytest.mark.parametrize("columns", [2, 3, 8, 16])
def test_thin_column_sums_are_blocked(columns):
    tenths = np.full((41225, columns), 0.1, np.float32)
    exact = tenths.sum(0, dtype=np.float64)
    np.testing.assert_allclose(es.einsum("ij->j", tenths), exact, rtol=5e-5)


@pytest.mark.parametrize("subscripts", ["ij->j", "ij,ij->j", "ij,ik->jk"])
def test_long_strided_sums_pass_the_last_whole_float32(subscripts):
    rows = 3 * 10**7  # adding ones one by one stalls at 2^24
    operands = [np.ones((rows, 4), np.float32)] * (subscripts.count(",") + 1)
    assert np.all(es.einsum(subscripts, *operands) == rows)


def untouched_zeros(count, dtype):
    """Pages that are only read take no memory."""
    size = count * np.dtype(dtype).itemsize
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | getattr(mmap, "MAP_NORESERVE", 0)
    return np.frombuffer(mmap.mmap(-1, size, flags), dtype)


def test_operand_of_more_than_2_to_the_31_elements():
    x = untouched_zeros(2**31 + 2**16, np.float32)
    x[[0, 2**31 - 1, 2**31, -1]] = [1, 2, 4, 8]
    assert es.einsum("i->", x) == 15

    rows = x.reshape(-1, 2**16)
    sums = es.einsum("ij,j->i", rows, np.ones(2**16, np.float32))
    assert np.flatnonzero(sums).tolist() == [0, 2**15 - 1, 2**15]
    assert sums[[0, -2, -1]].tolist() == [1, 2, 12]


@pytest.mark.parametrize("subscripts", ["ij,jk->ik", "ji,kj->ki", "ij,ij->ij", "ij,ji->ij"])
def test_strides_of_more_than_32_bits(subscripts):
    memory = untouched_zeros(2**31 + 2**16, np.float32)
    spread = np.lib.stride_tricks.as_strided(memory, (3, 2, 3), (2**32 + 64, 32, 4))
    x, out = spread[:, 0], spread[::-1, 1]
    x[...] = np.arange(9).reshape(3, 3)
    es.einsum(subscripts, x, x, out=out)
    np.testing.assert_array_equal(out, np.einsum(subscripts, x.copy(), x.copy()))


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
@pytest.mark.parametrize(
    ("subscripts", "shapes", "dtypes"),
    [
        ("aebd,ce->dcba", [(64, 64, 64, 64), (24, 64)], ["float64"] * 2),
        ("abcd,ijdc->ijba", [(64, 64, 64, 64), (8, 8, 64, 64)], ["float32", "float64"]),
        ("ik,jk->ij", [(4000, 16), (4000, 16)], ["float64"] * 2),
        ("ij,ji->ij", [(3000, 3000)] * 2, ["complex64"] * 2),
    ],
)
def test_two_operands_need_only_the_result_and_packing_buffers(subscripts, shapes, dtypes):
    source = f"""
        def kilobytes(name):
            with open("/proc/self/status") as status:
                return next(int(line.split()[1]) for line in status if line.startswith(name))

        operands = list(map(np.ones, {shapes}, {dtypes}))
        before = kilobytes("VmRSS")
        result = es.einsum("{subscripts}", *operands, order="C")
        print((kilobytes("VmHWM") - before) * 1024 - result.nbytes)
    """
    # A copy of the larger operand or of the result would take 48 MB or more.
    assert int(run_python(source, {"EINSMITH_NUM_THREADS": "2"})) < 24 * 2**20


@pytest.mark.skipif(sys.platform != "linux", reason="reads Linux's /proc")
def test_results_are_freed():
    source = """
        import resource
        v = np.ones(1000)
        for _ in range(200):
            es.einsum("i,j", v, v)  # 8 MB
        with open("/proc/self/statm") as statm:
            print(int(statm.read().split()[1]) * resource.getpagesize())
    """
    assert int(run_python(source)) < 500 * 2**20
