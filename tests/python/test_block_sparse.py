"""Block tensors, against NumPy's einsum on arrays that the test fills itself."""

import copy
import itertools
import pickle
import re

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
import symmray
import torch
from numpy.testing import assert_allclose, assert_array_equal

import einsmith as es
from einsmith.sparse import block_tensor, from_symmray
from support import DTYPES, run_python, whole_numbers

SECTIONS = {"i": [2, 3, 1], "j": [1, 4], "k": [3, 2, 2], "l": [2, 1], "b": [1, 2], "m": [5]}


def values(rng, shape, dtype="float64"):
    array = rng.standard_normal(shape)
    if np.dtype(dtype).kind == "c":
        array = array + 1j * rng.standard_normal(shape)
    return np.asarray(array).astype(dtype)


def with_odd_strides(rng, array):
    """The same values, with the axes in any order, some with gaps and some reversed."""
    order = rng.permutation(array.ndim)
    room = np.empty([2 * array.shape[axis] for axis in order], array.dtype)
    view = room.transpose(np.argsort(order))
    view = view[(..., *(slice(None, None, rng.choice([1, 1, 2, -1])) for _ in order))]
    view = view[(..., *map(slice, array.shape))]
    view[...] = array
    return view


def random_blocks(rng, sections, share=0.6, dtype="float64"):
    keys = itertools.product(*(range(len(sizes)) for sizes in sections))
    shapes = {key: [sizes[n] for sizes, n in zip(sections, key, strict=True)] for key in keys}
    return {key: values(rng, shape, dtype) for key, shape in shapes.items() if rng.random() < share}


def place_of(sections, key):
    pairs = zip(sections, key, strict=True)
    return (..., *(slice(sum(sizes[:n]), sum(sizes[: n + 1])) for sizes, n in pairs))


def dense_of(sections, blocks, dtype="float64", zeros=np.zeros):
    dense = zeros([sum(sizes) for sizes in sections], dtype=dtype)
    for key, block in blocks.items():
        dense[place_of(sections, key)] = block
    return dense


def pair(rng, labels, share=0.6, dtype="float64", sizes=SECTIONS):
    """A block tensor, and its dense twin."""
    sections = [sizes[label] for label in labels]
    blocks = random_blocks(rng, sections, share, dtype)
    return block_tensor(sections, blocks, dtype=dtype), dense_of(sections, blocks, dtype)


def assert_holds(tensor, wanted, tolerance=1e-11):
    assert type(tensor) is es.sparse.BlockTensor
    assert (tensor.shape, tensor.dtype) == (wanted.shape, wanted.dtype)
    got = dense_of(tensor.sections, tensor.blocks, tensor.dtype)
    assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)
    assert_array_equal(tensor.to_dense(), got, strict=True)


def test_a_block_tensor_shows_its_parts_and_shares_its_blocks():
    first, second = np.arange(6.0).reshape(2, 3), np.ones((1, 1))
    x = block_tensor([[2, 1], np.array([1, 3])], {(1, 0): second, (0, np.int64(1)): first})
    assert (x.shape, x.ndim, x.dtype, x.sections) == ((3, 4), 2, np.float64, ((2, 1), (1, 3)))
    assert repr(x) == "BlockTensor(shape=(3, 4), sections=(2, 2), blocks=2, dtype=float64)"
    assert (list(x.blocks), len(x.blocks), x.charges) == ([(0, 1), (1, 0)], 2, (None, None))
    assert [key in x.blocks for key in [(0, 1), (0, 0), (0,), (-1, 0), "a", None]] == [1] + [0] * 5
    first[0, 0] = 9
    x.blocks[1, 0][...] = 7
    assert x.to_dense().tolist() == [[0, 9, 1, 2], [0, 3, 4, 5], [7, 0, 0, 0]]
    with pytest.raises(KeyError):
        x.blocks[0, 0]
    with pytest.raises(TypeError):
        x.blocks[0, 0] = np.ones((2, 1))


