"""float8_e4m3fn and float8_e5m2, beside ml_dtypes and PyTorch."""

import pickle
import sys

import dask.array as da
import ml_dtypes
import numpy as np
import pytest
import torch

import einsmith as es
from support import DTYPES, HERE, TARGETS, assert_same, run_process, run_python, whole_numbers

E4M3, E5M2 = np.dtype(ml_dtypes.float8_e4m3fn), np.dtype(ml_dtypes.float8_e5m2)
HALVES = [np.dtype("float16"), np.dtype(ml_dtypes.bfloat16)]
LINEAR = "y[b,o] = sum[i](x[b,i] * w[o,i]) * s[o]"

pytestmark = pytest.mark.filterwarnings("ignore:.*encountered in cast")
each_float8 = pytest.mark.parametrize("float8", [E4M3, E5M2], ids=str)
each_device = pytest.mark.parametrize("device", es.devices())


def cast_of(float8):
    return float8.name.replace("float", "f")


def normal(*shape, dtype=np.float32):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def compute_on(device, program, **arrays):
    tensors = {name: es.Tensor(x).to(device) for name, x in arrays.items()}
    return es.compute(program, **tensors).to("cpu").numpy()


def convert(x, dtype, device="cpu"):
    got = es.einsum("i->i", es.Tensor(x).to(device), dtype=dtype, casting="unsafe")
    return got.to("cpu").numpy()


def assert_same_bits(got, wanted):
    assert got.dtype == wanted.dtype
    assert_same(got.view(f"u{got.itemsize}"), wanted.view(f"u{got.itemsize}"))


def to_torch(x):
    return torch.from_numpy(x.view(np.uint8)).view(getattr(torch, x.dtype.name))


def around_ties(float8, wide):
    """Each number, each tie, the neighbours of both, and what is out of range."""
    steps = np.arange(128, dtype=np.uint8).view(float8).astype(wide)
    steps = steps[np.isfinite(steps)]
    steps = np.append(steps, 2 * steps[-1] - steps[-2])
    info = np.finfo(wide)
    x = np.concatenate([steps, (steps[:-1] + steps[1:]) / 2, [1e6, 1e30, info.tiny]], dtype=wide)
    x = [np.nextafter(x, wide(0)), x, np.nextafter(x, wide(np.inf)), [info.max, np.inf, np.nan]]
    x = np.concatenate(x, dtype=wide)
    return np.concatenate([x, -x])


@each_float8
@each_device
def test_all_values_convert_exactly(float8, device):
    every = np.arange(256, dtype=np.uint8).view(float8)
    is_nan = np.isnan(every.astype("f"))
    for wide in np.float32, np.float64, *HALVES:
        got, wanted = convert(every, wide, device), every.astype("f").astype(wide)
        assert_same_bits(got[~is_nan], wanted[~is_nan])
        assert np.isnan(got[is_nan].astype("f")).all()
    if device == "cpu":  # a GPU need not keep a NaN's sign
        assert_same(np.signbit(convert(every, "f")), np.arange(256) >= 128)
        assert_same(convert(every[::-3], "f"), every[::-3].astype("f"))


@each_float8
@each_device
def test_rounding_is_ml_dtypes(float8, device):
    patterns = np.random.default_rng(0).integers(0, 2**32, 20_000, np.uint32).view(np.float32)
    every_half = np.arange(2**16, dtype=np.uint16)
    for x in [
        around_ties(float8, np.float32),
        around_ties(float8, np.float64),
        patterns,
        *(every_half.view(half) for half in HALVES),
        np.arange(256, dtype=np.uint8).view(E5M2 if float8 == E4M3 else E4M3),
        np.arange(-70_000, 70_000, 7),
    ]:
        x = x if device == "cpu" else x[~np.isnan(x.astype("f"))]
        assert_same_bits(convert(x, float8, device), x.astype(np.float64).astype(float8))
    assert np.isnan(convert(np.float32([np.nan]), float8, device).astype("f"))


@each_float8
def test_numbers_and_scatters_round_as_kernels_do(float8):
    x = around_ties(float8, np.float64)
    plan = es.plan(f"y = {cast_of(float8)}(a)", {"a": 0.0})
    assert_same_bits(np.array([plan(a=float(one)) for one in x]), x.astype(float8))
    every = np.arange(256, dtype=np.uint8).view(float8)
    y = np.zeros(256, float8)
    es.compute("y[ids[n]] += x[n]", y=y, ids=np.arange(256)[::-1], x=every)
    assert_same(y.astype("f"), every[::-1].astype("f"))


