"""Creation, views, `out`, names and blocked weights."""

import itertools

import numpy as np
import pytest
import torch

import einsmith as es
from beside_torch import TORCH_DTYPES, agree, assert_close, same_strides, values, views
from support import DTYPES, assert_same, whole_numbers

pytestmark = pytest.mark.usefixtures("seeded")

SHAPES = [(), (0,), (5,), (3, 0, 2), (3, 1, 4), (2, 3, 4, 5), (2, 3, 2, 4, 3)]
FORMATS = [
    torch.preserve_format,
    torch.contiguous_format,
    torch.channels_last,
    torch.channels_last_3d,
]


@pytest.mark.parametrize("dtype", DTYPES)
def test_zeros(dtype):
    for shape in [*SHAPES, (2, -1), (700, 1000)]:
        agree(es.ops.zeros, torch.zeros, shape, dtype=getattr(torch, dtype))
    assert_same(es.ops.zeros(2, 3, dtype=dtype), np.zeros((2, 3), dtype))
    assert_same(es.ops.zeros(size=[]), np.zeros((), np.float32))
    nothing = es.ops.efficientzerotensor((10**6, 10**6), dtype=dtype)
    assert (nothing.strides, nothing.dtype, nothing[-1, -1]) == ((0, 0), dtype, 0)
    with pytest.raises(ValueError, match="read-only"):
        es.ops.zero_(nothing)


@pytest.mark.parametrize("dtype", ["bool", "int16", "float32", "complex128"])
@pytest.mark.parametrize("name", ["clone", "zeros_like"])
def test_memory_formats(name, dtype):
    for shape, memory_format in itertools.product(SHAPES, FORMATS):
        for x in views(shape, dtype, special=True):
            both = agree(
                getattr(es.ops, name), getattr(torch, name), x, memory_format=memory_format
            )
            if both:
                same_strides(both)
                assert not x.numel() or both[0].data_ptr() != x.data_ptr()


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_zero_leaves_the_gaps(dtype):
    whole = values((4, 6), dtype, special=True)
    wanted, part = whole.clone(), whole[1:, ::2]
    wanted[1:, ::2].zero_()
    assert es.ops.zero_(part) is part
    assert_close(whole, wanted)
    assert not es.ops.zero_(values(3, dtype).expand(2, 3)).any()


def test_views_share_memory_as_in_pytorch():
    def same_view(both):
        if both:
            same_strides(both)
            assert both[0].data_ptr() == both[1].data_ptr()

    sizes = [(-1,), (6, -1), (2, 12), (2, 3, 2, 2), (1, 24, 1), (4, 6), (5, -1), (-1, -1), (-2, 12)]
    for x in itertools.chain(*(views(shape, "complex64") for shape in [(), (0, 2), (2, 3, 4)])):
        for dim in range(-5, 5):
            same_view(agree(es.ops.unsqueeze, torch.unsqueeze, x, dim))
            for both in zip(*agree(es.ops.unbind, torch.unbind, x, dim) or ((), ()), strict=True):
                same_view(both)
        for size in [*sizes, (), (0, -1), (3, 0)]:
            same_view(agree(es.ops.unsafe_view, torch.Tensor.view, x, size))


def test_views_of_numpy_arrays():
    x = whole_numbers((3, 4))[::-1]
    rows = es.ops.unbind(x)
    rows[2][1] = 7
    assert x[2, 1] == 7
    assert_same(es.ops.unsafe_view(x, (3, 2, 2)), x.reshape(3, 2, 2))
    assert_same(es.ops.unsqueeze([1, 2], 0), np.array([[1, 2]]))
    assert es.ops.positive(x) is x
    assert es.ops.to_cpu([x, rows[0]])[0] is x


@pytest.mark.parametrize("dtype", TORCH_DTYPES)
def test_positive_and_vander(dtype):
    agree(es.ops.positive, torch.positive, values(3, dtype))
    for x in [*views((6,), dtype), values(0, dtype), values((2, 2), dtype), values((), dtype)]:
        for columns, increasing in itertools.product([None, -1, 0, 1, 2, 9], [False, True]):
            agree(es.ops.vander, torch.vander, x, N=columns, increasing=increasing)


def test_vander_at_the_extremes():
    agree(es.ops.vander, torch.vander, torch.tensor([np.nan, np.inf, 0, -0.0, -1e30]), N=4)
    agree(es.ops.vander, torch.vander, torch.tensor([3, -7]), N=100)
    x = np.float32([1.0001, -0.9999])
    np.testing.assert_allclose(es.ops.vander(x, 5000), np.vander(x.astype(float), 5000), rtol=2e-7)