@pytest.mark.parametrize("seed", range(150))
def test_a_random_einsum_agrees_with_numpy(seed):
    rng = np.random.default_rng(seed)
    sizes = {
        label: rng.integers(seed % 10 > 0, 4, rng.integers(1, 4)).tolist() for label in "ijklm"
    }
    count = rng.integers(1, 6)
    terms = ["".join(rng.choice([*sizes], rng.integers(0, 4))) for _ in range(count)]
    labels = sorted({*"".join(terms)})
    text = ",".join(terms) + "->" + "".join(rng.permutation(labels)[: rng.integers(0, 4)])
    operands, twins = [], []
    for n, term in enumerate(terms):
        dtype, sections = rng.choice(["float64"] * 3 + ["complex128"]), [sizes[c] for c in term]
        if n != seed % count and rng.random() < 0.3:
            twins.append(values(rng, [sum(own) for own in sections], dtype))
            operands.append(with_odd_strides(rng, twins[-1]))
            continue
        blocks = random_blocks(rng, sections, 0.7, dtype)
        twins.append(dense_of(sections, blocks, dtype))
        blocks = {key: with_odd_strides(rng, block) for key, block in blocks.items()}
        operands.append(block_tensor(sections, blocks, dtype=dtype))
    got = es.einsum(text, *operands, optimize=seed % 4 > 0)
    assert_holds(got, np.asarray(np.einsum(text, *twins)))
    assert all(block.flags.c_contiguous for block in got.blocks.values())


def test_the_result_has_only_the_blocks_that_get_a_product():
    one = np.ones((1, 1))
    x = block_tensor([[1] * 3] * 2, {(0, 1): one, (2, 2): one, (1, 0): np.nan * one})
    y = block_tensor([[1] * 3] * 2, {(1, 2): one, (1, 0): one, (2, 2): one})
    assert list(es.einsum("ij,jk->ik", x, y).blocks) == [(0, 0), (0, 2), (2, 2)]
    scaled = es.einsum("ij,j,k->ik", y, np.array([1.0, np.inf, 1.0]), np.ones(4))
    assert (scaled.sections, list(scaled.blocks)) == (((1, 1, 1), (4,)), [(1, 0), (2, 0)])
    assert_array_equal(scaled.to_dense(), [[0] * 4, [2] * 4, [1] * 4])


def test_the_other_forms_of_einsum():
    rng = np.random.default_rng(0)
    (x, a), (y, b), (z, c) = pair(rng, "bij"), pair(rng, "bjk"), pair(rng, "ii", 1)
    row = values(rng, (1, 1, 5))
    assert_holds(es.einsum("...ij,...jk", x, y), a @ b)
    assert_holds(es.einsum(x, ["n", 0, 1], y, ["n", 1, 2], [2, 0]), np.einsum("nij,njk->ki", a, b))
    assert_holds(es.einsum("[0,1,2],[0,2,3]->[1,3]", x, y), np.einsum("nij,njk->ik", a, b))
    assert_holds(es.einsum("bij,bij,->bij", x, row, 2.0), 2 * a * row)
    assert_holds(es.einsum("ii->ii", z), np.diag(np.diag(c)))
    assert float(es.einsum("ii", z)) == pytest.approx(np.trace(c))
    assert complex(es.einsum("ii,", z, 1j)) == pytest.approx(1j * np.trace(c))
    assert float(es.einsum("i->", block_tensor([[2]], {}))) == 0


def test_matmul_tensordot_and_transpose():
    rng = np.random.default_rng(1)
    (x, a), (y, b), (v, w) = pair(rng, "bij"), pair(rng, "jk"), pair(rng, "j", 1)
    assert_holds(es.matmul(x, y), a @ b)
    assert_holds(es.matmul(a, v), a @ w)
    assert_holds(es.tensordot(x, y, 1), a @ b)
    assert_holds(es.tensordot(x, a, ([2, 0], [2, 0])), np.tensordot(a, a, ([2, 0], [2, 0])))
    assert_holds(es.transpose(x), a.T)
    assert_holds(es.transpose(x, (1, -1, 0)), a.transpose(1, 2, 0))
    for block in es.transpose(y).blocks.values():
        block[...] = 0
    assert_holds(y, b)


@pytest.mark.parametrize("dtype", [*DTYPES, "float16", ml_dtypes.bfloat16])
def test_every_dtype(dtype):
    sections = [[2, 3], [2, 3]]
    blocks = {
        k: whole_numbers((2 + k[0], 2 + k[1]), dtype, sum(k)) for k in [(0, 0), (0, 1), (1, 1)]
    }
    x, a = block_tensor(sections, blocks), dense_of(sections, blocks, dtype)
    exact = a if a.dtype.kind in "biuc" else a.astype(float)
    for text, count in ("ij,jk,kl->li", 3), ("ij->ji", 1):
        wanted = np.einsum(text, *[exact] * count).astype(dtype)
        assert_array_equal(es.einsum(text, *[x] * count).to_dense(), wanted, strict=True)


