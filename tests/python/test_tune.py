import numpy as np
import pytest

import einsmith as es
from support import assert_same, whole_numbers

EINSUMS = [
    ("ij,jk->ik", [(130, 170), (170, 190)]),
    ("ijb,jkb->ikb", [(9, 11, 700), (11, 13, 700)]),
    ("ij,i->j", [(3000, 70), (3000,)]),
    ("ab,bc,cd->da", [(90, 100), (100, 110), (110, 120)]),
    ("ij,jk->ik", [(2, 3), (3, 4)]),
    ("ij,jk->ik", [(0, 300), (300, 400)]),
    ("ij->ji", [(300, 400)]),
]


@pytest.mark.parametrize("dtype", ["float32", "complex128", "int32", "bool"])
@pytest.mark.parametrize(("subscripts", "shapes"), EINSUMS)
def test_tuned_plan_gives_the_same_values(subscripts, shapes, dtype):
    operands = [whole_numbers(shape, dtype, seed=n) for n, shape in enumerate(shapes)]
    wanted = np.einsum(subscripts, *operands, optimize=True)
    assert_same(es.plan(subscripts, *shapes, dtype=dtype, tune=True)(*operands), wanted)


def test_tuning_writes_to_no_array_of_the_caller():
    a, b = whole_numbers((200, 150))[::-1], whole_numbers((150, 180), seed=1)
    before, whole = a.copy(), np.full((400, 180), 7.0)
    out = whole[::-2]
    plan = es.plan("ij,jk", a, b, out=out, tune=True)
    assert_same(a, before)
    assert np.all(whole == 7)
    plan(a, b, out=out)
    assert_same(out, a @ b)


def test_tuned_program_that_updates_its_argument():
    x, w, y = (whole_numbers((160, 160), seed=seed) for seed in range(3))
    wanted = y + np.maximum(x @ w, 0)
    plan = es.plan("y[i,k] += relu(sum[j](x[i,j] * w[j,k]))", x=x, w=w, y=y, tune=True)
    plan(x=x, w=w, y=y)
    assert_same(y, wanted)


def test_tuning_keeps_slices_and_the_memory_limit():
    operands = [whole_numbers((120, 120), seed=seed) for seed in range(3)]
    plan = es.plan("ab,bc,ca->", *operands, memory_limit=40_000, slices="a", tune=True)
    assert plan.workspace_bytes <= 40_000
    assert plan.num_slices >= 120
    assert_same(plan(*operands), np.einsum("ab,bc,ca->", *operands))


def test_only_plan_tunes():
    with pytest.raises(TypeError, match="only plan takes the option 'tune'"):
        es.einsum("i,i", np.ones(3), np.ones(3), tune=True)