@each_float8
def test_other_types_convert(float8):
    for dtype in DTYPES:
        x = whole_numbers(37, dtype)
        assert_same_bits(convert(x, float8), x.real.astype("f").astype(float8))
        narrow = abs(x.real).astype("f").astype(float8)
        assert_same(convert(narrow, dtype), narrow.astype("f").astype(dtype))


@each_float8
def test_promotion_is_ml_dtypes(float8):
    x = np.ones(2, float8)
    for dtype in *DTYPES, *HALVES, E4M3, E5M2:
        y = np.ones(2, dtype)
        assert es.einsum("i,i", x, y).dtype == (x * y).dtype
        assert es.compute("z[i] = y[i] + x[i]", x=x, y=y).dtype == (x * y).dtype
    assert es.compute("z[i] = exp(x[i] * 2.5) + i", x=x).dtype == float8
    with pytest.raises(TypeError, match=f"cannot cast operand 0 from float32 to {float8}"):
        es.einsum("i->", np.ones(2, "f"), dtype=float8.name)


@each_float8
@each_device
@pytest.mark.parametrize("batch", [1, 50])
def test_a_product_with_weights_rounds_only_its_result(float8, device, batch):
    x, w, s = normal(batch, 301), normal(70, 301, dtype=float8), normal(70)
    wanted = x.astype(float) @ w.astype(float).T * s
    for weights in w, np.asfortranarray(w):
        got = compute_on(device, LINEAR, x=x, w=weights, s=s)
        assert got.dtype == np.float32
        np.testing.assert_allclose(got, wanted, atol=1e-4)
    a, b = whole_numbers((batch, 40), float8), whole_numbers((40, 33), float8, seed=1)
    got = es.einsum("ij,jk->ik", es.Tensor(a).to(device), es.Tensor(b).to(device))
    assert_same(got.to("cpu").numpy(), (a.astype(float) @ b.astype(float)).astype(float8))


@each_float8
def test_plans_constants_and_destinations(float8):
    x, w, s = normal(3, 64), normal(48, 64, dtype=float8), normal(48)
    wanted = x.astype(float) @ w.astype(float).T * s
    plan = es.plan(LINEAR, {"x": x, "w": w, "s": s})
    np.testing.assert_allclose(pickle.loads(pickle.dumps(plan))(x=x, w=w, s=s), wanted, atol=1e-4)
    plan = es.plan(LINEAR, {"x": x, "w": w, "s": s}, constants=["w"])
    np.testing.assert_allclose(pickle.loads(pickle.dumps(plan))(x=x, s=s), wanted, atol=1e-4)
    out = np.zeros((64, 6), float8)
    es.einsum("bi->ib", x, out=out[:, ::2], casting="same_kind")
    assert_same_bits(out[:, ::2], x.T.astype(float8))
    assert not out[:, 1::2].view(np.uint8).any()
    ones = np.ones((384, 4), float8)  # whose sum would stop at 16, or at 8
    assert_same(es.einsum("ij,ik->jk", ones, ones, slices="i"), np.full((4, 4), 384, float8))
    blocks = da.from_array(np.ones(384, float8), 37)
    assert es.einsum("i->", blocks).compute() == 384


@each_float8
@pytest.mark.parametrize(
    "value",
    [
        "max[k](x[i,k]) - min[k](x[k,j])",
        "max[k<j](x[i,k])",
        "min[k<j](x[i,k] + x[k,j])",
        "max[k](x[i,k], 2) + argmin[k](x[k,j])",
        "min[k<=j](x[i,k], 1)",
        "argmax[k>j](x[i,k], 0)",
        "max[k<3](pad(x[i,j+k-1], -inf))",
        "max[k](where(k < j, x[i,k], -inf)) + x[i,j]",
        "softmax[j](where(j <= i, x[i,j], -inf))",
        "sum[k<=j](x[i,k]) + var[k](x[k,j]) + logsumexp[k](x[i,k])",
        "x[argmax[k](x[i,k]), j]",
        "where((x[i,j] < 1000) * (x[i,j] > -inf), x[i,j], 7)",
        "where(isnan(x[i,j]) + isinf(x[i,j]), 1, sign(x[i,j]) * floor(abs(x[i,j])))",
    ],
)
def test_programs_give_what_they_do_on_float32(float8, value):
    """Many of these pad with an infinity, which float8_e4m3fn lacks."""
    x = normal(19, 19, dtype=float8)
    x[3] = -448
    program = f"y[i,j] = f64({value})"
    wanted = es.compute(program, x=x.astype("f"))  # the tests of programs check float32
    np.testing.assert_allclose(es.compute(program, x=x), wanted, rtol=1e-5, atol=1e-5)


