"""Plans, tensors, sparse tensors and generators are copied and pickled whole."""

import copy
import io
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import einsmith as es
from support import HERE, run_python


def through_torch(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.fixture(params=[copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_torch])
def duplicate(request):
    return request.param


@pytest.mark.parametrize("device", es.devices())
@pytest.mark.parametrize(
    "dtype", [np.int8, np.complex64, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn]
)
def test_a_tensor_keeps_its_values_names_and_device(duplicate, dtype, device):
    array = np.arange(24).reshape(4, 6).astype(dtype)[::-1, ::2]
    got = duplicate(es.Tensor(array, [None, "C"]).to(device))
    assert (got.names, got.device, got.dtype) == ((None, "C"), device, dtype)
    assert_array_equal(got.to("cpu").numpy(), array)
    assert not np.shares_memory(got.to("cpu").numpy(), array)


@pytest.mark.parametrize("dtype", [torch.uint8, torch.bfloat16])
def test_a_tensor_keeps_pytorchs_rules_for_types(duplicate, dtype):
    x = torch.full((600,), 2, dtype=dtype)[::2]
    got = duplicate(es.Tensor(x, ["N"]))
    assert got.names == ("N",)
    assert torch.equal(torch.from_dlpack(es.einsum("i->", got)), x.sum())


@pytest.mark.parametrize("library", [np.asarray, torch.tensor])
def test_a_sparse_tensor_keeps_its_entries_as_they_are(duplicate, library):
    values = np.random.default_rng(0).random((3, 2))
    hybrid = es.sparse.sparse_coo_tensor(library([[2, 0, 2]]), library(values), (4, 2))
    matrix = es.sparse.sparse_csr_tensor(*map(library, ([0, 1, 3], [2, 0, 1], values[:, 0])))
    empty = es.sparse.sparse_coo_tensor(
        library(np.zeros((2, 0), int)), library(values[:0, 0]), (3, 0)
    )
    for tensor in hybrid, hybrid.coalesce(), matrix.refine_names("R", None), empty:
        got = duplicate(tensor)
        assert (repr(got), got.names) == (repr(tensor), tensor.names)
        assert (got.is_coalesced(), got.dense_dim()) == (tensor.is_coalesced(), tensor.dense_dim())
        assert type(got.values()) is type(tensor.values())
        assert type(got.to_dense()) is type(tensor.to_dense())
        assert_array_equal(got.to_dense(), tensor.to_dense())
        assert not np.shares_memory(got.values(), tensor.values())


def test_a_generator_goes_on_where_it_was(duplicate):
    generator = es.random.Generator()
    es.random.poisson(np.ones(5), generator=generator)
    draws = [
        es.random.standard_gamma(np.ones(9), generator=one)
        for one in (duplicate(generator), generator)
    ]
    assert_array_equal(*draws)


def test_a_plan_keeps_its_decisions_and_its_way_of_being_called(duplicate):
    a, b = np.random.default_rng(0).random((2, 200, 200))
    chain = "y[i,l] = s * sum[j,k](a[i,j] * b[j,k] * a[k,l])"
    for plan, operands in [
        (es.plan("ij,jk,kl", a, b, a, memory_limit=100_000, slices="k"), (a, b, a)),
        (es.plan(a, [0, 1], b, [1, 2], tune=True), (a, b)),
        (es.plan(chain, b=b, s=1.0, a=a, optimize=False, out=np.empty_like(a)), (b, 3.0, a)),
    ]:
        got = duplicate(plan)
        assert (got.explain(), got.path) == (plan.explain(), plan.path)
        assert_array_equal(got(*operands), plan(*operands))
    with pytest.raises(TypeError, match="4 arguments, but it was made for 3"):
        got(b, 3.0, a, a)


def test_on_another_cpu_a_plan_keeps_its_order_and_slices():
    shapes = (300, 40), (40, 200), (200, 90), (90, 300)
    plan = es.plan("ab,bc,cd,de->ae", *shapes, optimize="greedy", memory_limit=60_000, tune=True)
    source = f"""
        import pickle
        plan = pickle.loads({pickle.dumps(plan)!r})
        print(plan.path, plan.num_slices, (plan(*map(np.ones, {shapes})) == 720_000).all())
    """
    shown = run_python(source, env={"EINSMITH_TARGET": "portable4"})
    assert plan.num_slices > 1
    assert shown == f"{plan.path} {plan.num_slices} True\n"


def test_a_plan_with_a_tight_limit_loads_with_more_threads():
    text = "e[r,c] = exp(x[r,c] - max[k](x[r,k])); y[r,c] = e[r,c] / sum[k](e[r,k])"
    saved = pickle.dumps(es.plan(text, {"x": (200, 200)}, memory_limit=512))
    source = f"import pickle; print(pickle.loads({saved!r})(np.ones((200, 200))).sum().round())"
    assert run_python(source, env={"EINSMITH_NUM_THREADS": "16"}) == "200.0\n"


def test_a_damaged_plan_is_refused():
    load, (version, saved, names) = es.plan("i,i", (3,), (3,)).__reduce__()
    with pytest.raises(ValueError, match="plan: the saved plan is damaged: it is cut short"):
        load(version, saved[:-9], names)
    with pytest.raises(ValueError, match="checksum"):
        load(version, saved.replace(b"i,i", b"i,j"), names)


def test_plans_of_format_1_still_load():
    chain, program = pickle.loads((HERE / "stored/plans_1.pickle").read_bytes())
    a = np.arange(9.0).reshape(3, 3)
    assert (chain.path, chain.num_slices) == ([(1, 2), (0, 1)], 3)
    assert_array_equal(chain(a, a, a), a @ a @ a)
    assert program(2.0, a) == (pytest.approx(7.2), 1)


def test_indices_are_checked_as_they_load():
    saved = pickle.dumps(es.sparse.sparse_coo_tensor_unsafe([[77]], [1.0], (3,)))
    with pytest.raises((ValueError, IndexError), match="77"):
        pickle.loads(saved)


def test_a_later_format_is_refused():
    load, (_, *parts) = es.random.Generator(1).__reduce__()
    with pytest.raises(ValueError, match="saved in format 2"):
        load(2, *parts)


def test_what_format_1_saved_still_loads():
    tensor, coo, csr, generator = pickle.loads((HERE / "stored/format_1.pickle").read_bytes())
    assert (tensor.names, tensor.numpy().tolist()) == (("N", None), [[1, 2], [3, 4]])
    assert (coo.layout, csr.layout) == ("sparse_coo", "sparse_csr")
    assert coo.to_dense().tolist() == csr.to_dense().tolist() == [[0, 5], [0, 0]]
    assert generator.get_state() == (7, 3)


def test_block_tensors_and_float8_of_format_1_still_load():
    saved = (HERE / "stored/blocks_and_float8_1.pickle").read_bytes()
    blocks, weights, rounding = pickle.loads(saved)
    assert (blocks.sections, blocks.charges) == (((1, 2), (1,)), ((0, 1), None))
    assert blocks.to_dense().tolist() == [[0], [3], [4]]
    assert torch.from_dlpack(weights).float().tolist() == [0.5, -3]
    assert rounding(np.array([1.1, 7.4], "f4")).astype("f4").tolist() == [1, 7]