def test_types_follow_the_dense_rules():
    rng = np.random.default_rng(2)
    (x, a), (y, b) = pair(rng, "ij", dtype="float32"), pair(rng, "jk")
    assert_holds(es.einsum("ij,jk", x, y), a @ b)
    narrow = es.einsum("ij,jk", x, y, dtype="float32", casting="same_kind")
    assert_holds(narrow, (a @ b).astype("float32"), 1e-5)
    with pytest.raises(TypeError, match="cannot cast operand 1 from float64 to float32"):
        es.einsum("ij,jk", x, y, dtype="float32")
    counts = block_tensor([[3]], {0: torch.full((3,), 100, dtype=torch.int8)})
    assert es.einsum("i->", counts).to_dense().item() == 300


@pytest.mark.parametrize(("dtype", "count"), [("float32", 20_000), ("float16", 3000)])
def test_a_sum_of_many_blocks_is_accurate(dtype, count):
    terms = np.full((count, 1), 0.1, dtype)
    total = es.einsum("i->", block_tensor([[1] * count], dict(enumerate(terms))))
    assert float(total) == pytest.approx(terms.sum(dtype=float), rel=4 * float(np.finfo(dtype).eps))


def test_sums_have_one_order_on_any_threads():
    rng = np.random.default_rng(3)
    sections = [rng.integers(4, 20, 50).tolist(), [9, 14, 70]]
    blocks = random_blocks(rng, sections, 0.9, "float32")
    a, x = dense_of(sections, blocks, "float32"), block_tensor(sections, blocks)
    backwards = block_tensor(sections, dict(reversed(blocks.items())))
    first, threads = es.einsum("ij,ik->jk", x, x), es.get_num_threads()
    assert_holds(first, a.T @ a, 1e-3)
    try:
        for count in 1, 3:
            es.set_num_threads(count)
            again = es.einsum("ij,ik->jk", backwards, backwards)
            assert_array_equal(again.to_dense(), first.to_dense())
    finally:
        es.set_num_threads(threads)


@pytest.mark.parametrize("text", ["ijb,bjk->ik", "ijb,kjl->likb", "ijb,ijb->", "ijb->bji"])
def test_large_blocks_beside_small_ones(text):
    rng = np.random.default_rng(4)
    sizes = {"i": [1100, 3], "j": [130, 7], "k": [40, 1], "b": [3, 1], "l": [2]}
    pairs = [pair(rng, term, 1, sizes=sizes) for term in text.split("->")[0].split(",")]
    operands, twins = zip(*pairs, strict=True)
    assert_holds(
        es.einsum(text, *operands), np.asarray(np.einsum(text, *twins, optimize=True)), 1e-9
    )


def test_the_order_follows_the_blocks_that_exist():
    """At the dense sizes, the first two would go first in both."""
    rng, sizes = np.random.default_rng(5), {"i": [8] * 4, "j": [8] * 6}
    (x, a), (y, b) = pair(rng, "ij", 1, sizes=sizes), pair(rng, "jj", 1, sizes=sizes)
    corner = block_tensor([sizes["j"]] * 2, {(0, 0): values(rng, (8, 8))})
    assert es.einsum_path("ij,jk,kl", x, y, y)[0][1] == (0, 1)
    assert es.einsum_path("ij,jk,kl", a, b, corner.to_dense())[0][1] == (0, 1)
    path, report = es.einsum_path("ij,jk,kl", x, y, corner)
    assert path[1] == (1, 2)
    assert re.findall(r"(\d+) products", report) == ["6", "24"]
    # In the other order, only the blocks of x @ y that meet the corner are computed.
    report = es.einsum_path("ij,jk,kl", x, y, corner, optimize=[(0, 1), (0, 1)])[1]
    assert re.findall(r"(\d+) products", report) == ["24", "4"]
    for optimize in True, False, "greedy", path, [(0, 2), (0, 1)]:
        assert_holds(
            es.einsum("ij,jk,kl", x, y, corner, optimize=optimize), a @ b @ corner.to_dense()
        )


