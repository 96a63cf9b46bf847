"""Each operator that the back end translates, on PyTorch's own samples: values and gradients.

EINSMITH_TEST_SAMPLES asks for more samples of each operator, and for every dtype. With
--junitxml, pytest's report has the numbers of samples that were compared and refused.
"""

import functools
import itertools
import math
import os
import random
import warnings
from collections import Counter

import pytest
import torch
import torch.nn.functional as F
from functorch.compile import aot_function, make_boxed_compiler
from torch.utils._pytree import tree_flatten, tree_map_only, tree_unflatten

from einsmith._backend import regions, table
from einsmith._backend.expressions import CASTS
from einsmith._backend.graphs import compile_graph
from einsmith.torch_compile import Report

pytestmark = pytest.mark.filterwarnings("ignore")

MOST_SAMPLES = int(os.environ.get("EINSMITH_TEST_SAMPLES", "0"))
TOLERANCES = {torch.float64: 1e-10, torch.float32: 3e-4, torch.float16: 0.02, torch.bfloat16: 0.1}
# PyTorch's name for a set of samples, and the entries that they must reach if that is not the name.
NAMES = """
    abs acos acosh add addcdiv addcmul addmm all amax amin any arange argmax argmin asin asinh atan
    atan2 atanh baddbmm bitwise_and bitwise_not bitwise_or bitwise_xor bmm cat ceil clamp clamp_max
    clamp_min clone constant_pad_nd cos cosh cumsum div dot eq erf erfc exp expand expm1 flip floor
    full full_like gather ge gt index_select isnan le log log1p log2 logical_and logical_not
    logical_or logsumexp lt masked_fill max maximum mean min minimum mm mul mv ne neg new_full
    new_ones new_zeros ones ones_like permute pow reciprocal round rsqrt rsub scalar_tensor sin sinh
    split_with_sizes split sqrt squeeze stack sub sum t tan transpose tril triu unbind unsqueeze var
    view where zeros zeros_like fill repeat roll select_scatter slice_scatter

    sigmoid=sigmoid,sigmoid_backward tanh=tanh,tanh_backward select=select,select_backward
    slice=slice,slice_backward softmax=_softmax,_softmax_backward_data double=_to_copy
    log_softmax=_log_softmax,_log_softmax_backward_data __getitem__=index
    torch.ops.aten._safe_softmax.default=_safe_softmax linalg.vector_norm=linalg_vector_norm
    native_layer_norm=native_layer_norm,native_layer_norm_backward native_dropout_backward
    nn.functional.elu=elu nn.functional.mish=mish nn.functional.softplus=softplus
    nn.functional.group_norm=native_group_norm,native_group_norm_backward
    nn.functional.batch_norm=_native_batch_norm_legit_no_training,_native_batch_norm_legit_functional
    nn.functional.instance_norm=_native_batch_norm_legit_functional,native_batch_norm_backward
    native_batch_norm=_native_batch_norm_legit nn.functional.mse_loss=mse_loss,mse_loss_backward
    nn.functional.nll_loss=nll_loss_forward,nll_loss_backward,nll_loss2d_forward,nll_loss2d_backward
    nn.functional.cross_entropy=nll_loss_forward nn.functional.conv_transpose1d=convolution
    nn.functional.conv_transpose2d=convolution,convolution_backward
    nn.functional.conv_transpose3d=convolution
    nn.functional.relu=relu,threshold_backward,detach nn.functional.gelu=gelu,gelu_backward
    nn.functional.silu=silu,silu_backward nn.functional.hardtanh=hardtanh,hardtanh_backward
    nn.functional.leaky_relu=leaky_relu,leaky_relu_backward nn.functional.hardswish=hardswish
    nn.functional.hardsigmoid=hardsigmoid nn.functional.embedding=embedding,embedding_dense_backward
    nn.functional.conv1d=convolution nn.functional.conv2d=convolution,convolution_backward
    nn.functional.conv3d=convolution nn.functional.max_pool2d=max_pool2d_with_indices
    nn.functional.avg_pool2d=avg_pool2d,avg_pool2d_backward
    nn.functional.adaptive_avg_pool2d=_adaptive_avg_pool2d,_adaptive_avg_pool2d_backward
    matmul=_unsafe_view nn.functional.upsample_nearest=_unsafe_index
    nn.functional.scaled_dot_product_attention=_scaled_dot_product_flash_attention_for_cpu,_scaled_dot_product_flash_attention_for_cpu_backward
"""
REACHED = {
    name: set((entries or name).split(","))
    for name, _, entries in (word.partition("=") for word in NAMES.split())
}
# PyTorch has no samples for these, and `test_backend.py` has a model with them.
WITHOUT_SAMPLES = {"alias", "copy", "lift_fresh_copy"}


