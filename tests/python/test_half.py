"""float16 and bfloat16, beside NumPy, ml_dtypes and PyTorch."""

import itertools
import sys

import ml_dtypes
import numpy as np
import pytest
import torch

import einsmith as es
from beside_torch import agree, assert_close, values, views
from support import DTYPES, HERE, TARGETS, assert_same, run_process, run_python, whole_numbers

pytestmark = pytest.mark.usefixtures("seeded")

HALVES = {"f16": np.dtype("float16"), "bf16": np.dtype(ml_dtypes.bfloat16)}
each_half = pytest.mark.parametrize("half", HALVES.values(), ids=HALVES)


def convert(x, dtype):
    return es.einsum("i->i", x, dtype=dtype, casting="unsafe")


def assert_same_bits(got, wanted):
    """NaNs may differ."""
    assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(wanted)
        assert_same(np.isnan(got), is_nan)
    bits = f"u{got.itemsize}"
    assert_same(got[~is_nan].view(bits), wanted[~is_nan].view(bits))


@each_half
def test_all_values_convert_exactly(half):
    every = np.arange(2**16, dtype=np.uint16).view(half)
    for wide in np.float32, np.float64:
        with np.errstate(invalid="ignore"):
            wanted = every.astype(wide)
        assert_same_bits(convert(every, wide), wanted)
        assert_same_bits(convert(wanted, half), every)


@each_half
@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_rounding_is_once_and_to_nearest_even(half, wide):
    bits = np.arange(np.array(np.inf, half).view(np.uint16) + 1, dtype=np.uint16)
    steps = bits.view(half).astype(np.float64)
    steps[-1] = 2 * steps[-2] - steps[-3]  # where infinity begins
    ties = ((steps[:-1] + steps[1:]) / 2).astype(wide)
    low, high = bits[:-1], bits[1:]
    for x, wanted in [
        (ties, np.where(low % 2 == 0, low, high)),
        (np.nextafter(ties, wide(0)), low),
        (np.nextafter(ties, wide(np.inf)), high),
    ]:
        assert_same(convert(x, half).view(np.uint16), wanted)
        assert_same(convert(-x, half).view(np.uint16), wanted | 0x8000)
    nans = np.array([1, 2**22, -1], np.int32).view(np.uint32) | 0x7F800000
    assert np.isnan(convert(nans.view(np.float32), half).astype(np.float32)).all()


@each_half
def test_other_types_convert(half):
    for dtype in DTYPES:
        x = whole_numbers(37, dtype)
        assert_same(convert(x, half), x.real.astype(half))
        assert_same(convert(abs(x.real).astype(half), dtype), abs(x.real).astype(dtype))
    for name, number in itertools.product(
        HALVES, [0.1, -1e-7, 70000, 2**-134 * 1.01, 1 + 2**-11 + 2**-40]
    ):
        wanted = convert(np.array([float(number)]), HALVES[name])[0]
        assert_same(es.compute(f"y = {name}({number!r})"), wanted)
        assert_same(es.compute(f"y = {name}(a)", a=number), wanted)


def test_promotion():
    for dtype in DTYPES:
        x, y = np.ones(2, "float16"), np.ones(2, dtype)
        assert (
            es.einsum("i,i", x, y).dtype
            == es.compute("z[i] = x[i] + y[i]", x=x, y=y).dtype
            == (x * y).dtype
        )
    x, y = (np.ones(2, half) for half in HALVES.values())
    assert es.einsum("i,i", x, y).dtype == np.float32
    for value in "exp(x[i] * 2.5) + i", "where(x[i] > 0, x[i], 0)", "x[i] / sum[j](x[j]) ** 2":
        assert [es.compute(f"z[i] = {value}", x=one).dtype for one in (x, y)] == [x.dtype, y.dtype]
    assert es.compute("z[i] = x[i] * 1j", x=y).dtype == np.complex64
    with pytest.raises(TypeError, match="cannot cast operand 1 from bfloat16 to float16"):
        es.einsum("i,i", x, y, dtype="float16")


@each_half
def test_sums_are_in_single_precision(half):
    ones = np.ones((3072, 4), half)
    assert_same(es.einsum("ij->j", ones), np.full(4, 3072, half))
    assert_same(es.einsum("ij,ik->jk", ones, ones, slices="i"), np.full((4, 4), 3072, half))
    assert_same(es.compute("y = mean[i](x[i])", x=np.full(100_000, 3, half)), half.type(3))
    big = np.full(4, 2.0**10, half)
    program = "t[i] = x[i] * x[i] + 1e-8; y[i] = x[i] / sqrt(mean[j](t[j]))"
    assert_same(es.compute(program, x=big), np.ones(4, half))
    assert es.compute("y[i] = f16(x[i] * x[i]) / x[i]", x=big)[0] == np.inf
    assert es.compute("y = x == 0.1", x=half.type(0.1))