@each_float8
def test_a_comparison_rounds_both_sides(float8):
    x = np.array([0.1, 320, np.nan], float8)
    assert es.compute("y[i] = x[i] == 0.1", x=x).tolist() == [True, False, False]
    assert es.compute("y[i] = x[i] * 4 > a", x=x, a=600.0).tolist() == [False, True, False]


@each_float8
def test_pytorchs_tensors(float8):
    w = to_torch(normal(5, 33, dtype=float8))
    for dtype in torch.float16, torch.bfloat16, torch.float32, torch.float64:
        x = torch.from_numpy(normal(3, 33)).to(dtype).requires_grad_()
        got = es.einsum("bi,oi->bo", x, w)
        torch.testing.assert_close(got, (x.double() @ w.double().T).to(dtype))
        got.sum().backward()
        torch.testing.assert_close(x.grad, w.double().sum(0).expand(3, 33).to(dtype))
    with torch.autocast("cpu", torch.bfloat16):
        assert es.einsum("bi,oi->bo", x.float(), w).dtype == torch.bfloat16
    for got in [
        es.einsum("oi->oi", w),
        es.compute(f"y[o,i] = {cast_of(float8)}(x[o,i])", x=w.float()),
        es.einsum("oi,->oi", w, torch.tensor(1)),
        torch.from_dlpack(pickle.loads(pickle.dumps(es.Tensor(w)))),
        es.ops.clone(w),
        es.ops.sub(w, 0),
    ]:
        assert got.dtype == w.dtype
        assert torch.equal(got.float(), w.float())
    assert es.einsum("oi,oi", w.to(torch.float8_e4m3fn), w.to(torch.float8_e5m2)).itemsize == 4


@each_float8
def test_labelled_operations_and_operators(float8):
    a, b = whole_numbers((5, 30), float8), whole_numbers((30, 4), float8, seed=1)
    c = np.ones((5, 4), float8)
    es.contract((a, "ik"), (b, "kj"), (c, "ij"), 0.25, 0.5)
    assert_same(c, (0.25 * (a.astype(float) @ b.astype(float)) + 0.5).astype(float8))
    x = normal(6, 35, dtype=float8)
    wide = x.astype(float)
    assert_same(es.ops.unique(x), np.unique(wide).astype(float8))
    assert_same(es.ops.var_mean(x, 1)[0], wide.var(1, ddof=1).astype(float8))
    assert_same(es.ops.norm(x, 3, 1), np.linalg.norm(wide, 3, 1).astype(float8))
    assert_same(es.ops.where(x)[1], np.where(wide)[1])
    for got, wanted in zip(es.ops.frexp(x), np.frexp(wide), strict=True):
        assert_same(got.astype(float), wanted.astype(float))


@each_float8
def test_what_takes_no_float8_says_so(float8):
    x = np.ones(3, float8)
    for call in [
        lambda: es.random.poisson(x),
        lambda: es.sparse.sparse_coo_tensor([[0, 1, 2]], x),
        lambda: es.einsum("i,i", x, x, strip_exponent=True),
        lambda: es.permute((x, "i"), (np.empty(3, "f"), "i")),
        lambda: es.blas.scal(2.0, x),
    ]:
        with pytest.raises(TypeError, match=float8.name):
            call()


def test_pytorchs_float8_needs_no_other_package():
    printed = run_python("""
        import sys
        sys.modules["ml_dtypes"] = None
        import torch
        print(es.einsum("i->", torch.ones(3), dtype="float8_e5m2", casting="unsafe"))
        try:
            es.compute("y = f8_e4m3fn(1)")
        except TypeError as error:
            print(error)
    """)
    assert printed.splitlines() == [
        "tensor(3., dtype=torch.float8_e5m2)",
        "a NumPy array of float8_e4m3fn needs the package ml_dtypes",
    ]


@pytest.mark.parametrize("target", [name for name in TARGETS[1:] if name != "portable8"])
def test_other_targets(target):
    chosen = "cpu and (convert or round)"
    command = "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", chosen, HERE / "test_float8.py"
    done = run_process(sys.executable, *command, env={"EINSMITH_TARGET": target})
    assert done.returncode == 0, done.stdout[-5000:]