@pytest.mark.parametrize("count", [8, 20, 80])
def test_a_ring_of_many_operands(count):
    rng = np.random.default_rng(count)
    pairs = [pair(rng, "ii", 0.8) for _ in range(count)]
    arguments = [part for n, (x, _) in enumerate(pairs) for part in (x, [n, (n + 1) % count])]
    wanted = np.trace(np.linalg.multi_dot([a for _, a in pairs]))
    assert wanted != 0
    assert float(es.einsum(*arguments, [])) == pytest.approx(wanted, rel=1e-9)


def test_a_scalar_is_applied_before_any_sum():
    x = block_tensor([[2, 2]], {0: np.full(2, 1e308), 1: np.full(2, 1e308)})
    assert float(es.einsum("i,->", x, 1e-10)) == pytest.approx(4e298)
    assert float(es.einsum(",i,i->", 1e-10, x, np.ones(4))) == pytest.approx(4e298)


def test_a_tensor_may_be_too_large_to_be_dense():
    x = block_tensor([[2, 2**40]] * 2, {(0, 0): np.eye(2)})
    assert_array_equal(es.matmul(x, x).blocks[0, 0], np.eye(2))
    with pytest.raises((MemoryError, ValueError), match="to_dense"):
        x.to_dense()


def test_a_kept_list_serves_only_its_own_pattern():
    source = """
        rng = np.random.default_rng(0)
        for keys, sizes, order in 2 * [
            ([(0, 0), (1, 1)], [2, 2], "C"), ([(0, 0), (1, 1)], [2, 2], "F"),
            ([(0, 1), (1, 0)], [2, 2], "C"), ([(0, 1), (1, 0)], [1, 3], "C"),
        ]:
            blocks = {(i, j): rng.random((sizes[i], sizes[j])).copy(order) for i, j in keys}
            x = es.sparse.block_tensor([sizes, sizes], blocks)
            a = x.to_dense()
            assert np.allclose(es.einsum("ij,jk,kl", x, a, x).to_dense(), a @ a @ a)
        """
    for checks in "01":
        run_python(source, env={"EINSMITH_CHECK_CACHES": checks})


@pytest.mark.parametrize(
    ("sections", "blocks", "error", "message"),
    [
        (
            [[2, 3], [1]],
            {(1, 0): np.ones((2, 1))},
            ValueError,
            r"block \(1, 0\) has shape \(2, 1\), but its sections give \(3, 1\)",
        ),
        ([[2, 3], [1]], {(1, 0): torch.ones(3)}, ValueError, r"block \(1, 0\) has shape \(3,\)"),
        ([[2, 3]], {(2,): np.ones(2)}, ValueError, r"block \(2,\) is out of range: axis 0 has 2"),
        ([[2, 3]], {(-1,): np.ones(3)}, ValueError, r"block \(-1,\) is out of range"),
        ([[2, 3]], {(0, 0): np.ones(2)}, ValueError, r"block \(0, 0\) has 2 numbers"),
        ([[2]], {0: np.ones(2), (0,): np.ones(2)}, ValueError, r"block \(0,\) is given twice"),
        ([[2, -3]], {}, ValueError, "section 1 of axis 0 has the negative size -3"),
        ([[2**62, 2**62]], {}, ValueError, "axis 0 add up to more"),
        ([[1, 1]], {0: np.ones(1), 1: np.ones(1, "f4")}, TypeError, r"block \(1,\) is float32"),
        ([[1, 1]], {0: np.ones(1), 1: torch.ones(1)}, TypeError, r"block \(1,\) is PyTorch's"),
        ([[1]], {0: np.array(["a"])}, TypeError, r"block \(0,\) has dtype"),
        ([[1]], {0: np.ma.ones(1)}, TypeError, r"block \(0,\) has a mask"),
        ([[1]], {"a": np.ones(1)}, TypeError, "the key of a block"),
        ([[1]], [np.ones(1)], TypeError, "blocks must be a dict"),
        ([2, 3], {}, TypeError, "the sections of an axis"),
    ],
)
def test_a_bad_block_is_named(sections, blocks, error, message):
    with pytest.raises(error, match=f"^block_tensor: .*{message}"):
        block_tensor(sections, blocks)


