"""Every private name of PyTorch's that einsmith uses, each with what serves when it is gone.

A fallback may be slower, and gives the same values. Where none can, it raises an error.
"""

import contextlib
import functools
import sys
import types
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch


def _find(path: str, root: Any = torch) -> Any:
    """None if it is not there."""
    return functools.reduce(lambda owner, name: getattr(owner, name, None), path.split("."), root)


def _functorch(name: str) -> Any:
    return _find(f"_C._functorch.{name}")


# Tensors without memory


def _start_of_memory(tensor: torch.Tensor) -> int | None:
    """For a dense tensor, None if it has no storage, and 0 if its storage has no memory."""
    is_dense = tensor.layout == torch.strided and not tensor.is_nested and not tensor.is_meta
    if not is_dense or type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return -1
    try:
        return int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())
    except RuntimeError:
        return None


def _is_functorch_wrapped(tensor: torch.Tensor) -> bool:
    if unwrap := _find("func.debug_unwrap"):
        return unwrap(tensor, recurse=False) is not tensor
    return _start_of_memory(tensor) is None


is_functorch_wrapped: Callable[[torch.Tensor], bool] = (
    _functorch("is_functorch_wrapped_tensor") or _is_functorch_wrapped
)
# Some of PyTorch's gradients, such as that of `sgn`, are zeros without memory.
is_zero_tensor: Callable[[torch.Tensor], bool] = _find("_C.TensorBase._is_zerotensor") or (
    lambda tensor: _start_of_memory(tensor) == 0 and tensor.numel() > 0
)


# Memory

# It is public, but came with PyTorch 2.10. Without it, a tensor's attributes are read.
dlpack_functions: object = _find("Tensor.__dlpack_c_exchange_api__")


def _empty_on_cpu(
    shape: tuple[int, ...], strides: tuple[int, ...], dtype: torch.dtype
) -> torch.Tensor | None:
    """None if a transform or a mode gives a stand-in."""
    tensor = torch.empty_strided(shape, strides, dtype=dtype, device="cpu")
    return tensor if type(tensor) is torch.Tensor and not is_functorch_wrapped(tensor) else None


# Inductor's allocator goes round the dispatcher, and takes a third of the time.
empty_on_cpu = _find("_C._dynamo.guards._empty_strided_cpu") or _empty_on_cpu


# Tracers

# This and the next two only save work, so their fallbacks always answer that work is needed.
count_dispatch_modes: Callable[[], int] = _find("_C._len_torch_dispatch_stack") or (lambda: 1)
are_transforms_active: Callable[[], bool] = _find("_C._are_functorch_transforms_active") or (
    lambda: True
)
dual_level: Callable[[], int] = (
    functools.partial(getattr, torch.autograd.forward_ad, "_current_level")
    if _find("autograd.forward_ad._current_level") is not None
    else lambda: 0
)


# Within it, tensors are made and read as if no transform of `torch.func` were active. Without it,
# a sparse product under such a transform is refused, as one on tensors without memory.
outside_transforms: Callable[[], contextlib.AbstractContextManager[Any]] = (
    _find("_C._DisableFuncTorch") or contextlib.nullcontext
)


def size_at_hand(size: Any) -> int | None:
    """Of a symbolic size, without tying a trace to it. None if it is not known."""
    hint: int | None = _find("node.hint", size)
    return hint


# Autocast and the profiler. Every call asks the first two.

is_autocasting: Callable[[], bool] = _find("_C._is_any_autocast_enabled") or (
    lambda: torch.is_autocast_enabled("cpu") or torch.is_autocast_enabled("cuda")
)
is_profiling: Callable[[], Any] = (
    functools.partial(vars(sys.modules["torch.autograd.profiler"]).get, "_is_profiler_enabled")
    if _find("autograd.profiler._is_profiler_enabled") is not None
    else lambda: True
)
# From a name and tensors, whose shapes the public function cannot record.
profiled_range: Callable[[str, list[torch.Tensor]], Any] = _find(
    "_C._profiler._RecordFunctionFast"
) or (lambda name, _: torch.profiler.record_function(name))


# Forward mode

is_forward_mode_enabled: Callable[[], bool] = _find("_C._is_fwd_grad_enabled") or (
    lambda: not torch.is_inference_mode_enabled()
)


@contextlib.contextmanager
def _set_forward_mode(is_enabled: bool) -> Iterator[None]:
    """Inference mode switches both modes of autograd, so the reverse one is put back."""
    had_gradients = torch.is_grad_enabled()
    with torch.inference_mode(not is_enabled), torch.set_grad_enabled(had_gradients):
        yield


set_forward_mode: Callable[[bool], contextlib.AbstractContextManager[None]] = (
    _find("autograd.forward_ad._set_fwd_grad_enabled") or _set_forward_mode
)


# The older `vmap`, which is behind `vectorize=True` and `is_grads_batched=True`


def _refuse_legacy_batch(*_: Any) -> torch.Tensor:
    raise NotImplementedError(
        f"einsmith cannot serve vectorize=True or is_grads_batched=True in PyTorch "
        f"{torch.__version__}; use torch.func.jacrev, jacfwd or vmap"
    )