def infos_named(name):
    with warnings.catch_warnings(action="ignore"):
        from torch.testing._internal.common_methods_invocations import op_db
    return [info for info in op_db if info.name == name]


def is_differentiable(value):
    return torch.is_tensor(value) and value.requires_grad


def compare(info, sample, dtype):
    """False if PyTorch's tracer refuses the sample, as it does one that reads a tensor's values."""
    flat, structure = tree_flatten((sample.input, sample.args, sample.kwargs))
    places = [n for n, value in enumerate(flat) if torch.is_tensor(value)]
    tensors = [flat[n] for n in places]

    def function(*given):
        values = [dict(zip(places, given, strict=True)).get(n, own) for n, own in enumerate(flat)]
        first, others, keywords = tree_unflatten(values, structure)
        # A view that is returned would be left to PyTorch.
        return tree_map_only(torch.Tensor, torch.clone, info.op(first, *others, **keywords))

    def run(own):
        torch.manual_seed(0)
        results = tree_flatten(own(*tensors))[0]
        outputs, leaves = (list(filter(is_differentiable, all_)) for all_ in (results, tensors))
        seeds = [torch.randn(output.shape, dtype=output.dtype) for output in outputs]
        return results, torch.autograd.grad(
            outputs, leaves, seeds, allow_unused=True
        ) if outputs else ()

    # Tracing takes most of the time, so one trace serves both runs.
    def either(graph, inputs):
        return lambda *given: (compile_graph(graph, inputs) if is_ours else graph)(*given)

    traced, is_ours = aot_function(function, make_boxed_compiler(either)), False
    try:
        wanted = run(traced)
    except Exception:
        return False
    is_ours = True
    got = run(traced)
    for own, theirs in zip(tree_flatten(got)[0], tree_flatten(wanted)[0], strict=True):
        tolerance = max(TOLERANCES.get(one, 0) for one in (dtype, getattr(theirs, "dtype", None)))
        scale = float(theirs.nan_to_num(0, 0, 0).abs().max()) if is_float(theirs) else 0
        torch.testing.assert_close(
            own,
            theirs,
            rtol=tolerance * is_float(theirs),
            atol=tolerance * max(scale, 1) * is_float(theirs),
            equal_nan=True,
            msg=lambda text: f"{text}\n{sample.summary()}",
        )
    return True


def is_float(value):
    return torch.is_tensor(value) and value.is_floating_point() and value.numel() > 0


def trials(info):
    """Each sample, with its dtype, in an order that spreads over them."""
    supported = info.supported_dtypes("cpu")
    dtypes = [dtype for dtype in (torch.float32, torch.int64) if dtype in supported]
    more = [dtype for dtype in CASTS if MOST_SAMPLES and dtype in supported and dtype not in dtypes]
    order = random.Random(0)
    for dtype in [*dtypes, *more]:
        has_gradient = info.supports_autograd and dtype.is_floating_point
        for needs_gradient in sorted({has_gradient, False}, reverse=True):
            samples = list(info.sample_inputs("cpu", dtype, requires_grad=needs_gradient))
            order.shuffle(samples)
            yield [(sample, dtype) for sample in samples]