@pytest.mark.parametrize(
    ("text", "sections", "message"),
    [
        (
            "ij,jk",
            [[3, 2], [1]],
            "section 0 of label 'j' is 2 on axis 1 of operand 0, and 3 on axis 0 of operand 1",
        ),
        ("ij,jk", [[2, 3, 0], [1]], "label 'j' has 2 sections on axis 1 of operand 0, and 3 on"),
        ("ij,jk", [[2, 4], [1]], "label 'j' is 5 in operand 0 and 6 in operand 1"),
        ("ij,jk", [[1], [1]], "label 'j' is 2 on axis 1 of operand 0, and 1 on"),
        ("ij,kk", [[1, 2], [2, 1]], "label 'k' is 1 on axis 0 of operand 1, and 2 on axis 1"),
        ("...,...", [[5]], "axis -1 of '...'"),
    ],
)
def test_sections_that_disagree_name_the_label(text, sections, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        es.einsum(text, block_tensor([[4], [2, 3]], {}), block_tensor(sections, {}))


def test_what_cannot_apply_is_refused_by_name():
    x, a = pair(np.random.default_rng(6), "ii")
    options = {"out": a, "memory_limit": 1e9, "slices": "i", "strip_exponent": True}
    for name, value in {**options, "order": "F", "progress": print}.items():
        with pytest.raises(ValueError, match=f"the option '{name}'"):
            es.einsum("ij,jk", x, x, **{name: value})
    with pytest.raises(ValueError, match="matmul: the option 'out'"):
        es.matmul(x, x, out=a)
    with pytest.raises(ValueError, match="no search named 'best'"):
        es.einsum("ij,jk", x, x, optimize="best")
    with pytest.raises(ValueError, match=r"label 'i' is 3.* a block tensor does not broadcast"):
        es.einsum("i,i", block_tensor([[1]], {}), np.ones(3))
    with pytest.raises(TypeError, match="operand 1 is sparse"):
        es.einsum("ij,jk", x, scipy.sparse.csr_array(a))
    for call in np.asarray, lambda x: es.compute("y[i] = x[i,i]", x=x), lambda x: es.plan("ii", x):
        with pytest.raises(TypeError, match="call to_dense"):
            call(x)
    with pytest.raises(TypeError, match=r"has shape \(6, 6\)"):
        float(x)
    many = block_tensor([[1] * 9000], dict(enumerate(np.ones((9000, 1)))))
    with pytest.raises(ValueError, match="81000000 block products; the limit is"):
        es.einsum("i,j->ij", many, many)


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("library", [np.asarray, torch.tensor])
def test_a_copy_has_its_own_blocks(duplicate, library):
    block = library(np.arange(6, dtype="float32").reshape(2, 3))
    x = block_tensor([[2, 1], [3]], {(0, 0): block}, charges=[[(0, 1), (1, -1)], None])
    for tensor in block_tensor([[2], []], {}, dtype=block.dtype), x:
        got = duplicate(tensor)
        assert (repr(got), got.sections, got.charges) == (
            repr(tensor),
            tensor.sections,
            tensor.charges,
        )
        assert type(got.to_dense()) is type(block)
        assert_array_equal(got.to_dense(), tensor.to_dense())
    assert not np.shares_memory(got.blocks[0, 0], block)
    load, (version, *parts) = x.__reduce__()
    with pytest.raises(ValueError, match="block tensor was saved in format"):
        load(version + 1, *parts)


def test_pytorchs_blocks_are_read_as_they_are_at_each_call():
    rng, sections = np.random.default_rng(7), [[2, 70], [70, 3]]
    blocks = {k: torch.tensor(v) for k, v in random_blocks(rng, sections, 1, "complex128").items()}
    blocks[0, 0], blocks[1, 0] = blocks[0, 0].T.contiguous().T.conj(), blocks[1, 0].conj()
    x = block_tensor(sections, blocks)
    blocks[0, 1].data = torch.ones(2, 1, dtype=x.dtype).expand(2, 3)
    a = dense_of(sections, blocks, x.dtype, torch.zeros)
    assert x.blocks[0, 1] is blocks[0, 1]
    torch.testing.assert_close(es.einsum("ij,kj->ki", x, x).to_dense(), a @ a.T)
    torch.testing.assert_close(es.transpose(x).to_dense(), a.T)
    blocks[1, 1].resize_(2, 2)
    with pytest.raises(ValueError, match=r"einsum: block \(1, 1\) has shape \(2, 2\)"):
        es.einsum("ij->", x)


def differentiated(text, kinds, dtypes=None, **options):
    """Ours and PyTorch's dense einsum as functions of all blocks, and values for those.

    A kind is B for a block tensor, D for a dense one, and N for NumPy's constant blocks.
    """
    rng, terms = np.random.default_rng(8), text.split("->")[0].split(",")
    sections = [[SECTIONS[label] for label in term] for term in terms]
    sections = [
        [[sum(s)] for s in own] if k == "D" else own for own, k in zip(sections, kinds, strict=True)
    ]
    dtypes = dtypes or ["float64"] * len(kinds)
    triples = zip(sections, kinds, dtypes, strict=True)
    blocks = [random_blocks(rng, own, 1 if k == "D" else 0.7, dtype) for own, k, dtype in triples]
    places = [(n, key) for n, own in enumerate(blocks) for key in own if kinds[n] != "N"]

    def filled(inputs):
        made = [dict(own) for own in blocks]
        for (n, key), tensor in zip(places, inputs, strict=True):
            made[n][key] = tensor
        return zip(sections, made, kinds, dtypes, strict=True)

    def ours(*inputs):
        operands = [
            next(iter(own.values())) if kind == "D" else block_tensor(sizes, own)
            for sizes, own, kind, _ in filled(inputs)
        ]
        return es.einsum(text, *operands, **options).to_dense()

    def theirs(*inputs):
        dtype, operands = getattr(torch, np.result_type(*dtypes).name), []
        for sizes, own, _, _ in filled(inputs):
            tensors = {key: torch.as_tensor(block).to(dtype) for key, block in own.items()}
            operands.append(dense_of(sizes, tensors, dtype, torch.zeros))
        return torch.einsum(text, *operands)

    return ours, theirs, [torch.tensor(blocks[n][key], requires_grad=True) for n, key in places]


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")  # PyTorch's forward mode uses it
@pytest.mark.parametrize(
    ("text", "kinds", "options"),
    [
        ("ij,jk->ik", "BB", {}),
        ("ij,jk->ki", "BD", {}),
        ("ij,jk->ik", "ND", {}),
        ("bij,jk,bkl->bli", "BDB", {}),
        ("ij,jk,kl,li->", "BNBD", {"optimize": [(1, 2), (0, 1), (0, 1)]}),
        ("iij,jm,k->im", "BDB", {}),
        ("ij,,jj->i", "BDD", {"optimize": False}),
        ("iij->ji", "B", {}),
        ("ij->", "B", {}),
        ("ij,jk,kl->il", "BBD", {"dtypes": ["complex128", "float64", "complex128"]}),
    ],
)
def test_derivatives_agree_with_pytorch(text, kinds, options):
    ours, theirs, inputs = differentiated(text, kinds, **options)

    def derivatives(function):
        torch.manual_seed(0)
        result = function(*inputs)
        loss = (result * torch.randn(result.shape, dtype=result.dtype)).abs().square().sum()
        first = torch.autograd.grad(loss, inputs, create_graph=True)
        second = torch.autograd.grad(sum(x.abs().square().sum() for x in first), inputs)
        tangents = tuple(map(torch.randn_like, inputs))
        return result, first, second, torch.func.jvp(function, tuple(inputs), tangents)[1]

    torch.testing.assert_close(derivatives(ours), derivatives(theirs))


def test_torch_func_maps_and_differentiates():
    ours, theirs, inputs = differentiated("ij,jl->il", "BD")
    for n in 0, len(inputs) - 1:
        got, wanted = (
            torch.autograd.functional.jacobian(theirs, tuple(inputs))[n],
            torch.func.jacrev(ours, n)(*inputs),
        )
        torch.testing.assert_close(got, wanted)


def test_a_gradient_lists_only_the_products_for_blocks_that_exist():
    """The seed times the right factor has 420^3 block products, which is over the limit."""
    rng, n = np.random.default_rng(9), 420
    scales, rows = np.ones((n, 1, 1)), values(rng, (n, n))
    diagonal = block_tensor([[1] * n] * 2, {(i, i): block for i, block in enumerate(scales)})
    full = block_tensor([[1] * n] * 2, {k: rows[k[0], k[1], None, None] for k in np.ndindex(n, n)})
    gradient = es._native._einsum_within(diagonal, "ik,jk->ij", full, full)
    assert_holds(gradient, np.diag((rows**2).sum(1)))


def test_a_block_that_takes_no_part_has_a_gradient_of_zero():
    blocks = {(n, n): torch.full((2, 2), value) for n, value in enumerate([3.0, torch.inf])}
    row = torch.ones(1, 4, requires_grad=True)
    x = block_tensor([[2, 2]] * 2, {key: block.requires_grad_() for key, block in blocks.items()})
    es.einsum("ij,jk,ik->ik", x, x, row).blocks[0, 0].sum().backward()
    assert [block.grad.unique().tolist() for block in blocks.values()] == [[12], [0]]
    assert row.grad.tolist() == [[36, 36, 0, 0]]


@pytest.mark.parametrize("symmetry", ["U1", "Z2", "U1U1"])
def test_symmray_gets_the_same_product(symmetry):
    charges = {"U1": [-1, 0, 1], "Z2": [0, 1], "U1U1": [(0, 0), (0, 1), (1, -1)]}[symmetry]
    index = symmray.BlockIndex({charge: n + 2 for n, charge in enumerate(charges)})
    kind = getattr(symmray, f"{symmetry}Array")
    a = kind.random([index, index.conj(), index], seed=1)
    b = kind.random([index, index.conj(), index.conj()], seed=2)
    x, y = from_symmray(a), from_symmray(b)
    assert_array_equal(x.to_dense(), a.to_dense())
    wanted = symmray.tensordot(a, b, ((0, 1), (2, 0)))
    got = es.einsum("ijk,jli->kl", x, y).to_symmray(symmetry, wanted.duals)
    assert (type(got), got.charge) == (type(wanted), wanted.charge)
    assert got.blocks.keys() == wanted.blocks.keys()
    assert len(wanted.blocks) > 1
    for sector, block in wanted.blocks.items():
        assert_allclose(got.blocks[sector], block)


def test_charges_keep_sections_of_one_size_apart():
    def vector(*charges):
        index = symmray.BlockIndex(dict.fromkeys(charges, 2))
        return symmray.U1Array([index], 1, {(1,): np.array([1.0, 2.0])})

    low, high = vector(-1, 1), vector(1, 3)
    with pytest.raises(ValueError, match=r"section 0 of label 'i' has charge -1 on .* and 1 on"):
        es.einsum("i,i", from_symmray(low), from_symmray(high))
    indices = vector(-1, 1, 3).indices
    assert float(es.einsum("i,i", from_symmray(low, indices), from_symmray(high, indices))) == 5
    with pytest.raises(ValueError, match="index 0 lacks the charge 1"):
        from_symmray(low, vector(3).indices)


def test_what_symmray_cannot_share_is_refused():
    with pytest.raises(TypeError, match=r"fermionic \(Z2FermionicArray\)"):
        from_symmray(symmray.utils.get_rand("Z2", (4, 4), fermionic=True, seed=0))
    with pytest.raises(TypeError, match="but got ndarray"):
        from_symmray(np.ones(2))
    blocks = {(0, 0): np.ones((1, 1)), (1, 0): np.ones((1, 1))}
    with pytest.raises(ValueError, match="axis 0 has none"):
        block_tensor([[1, 1], [1]], blocks).to_symmray("U1", [False, True])
    with pytest.raises(ValueError, match=r"block \(1, 0\) has the charges \(1, 0\)"):
        block_tensor([[1, 1], [1]], blocks, charges=[[0, 1], [0]]).to_symmray("U1", [False, True])


@pytest.mark.parametrize("dtype", [torch.float8_e4m3fn, torch.float8_e5m2])
def test_pytorchs_float8_blocks_are_pickled(dtype):
    a, b = torch.randn(2, 2, 3, generator=torch.Generator().manual_seed(0)).to(dtype)
    blocks = {(0, 1): a.T.requires_grad_(), (1, 0): b}
    x = es.sparse.block_tensor([[3, 2], [3, 2]], blocks, charges=[[0, 1], None])
    for copied in pickle.loads(pickle.dumps(x)), copy.deepcopy(x), copy.copy(x):
        assert (copied.dtype, copied.charges) == (dtype, x.charges)
        for key, block in blocks.items():
            assert torch.equal(copied.blocks[key].float(), block.float())
            assert copied.blocks[key].requires_grad == block.requires_grad