@each_half
@pytest.mark.parametrize(
    ("subscripts", "shapes"),
    [
        ("ij,jk->ik", [(67, 130), (130, 45)]),
        ("ji,kj->ki", [(130, 67), (45, 130)]),
        ("ij,j->i", [(70, 301), (301,)]),
        ("bij,bjk,kl->lib", [(5, 3, 4), (5, 4, 6), (6, 7)]),
        ("ijk->kij", [(33, 5, 70)]),
        ("ii->i", [(9, 9)]),
        ("i,j->ij", [(3,), (0,)]),
        ("i,i->", [(7,), (7,)]),
    ],
)
def test_contractions_round_only_their_results(half, subscripts, shapes):
    exact = [whole_numbers(shape, seed=n) * 7 / 8 for n, shape in enumerate(shapes)]
    wanted = np.asarray(np.einsum(subscripts, *exact)).astype(np.float32).astype(half)
    operands = [x.astype(half) for x in exact]
    for order in "K", "C":
        assert_same(np.asarray(es.einsum(subscripts, *operands, order=order)), wanted)
    tensors = [torch.tensor(x).to(getattr(torch, half.name)) for x in exact]
    got = es.einsum(subscripts, torch._neg_view(-tensors[0]), *tensors[1:])
    assert got.dtype == tensors[0].dtype
    assert_same(got.float().numpy(), wanted.astype(np.float32))


@each_half
def test_programs_round_only_their_results(half):
    x, w = (whole_numbers(shape, seed=n) / 4 for n, shape in enumerate([(37, 50), (50, 21)]))
    for program in [
        "y[i,k] = relu(sum[j](x[i,j] * w[j,k]) + 3)",
        "e[i,j] = exp(x[i,j] - max[k](x[i,k])); y[i,l] = sum[j](e[i,j] * w[j,l]) / sum[k](e[i,k])",
        "y[i,i] = min[j,k](x[i,j] + w[j,k])",
    ]:
        wanted = es.compute(program, x=x, w=w)  # test_programs.py compares float64 with NumPy
        got = es.compute(program, x=x.astype(half), w=w.astype(half))
        assert got.dtype == half
        np.testing.assert_allclose(
            got.astype(float), wanted, rtol=0.51 * float(ml_dtypes.finfo(half).eps), atol=1e-6
        )
    y = x.astype(half)
    es.compute("y[i,j] += 2 * y[i,j]", y=y)
    assert_same(y, (3 * x).astype(half))


@each_half
def test_a_results_earlier_values_are_not_rounded(half):
    x = np.array([300, 2], half)  # its square overflows float16, and bfloat16 cannot add 1 to it
    assert_same(es.compute("y[i] = x[i] ** 2 + 1; y[i] += -x[i] ** 2", x=x), np.ones(2, half))
    got = es.compute("y[i,j] = x[i] * x[j] / 4 + 1; y[i,i] += -x[i] ** 2 / 4", x=x)
    assert_same(got, np.array([[1, 151], [151, 1]], half))


@each_half
def test_labelled_operations(half):
    a, b = whole_numbers((5, 300), half), whole_numbers((300, 4), half, seed=1)
    c = np.ones((5, 4), half)
    es.contract((a, "ik"), (b, "kj"), (c, "ij"), 2**-20, 0.5)
    assert_same(c, (2**-20 * (a.astype(float) @ b.astype(float)) + 0.5).astype(half))
    own, other = ("min_f16", "min_bf16") if half == np.float16 else ("min_bf16", "min_f16")
    out = np.empty(5, half)
    es.reduce((a, "ik"), (out, "i"), compute=own)
    assert_same(out, a.astype(float).sum(1).astype(half))
    for call in [
        lambda: es.reduce((a, "ik"), (out, "i"), compute=other),
        lambda: es.contract((a, "ik"), (b, "kj"), (c, "ij"), compute=own),
        lambda: es.permute((a, "ik"), (np.empty((300, 5)), "ki")),
        lambda: es.elementwise_binary((c, "ij"), (c.astype("f"), "ij"), (c.astype("f"), "ij")),
    ]:
        with pytest.raises(TypeError, match="not supported"):
            call()


def test_the_mixed_forms_of_labelled_operations():
    single, half = np.float32([1e5, 1 / 3]), np.ones(2, "float16")
    es.elementwise_binary((single, "i"), (half, "i"), (half, "i"), 1e-2, 1)
    assert_same(half, (single / 100 + 1).astype("float16"))
    assert_same(es.permute((half, "i"), (single, "i"), 1024), half.astype("f") * 1024)
    assert_same(es.permute((single, "i"), (np.empty(2, "e"), "i"), 1 / 1024), half)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=HALVES)