is_legacy_batched: Callable[[torch.Tensor], bool] = _functorch("is_legacy_batchedtensor") or (
    lambda tensor: _start_of_memory(tensor) is None and not is_functorch_wrapped(tensor)
)
remove_legacy_batch: Callable[..., torch.Tensor] = (
    _find("_remove_batch_dim") or _refuse_legacy_batch
)
add_legacy_batch: Callable[..., torch.Tensor] = _find("_add_batch_dim") or _refuse_legacy_batch


# `torch.func`. Without these names its transforms go through `autograd.Function`.


def _all_or_none(**members: Any) -> Any:
    is_complete = all(member is not None for member in members.values())
    return types.SimpleNamespace(**members) if is_complete else None


transforms = _all_or_none(
    peek=_functorch("peek_interpreter_stack"),
    pop=_functorch("pop_dynamic_layer_stack"),
    push=_functorch("push_dynamic_layer_stack"),
    unwrap_if_dead=_functorch("unwrap_if_dead"),
    VMAP=_functorch("TransformType.Vmap"),
    unwrap_batch=_functorch("_unwrap_batched"),
    wrap_batch=_functorch("_add_batch_dim"),
    GRAD=_functorch("TransformType.Grad"),
    as_grad=_functorch("CGradInterpreterPtr"),
    lift=_functorch("CGradInterpreterPtr.lift"),
    had_gradients=_functorch("CGradInterpreterPtr.prevGradMode"),
    unwrap_grad=_functorch("_unwrap_for_grad"),
    wrap_grad=_functorch("_wrap_for_grad"),
    OneLevelFunction=_find("autograd.function._SingleLevelFunction"),
    is_one_level_allowed=_functorch("get_single_level_autograd_function_allowed"),
    allow_one_level=_functorch("set_single_level_autograd_function_allowed"),
)

# Without this dispatch key, PyTorch refuses to transform a graph that holds our operators.
TRANSFORMS_KEY: str | None = _find("DispatchKey.FuncTorchDynamicLayerFrontMode.name")


# Dynamo


def is_dynamo_imported() -> bool:
    return "torch._dynamo" in sys.modules


def hide_from_dynamo(files: Iterable[str]) -> None:
    """Their functions then run as they are, even where a compiled function's graph is broken."""
    skipped, renew = (
        _find(f"trace_rules.{name}", sys.modules.get("torch._dynamo"))
        for name in ("SKIP_DIRS", "_recompile_re")
    )
    if isinstance(skipped, list) and renew is not None:
        skipped.extend(files)
        renew()


# Inductor


def add_to_cache_keys(function: str, mark: str) -> None:
    """Makes the compiler's caches on disk keep apart the code that was made under other marks."""
    config, name = _find("_inductor.config"), "unsafe_marked_cacheable_functions"
    if not isinstance(marks := _find(name, config), dict):
        return
    setattr(config, name, {**marks, function: mark})
    # A setting may hold only in this thread, and the others begin with a copy of the default.
    if isinstance(default := _find("default", (_find("_config", config) or {}).get(name)), dict):
        default[function] = mark


def call_from_inductor(operator: Any, name: str, function: Callable[..., Any]) -> None:
    """Makes Inductor's Python code call that function in the operator's place, if it can."""
    lowering = sys.modules.get("torch._inductor.lowering")  # no attribute yet, during its import
    state = _find("_inductor.virtualized.V")
    make_fallback, table = _find("fallback_handler", lowering), _find("lowerings", lowering)
    kernels = _find("extern_kernels", sys.modules.get("torch._inductor.select_algorithm"))
    if make_fallback is None or table is None or kernels is None:
        return
    setattr(kernels, name, function)
    fallback = make_fallback(operator)

    @functools.wraps(fallback)
    def lower(*arguments: Any, **named: Any) -> Any:
        nodes = _find("graph.operations", state) or []
        first = len(nodes)
        results = fallback(*arguments, **named)
        for node in (_find("graph.operations", state) or [])[first:]:
            # A result's sizes and strides are still checked, by a function that is not in Python.
            node.should_assert_dtype = lambda _: False
            if _find("op_overload", node) is operator:
                node.python_kernel_name = f"extern_kernels.{name}"
        return results

    table[operator] = lower


def _refuse_lists(*_: Any) -> Callable[..., Any]:
    raise NotImplementedError(
        f"einsmith cannot serve compiled autograd in PyTorch {torch.__version__}; turn it off"
    )


def compile_flattened(graph: Any, examples: Any, backend: Callable[..., Any]) -> Callable[..., Any]:
    """Compiles a graph that takes lists of tensors, as compiled autograd's do."""
    flatten: Callable[..., Callable[..., Any]] = (
        _find("_dynamo.utils.flatten_graph_inputs") or _refuse_lists
    )
    return flatten(graph, examples, backend)


def formula_of(size: torch.SymInt) -> Any:
    """Its SymPy expression. With None, the back end leaves whatever has that size to PyTorch."""
    return _find("node.expr", size)
