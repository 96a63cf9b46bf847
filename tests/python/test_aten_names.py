"""Every ATen operator that einsmith promises has a counterpart, on every target."""

import functools
import re
import sys

import pytest

import einsmith as es
from support import HERE, ROOT, TARGETS, run_process

ATEN = """
    zeros zeros_like _efficientzerotensor zero_ clone resize_as_ unsqueeze _unsafe_view unbind
    vander _to_cpu sub subtract rsub positive heaviside frexp where _s_where addmm var var_mean norm
    frobenius_norm nuclear_norm norm_except_dim _weight_norm _weight_norm_cuda_interface
    _weight_norm_cuda_interface_backward _weight_norm_differentiable_backward _unique2 unique_dim
    unique_consecutive unique_dim_consecutive _standard_gamma _sample_dirichlet poisson binomial
    _standard_gamma_grad _dirichlet_grad sparse_coo_tensor sparse_csr_tensor
    _sparse_coo_tensor_unsafe _sparse_csr_tensor_unsafe _validate_sparse_coo_tensor_args
    _validate_sparse_csr_tensor_args _sparse_coo_tensor_with_dims
    _sparse_coo_tensor_with_dims_and_tensors _coalesce resize_as_sparse_ copy_sparse_to_sparse_
    to_dense_backward native_norm _sparse_sum _sparse_sum_backward _sparse_softmax
    _sparse_log_softmax _sparse_softmax_backward_data _sparse_log_softmax_backward_data
    _sparse_addmm sparse_sampled_addmm hspmm mkldnn_reorder_conv2d_weight
    mkldnn_reorder_conv3d_weight
"""
SUITES = [*sorted(HERE.glob("test_ops_*.py")), HERE / "test_sampling.py", HERE / "test_sparse.py"]


@pytest.mark.parametrize("name", ATEN.split())
def test_the_table_leads_to_both_languages(name):
    table = (ROOT / "docs/aten-names.md").read_text()
    row = re.search(rf"^\| `{name}` \| `(\w+)\.(\w+)` \|(?: `(\w+)[^|]*)? \|$", table, re.MULTILINE)
    assert row, f"{name} is not in the table"
    module, ours, in_cpp = row.groups()
    assert callable(functools.reduce(getattr, (module, ours), es))
    header = (ROOT / f"include/einsmith/{module}.h").read_text()
    assert re.search(
        rf"^(EINSMITH_EXPORT|inline) [^(;]*\b{in_cpp or ours}(\(| =)", header, re.MULTILINE
    )


# One portable width serves here, since the C++ tests run the others.
@pytest.mark.parametrize("target", [name for name in TARGETS[1:] if name in ("avx2", "portable8")])
def test_other_targets(target):
    env = {"EINSMITH_TARGET": target, "EINSMITH_NUM_THREADS": "3"}
    slow = "large_mean or long_sums or never_makes or long_inputs or large_and_skewed"
    chosen = [] if target == "avx2" else ["-k", f"not ({slow})"]
    done = run_process(
        sys.executable, "-m", "pytest", "-qx", "-p", "no:cacheprovider", *chosen, *SUITES, env=env
    )
    assert done.returncode == 0, done.stdout[-5000:]