@pytest.mark.parametrize("shape", [(), (2, 2), (2, 3), (3, 2), (4, 5)])
@pytest.mark.parametrize("wrap", [np.array, torch.tensor, lambda x: es.Tensor(x.copy())])
def test_resize_keeps_the_first_elements(wrap, shape):
    x = wrap(np.arange(6.0).reshape(2, 3))
    returned = es.ops.resize_as_(x, np.empty(shape, bool))
    assert returned is x
    assert tuple(x.shape) == shape
    kept = np.asarray(x).ravel()[:6]
    assert_same(kept, np.arange(6.0)[: kept.size])


def test_resize_to_a_memory_format():
    for x in torch.ones(2), es.Tensor(np.ones(2, np.float32)):
        es.ops.resize_as_(x, torch.empty(2, 3, 4, 5), memory_format="channels_last")
        assert torch.from_dlpack(x).stride() == (60, 1, 15, 3)


def test_memory_that_cannot_be_resized_is_left_alone():
    whole = np.arange(6.0)
    for x in whole[:3], torch.from_numpy(whole)[:3]:
        with pytest.raises(ValueError, match=r"has shape \(3,\) and would need \(9,\)"):
            es.ops.sub(np.ones(9), 1, out=x)
        assert tuple(x.shape) == (3,)
    assert_same(whole, np.arange(6.0))


X = np.float32([[1, -2, 0], [4, 0.5, 8]])
WITH_OUT = {
    "zeros": lambda **out: es.ops.zeros((2, 3), dtype="float32", **out),
    "sub": lambda **out: es.ops.sub(X, 2, **out),
    "heaviside": lambda **out: es.ops.heaviside(X, X[0], **out),
    "where": lambda **out: es.ops.where(X > 0, X, 3, **out),
    "addmm": lambda **out: es.ops.addmm(X[:, :1], X, X.T, **out),
    "var": lambda **out: es.ops.var(X, 1, keepdim=True, **out),
    "norm": lambda **out: es.ops.norm(X, 3, 0, **out),
    "frobenius_norm": lambda **out: es.ops.frobenius_norm(X, (0, 1), True, **out),
    "nuclear_norm": lambda **out: es.ops.nuclear_norm(X, **out),
}


@pytest.mark.parametrize("call", WITH_OUT.values(), ids=WITH_OUT)
def test_out(call):
    wanted = call()
    shape = wanted.shape
    for out in [
        np.empty(shape, np.float32),
        np.empty((*shape, 2), np.float32)[..., 1],
        np.empty(shape, ">f4"),
        np.empty(0, np.float32),
        torch.empty(shape),
        torch.empty(0),
        torch.empty(50),
        es.Tensor(np.empty(7, np.float32)),
    ]:
        assert call(out=out) is out
        np.testing.assert_array_equal(np.asarray(out), wanted)
        assert tuple(out.shape) == shape
    refused = torch.full((7,), 5)
    with pytest.raises(TypeError, match="out is int64, but the result is float32"):
        call(out=refused)
    assert refused.tolist() == [5] * 7
    with pytest.raises(ValueError, match="read-only"):
        call(out=np.broadcast_to(np.float32(0), shape))


def test_out_may_overlap_the_inputs():
    x = whole_numbers((40, 40))
    wanted = x - 3 * x.T
    assert_same(es.ops.sub(x, x.T, alpha=3, out=x), wanted)
    wanted = x + x @ x
    assert_same(es.ops.addmm(x, x, x, out=x), wanted)
    x = np.full((3, 3), 1e200)
    np.testing.assert_allclose(es.ops.norm(x, dim=0, out=x[0]), np.sqrt(3) * 1e200)
    y = torch.tensor([3.0, 0.3])
    assert_close(
        es.ops.frexp(y, out=(y, torch.empty(0, dtype=torch.int32))),
        torch.frexp(torch.tensor([3.0, 0.3])),
    )


