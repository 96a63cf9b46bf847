"""Tensors, sparse tensors and generators are copied and pickled whole."""

import copy
import io
import pickle

import ml_dtypes
import numpy as np
import pytest
import torch
from numpy.testing import assert_array_equal

import einsmith as es
from support import HERE


def through_torch(value):
    file = io.BytesIO()
    torch.save(value, file)
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.fixture(params=[copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x)), through_torch])
def duplicate(request):
    return request.param


@pytest.mark.parametrize("device", es.devices())
@pytest.mark.parametrize("dtype", [np.int8, np.complex64, ml_dtypes.bfloat16])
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
