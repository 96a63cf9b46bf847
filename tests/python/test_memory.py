import re

import numpy as np
import pytest

import einsmith as es
from support import assert_same, run_python, whole_numbers

MB = 2**20


def least_memory(*arguments, **options):
    with pytest.raises(MemoryError, match="memory_limit is 0 bytes") as refusal:
        es.plan(*arguments, memory_limit=0, **options)
    return int(re.search(r"the least that would do is (\d+) bytes", str(refusal.value))[1])


@pytest.mark.parametrize(
    ("subscripts", "size"),
    [
        ("ab,bc,cd,de->ae", 45),
        ("ab,bc,cd,da->", 45),
        ("abc,cde,efa,bdf->", 13),
        ("abx,bcx,cdx,day->xy", 11),
        ("a,b,c,abd,cd->ac", 23),
    ],
)
def test_every_limit_holds_or_is_refused_with_the_least(subscripts, size):
    terms = subscripts.split("->")[0].split(",")
    operands = [whole_numbers([size] * len(term), "int64", n) for n, term in enumerate(terms)]
    wanted = np.einsum(subscripts, *operands, optimize=True)[()]
    least = least_memory(subscripts, *operands)
    whole = es.plan(subscripts, *operands).workspace_bytes
    assert least < whole
    for limit in np.geomspace(least, whole, 8).round().astype(int):
        plan = es.plan(subscripts, *operands, memory_limit=limit)
        assert plan.workspace_bytes <= limit
        assert_same(plan(*operands), wanted)
    assert plan.num_slices == 1
    with pytest.raises(MemoryError, match=f"least that would do is {least} bytes"):
        es.einsum(subscripts, *operands, memory_limit=least - 1)


def test_a_refused_call_writes_nothing():
    x = np.ones((30, 30))
    assert least_memory("ij,jk", x, x, out=x) >= x.nbytes
    with pytest.raises(MemoryError):
        es.einsum("ij,jk", x, x, out=x, memory_limit=1000)
    assert_same(x, np.ones((30, 30)))


def test_memory_of_threads_that_share_a_sum_counts():
    a, b = whole_numbers((8, 200_000)), whole_numbers((200_000, 8), seed=1)
    plan = es.plan("ij,jk", a, b, memory_limit=0)
    assert plan.workspace_bytes == 0
    assert_same(plan(a, b), a @ b)


@pytest.mark.parametrize("limit", [1e6, np.int32(10**6), float("inf"), None])
def test_a_limit_may_be_any_number(limit):
    assert es.einsum("i,i,i", [2], [3], [4], memory_limit=limit) == 24


@pytest.mark.parametrize(
    ("limit", "error"),
    [(-1, ValueError), ("1 GB", TypeError), (float("nan"), TypeError), (True, TypeError)],
)
def test_a_bad_limit_is_refused(limit, error):
    with pytest.raises(error, match="memory_limit"):
        es.einsum("i,i", [1], [1], memory_limit=limit)


def test_the_default_limit_follows_the_machine():
    shapes, path = [(2**20, 2), (2, 2**20), (2**20, 2**20)], [(0, 1), (0, 1)]
    with open("/proc/meminfo") as lines:
        fields = dict(line.split()[:2] for line in lines)
    usable = (int(fields["MemTotal:"]) + int(fields["SwapTotal:"])) * 1024
    # With the exponent stripped there are no tiles, so only slices can avoid 8 TB.
    plan = es.plan("ab,bc,ac->", *shapes, optimize=path, strip_exponent=True)
    assert plan.workspace_bytes <= usable / 2
    assert plan.num_slices >= 8 * 2**40 / usable


def test_sixteen_operands_around_a_core():
    """Left whole, its largest intermediate has some 160 GB."""
    labels = "ABCDEFGHIJKLMNOP"
    subscripts = ",".join(f"bxy{label}" for label in labels) + f",{labels}o->bxyo"
    for limit in 8 * MB, 1000 * MB:
        plan = es.plan(subscripts, *[(512, 25, 25, 2)] * 16, (2,) * 17, memory_limit=limit)
        assert plan.workspace_bytes <= limit

    factors = [whole_numbers((4, 5, 3, 2), "int64", n) | 1 for n in range(16)]
    core = whole_numbers((2,) * 17, "int64")
    wanted = np.broadcast_to(core.reshape(-1), (4, 5, 3, 2**17))
    for factor in factors:
        wanted = np.einsum("bxyi,bxyir->bxyr", factor, wanted.reshape(4, 5, 3, 2, -1))
    assert_same(es.einsum(subscripts, *factors, core, memory_limit=MB // 4), wanted)


@pytest.mark.parametrize("options", ["", "strip_exponent=True"])
def test_measured_peak_is_the_workspace(options):
    grown, workspace, whole = map(
        int,
        run_python(
            f"""
            def resident(field):
                with open("/proc/self/status") as lines:
                    return next(int(x.split()[1]) for x in lines if x.startswith(field)) * 1024

            operands = [np.ones((72, 72, 4)) for _ in range(4)]
            arguments = "abx,cdx,acy,bdy->", *operands
            options = dict(optimize=[(0, 1), (0, 1), (0, 1)], {options})
            whole = 2 * 8 * 72**4
            plan = es.plan(*arguments, memory_limit=20 * {MB}, **options)
            before = resident("VmRSS")
            plan(*operands)
            print(resident("VmHWM") - before, plan.workspace_bytes, whole)
            """,
            env={"EINSMITH_NUM_THREADS": "2"},
        ).split(),
    )
    assert workspace <= 20 * MB < whole / 10
    packing_buffers_and_page_rounding = 2 * 4 * MB + 2 * MB
    assert grown <= workspace + packing_buffers_and_page_rounding


@pytest.mark.parametrize("output", [[0, 8], []])
def test_a_long_chain_gets_an_order_that_slices_for_free(output):
    labels = [[n, n + 1 if output else (n + 1) % 8] for n in range(8)]
    chain = [part for pair in labels for part in ((1000, 1000), pair)]
    plan = es.plan(*chain, output, memory_limit=MB)
    assert plan.workspace_bytes <= MB
    assert plan.flops <= 1.1 * es.plan(*chain, output).flops