def test_operators(dtype):
    ours = es.ops

    def near(got, wanted):
        assert_close(got, wanted, rtol=2 * torch.finfo(dtype).eps, atol=1e-2)

    for single in views((6, 35), special=True):
        x, y = single.to(dtype), values(35).to(dtype)
        agree(ours.sub, torch.sub, x, y)
        agree(ours.rsub, torch.rsub, x, 0.5)
        agree(ours.heaviside, torch.heaviside, x, y)
        agree(ours.frexp, torch.frexp, x)
        agree(ours.where, torch.where, x > 0, x, 0.1)
        agree(ours.where, torch.where, x)
        agree(ours.clone, torch.clone, x)
        agree(ours.zeros_like, torch.zeros_like, x)
    for other in torch.int64, torch.float16, torch.bfloat16, torch.float32, torch.complex128:
        agree(ours.sub, torch.sub, y, y.to(other))
    agree(ours.where, torch.where, y > 0, y, 1e5)
    x = (values((6, 35)) * 100).to(dtype)
    agree(ours.unique, torch.unique, x, return_counts=True)
    near(ours.var_mean(x, 1), torch.var_mean(x, 1))
    near(ours.vander(y, 4), torch.vander(y.float(), 4).to(dtype))
    near(
        ours.addmm(y[:6], x / 64, x.T, alpha=0.1),
        torch.addmm(y[:6].float(), x.float() / 64, x.T.float(), alpha=0.1).to(dtype),
    )
    for p in 1, 2, 2.5:
        near(ours.norm(x, p, 1), torch.linalg.vector_norm(x.float(), p, 1).to(dtype))
    near(ours.nuclear_norm(x), torch.linalg.matrix_norm(x.float(), "nuc").to(dtype))
    g = y[:6, None]
    w, norms = ours.weight_norm_interface(x, g)
    wanted = torch.ops.aten._weight_norm_interface(x.float(), g.float())
    near((w, norms), (wanted[0].to(dtype), wanted[1]))
    wanted = torch.ops.aten._weight_norm_interface_backward(
        w.float(), x.float(), g.float(), norms, 0
    )
    near(ours.weight_norm_interface_backward(w, x, g, norms, 0), [one.to(dtype) for one in wanted])
    assert_close(
        ours.mkldnn_reorder_conv2d_weight(x.view(6, 5, 7, 1)).to_dense(), x.view(6, 5, 7, 1)
    )
    assert_close(torch.from_dlpack(ours.clone(es.Tensor(x, ("a", "b")))), x)


@each_half
def test_slices_are_not_rounded(half):
    x, y = np.array([384, 384, -384, -382], half), np.full(4, 202, half)
    plan = es.plan("i,i", x, y, slices="i")
    slices = [plan.run_slice(n, x, y) for n in range(plan.num_slices)]
    assert_same(np.array(slices), x.astype("float32") * 202)
    assert_same(plan(x, y), half.type(404))


@each_half
def test_what_takes_no_halves_says_so(half):
    x = np.ones(3, half)
    for call in [
        lambda: es.random.poisson(x),
        lambda: es.random.standard_gamma_grad(x, x),
        lambda: es.sparse.sparse_coo_tensor([[0, 1, 2]], x),
        lambda: es.einsum("i,i->i", es.sparse.sparse_coo_tensor([[2]], [True]), x),
        lambda: es.einsum("i,i", x, x, strip_exponent=True),
    ]:
        with pytest.raises(TypeError, match=half.name):
            call()


def test_pytorchs_bfloat16_needs_no_other_package():
    printed = run_python("""
        import sys
        sys.modules["ml_dtypes"] = None
        import torch
        x = torch.ones(3, dtype=torch.bfloat16)
        total = es.einsum("i->", es.Tensor(x))
        print(es.einsum("i,i", x, x), es.plan("i,i", x, x).dtype, total.dtype)
        try:
            es.compute("y = bf16(1)")
        except TypeError as error:
            print(error)
    """)
    assert printed.splitlines() == [
        "tensor(3., dtype=torch.bfloat16) torch.bfloat16 torch.bfloat16",
        "a NumPy array of bfloat16 needs the package ml_dtypes",
    ]


@pytest.mark.parametrize("target", [name for name in TARGETS[1:] if name != "portable8"])
def test_other_targets(target):
    chosen = "convert or round or single_precision"
    command = "-m", "pytest", "-qx", "-p", "no:cacheprovider", "-k", chosen, HERE / "test_half.py"
    done = run_process(sys.executable, *command, env={"EINSMITH_TARGET": target})
    assert done.returncode == 0, done.stdout[-5000:]