def test_named_axes():
    array = whole_numbers((2, 3, 4))
    x = es.Tensor(array).refine_names("N", ..., "W").refine_names(..., "C", "W")
    assert x.names == ("N", "C", "W")
    assert np.shares_memory(x.numpy(), array)
    for result, names, wanted in [
        (es.ops.var(x, ("W", "N")), ("C",), array.var((0, 2), ddof=1)),
        (es.ops.var_mean(x, "C", keepdim=True)[1], x.names, array.mean(1, keepdims=True)),
        (es.ops.norm(x, 1, ["C"]), ("N", "W"), abs(array).sum(1)),
        (es.ops.unbind(x, "C")[2], ("N", "W"), array[:, 2]),
        (es.ops.unsqueeze(x, 1), ("N", None, "C", "W"), array[:, None]),
        (es.ops.sub(array[0], x), x.names, array[0] - array),
        (es.ops.clone(x), x.names, array),
        (es.ops.zeros((2, 1), names=["a", None]), ("a", None), np.zeros((2, 1))),
        (es.einsum("ijk->ki", x), (None, None), array.sum(1).T),
        (es.transpose(x), x.names[::-1], array.T),
        (es.compute("y[i] = max[j,k](x[i,j,k])", x=x), (None,), array.max((1, 2))),
    ]:
        assert isinstance(result, es.Tensor)
        assert result.names == names
        np.testing.assert_allclose(result.numpy(), wanted)


def test_bad_names():
    x = es.Tensor(np.ones((2, 2)), names=("a", "b"))
    for call, message in [
        (lambda: es.ops.var(x, "c"), r"no axis is named 'c'; the names are \('a', 'b'\)"),
        (lambda: es.ops.var(x, ("a", 0)), "axis 0 is in dim twice"),
        (lambda: es.ops.var(np.ones(2), "a"), "the tensor has no names"),
        (lambda: es.ops.sub(x, es.Tensor(np.ones(2), ["a"])), "named both 'b' and 'a'"),
        (lambda: x.refine_names("b", "a"), "does not refine"),
        (lambda: x.refine_names("a", "b", "c", ...), "does not refine"),
        (lambda: es.Tensor(np.ones((2, 2)), ("a", "a")), "'a' names two axes"),
        (lambda: es.ops.zeros(2, names=("a", "b")), "for 1 axis"),
    ]:
        with pytest.raises(ValueError, match=message):
            call()


def test_a_tensor_keeps_its_memory_alive():
    kept = [es.ops.unbind(es.Tensor(np.full((2, 1000), n)))[1].numpy() for n in range(50)]
    assert [int(row.sum()) for row in kept] == list(range(0, 50_000, 1000))


@pytest.mark.parametrize("dtype", ["int8", "float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((64, 32, 3, 3), 1),
        ((37, 21, 1, 2), 1),
        ((64, 3, 7, 7), 1),
        ((70, 19, 2, 2), 2),
        ((35, 1, 3, 3), 35),
        ((0, 4, 3, 3), 1),
        ((20, 17, 2, 3, 2), 4),
    ],
)
def test_blocked_weights(shape, groups, dtype):
    reorder = getattr(es.ops, f"mkldnn_reorder_conv{len(shape) - 2}d_weight")
    for weight in views(shape, dtype, special=True):
        packed = reorder(weight, padding=1, stride=[2] * (len(shape) - 2), groups=groups)
        assert (packed.shape, packed.dtype) == (shape, dtype)
        assert_close(packed.to_dense(), weight, rtol=0, atol=0)

    # The documented layout, built with NumPy.
    weight, blocks = weight.numpy(force=True), packed.blocks.numpy()
    inner = blocks.shape[:-4:-1]
    assert max(inner) > 1
    grouped = weight.reshape(groups, shape[0] // groups, *shape[1:])
    padding = [(0, -size % block) for size, block in zip(grouped.shape, inner, strict=False)]
    padded = np.pad(grouped, padding + [(0, 0)] * (len(shape) - 2))
    split = padded.reshape(*itertools.chain(*zip(blocks.shape, inner, strict=False)), *shape[2:])
    assert_same(blocks, split.transpose(0, 2, 4, *range(6, split.ndim), 5, 3, 1))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"groups": 3}, "groups is 3, but must divide the 8"),
        ({"groups": 0}, "groups is 0"),
        ({"stride": 0}, "stride is"),
        ({"padding": (1, 1, 1)}, "must be 1 or 2 numbers"),
        ({"input": np.ones((8, 2, 3))}, "must have 4 axes"),
    ],
)
def test_bad_convolutions(keywords, message):
    with pytest.raises(ValueError, match=message):
        es.ops.mkldnn_reorder_conv2d_weight(**{"input": np.ones((8, 2, 3, 3)), **keywords})