@pytest.mark.parametrize("name", REACHED)
def test_it_passes_pytorchs_samples(name, monkeypatch, record_property):
    translated, counts, add = set(), Counter(), regions.Sorter.add

    def note(sorter, node):
        kind = add(sorter, node)
        if kind in (regions.Kind.VIEW, regions.Kind.COMPUTED) and table.find(node.target):
            translated.add(str(node.target).split(".")[1])
        return kind

    monkeypatch.setattr(regions.Sorter, "add", note)
    for info in infos_named(name):
        for samples in trials(info):
            for n, (sample, dtype) in enumerate(samples):
                if n >= (MOST_SAMPLES or 2) and (REACHED[name] <= translated or n > 20):
                    break
                counts["compared" if compare(info, sample, dtype) else "refused"] += 1
    record_property("samples", dict(counts))
    assert REACHED[name] <= translated


def compiled(function):
    return aot_function(function, make_boxed_compiler(compile_graph))


def assert_as_eager(function, *tensors, in_pytorch=()):
    """The values, and the first one's gradients."""

    def run(own):
        results = tree_flatten(own(*tensors))[0]
        torch.manual_seed(1)
        seed = torch.randn(results[0].shape, dtype=results[0].dtype)
        return results, torch.autograd.grad(
            results[0], list(filter(is_differentiable, tensors)), seed
        )

    with Report() as report:
        got = run(compiled(function))
    torch.testing.assert_close(got, run(function), equal_nan=True)
    assert {name.split(".")[1] for name in report.in_pytorch} == set(in_pytorch)


def drawn(*shapes):
    torch.manual_seed(0)
    return [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]


@pytest.mark.parametrize("convolve", [F.conv1d, F.conv_transpose1d])
def test_every_phase_of_a_strided_convolution_is_right(convolve):
    geometries = list(itertools.product([1, 2, 3, 4], [2, 3, 4], [0, 1, 2], [1, 2, 3]))
    for kernel, stride, padding, dilation in random.Random(0).sample(
        geometries, min(MOST_SAMPLES or 10, len(geometries))
    ):
        options = {"stride": stride, "padding": padding, "dilation": dilation, "groups": 2}
        assert_as_eager(
            functools.partial(convolve, **options), *drawn((2, 4, 11), (4, 2, kernel), (4,))
        )


def test_max_pooling_chooses_pytorchs_index_among_ties_infinities_and_nans():
    torch.manual_seed(0)
    values = torch.tensor([-math.inf, 0, 1, math.nan])
    x = values[torch.multinomial(torch.tensor([8.0, 1, 1, 1]), 990, True)].view(2, 5, 9, 11)
    assert_as_eager(
        lambda x: F.max_pool2d(x, 3, 2, 1, (1, 2), ceil_mode=True, return_indices=True),
        x.requires_grad_(),
        in_pytorch=["max_pool2d_with_indices_backward"],
    )


def test_batch_norm_updates_its_running_statistics():
    def function(x, weight, mean, variance):
        mean, variance = mean.clone(), variance.clone()
        return F.batch_norm(x, mean, variance, weight, training=True, momentum=0.3), mean, variance

    x, weight, mean, variance = drawn((3, 4, 5), (4,), (4,), (4,))
    assert_as_eager(function, x, weight, mean.detach(), variance.detach())


@pytest.mark.parametrize("reduction", ["none", "mean", "sum"])
@pytest.mark.parametrize("targets", [[-100, 2, 1], [-100] * 3])
def test_an_ignored_target_takes_no_part(reduction, targets):
    x, weight = drawn((3, 4), (4,))
    x.detach()[0], weight.detach()[0] = math.nan, math.inf
    function = functools.partial(F.nll_loss, reduction=reduction)
    assert_as_eager(function, x, torch.tensor(targets), weight.detach())


@pytest.mark.parametrize(("classes", "target"), [(4, 4), (4, -1), (1, 1)])
def test_a_target_out_of_range_raises(classes, target):
    with pytest.raises(IndexError, match=f"the subscript {target} lies outside"):
        compiled(F.cross_entropy)(*drawn((3, classes)), torch.tensor([0, target, 0]))


def test_every_entry_has_samples():
    entries = {name.partition(".")[0] for name in table.TABLE}
    assert entries == WITHOUT_SAMPLES.union(*REACHED.values())
