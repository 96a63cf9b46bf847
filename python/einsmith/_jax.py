"""What the native module needs to know about JAX. It is imported with the first array."""

from typing import Any

import jax

from einsmith._native import Tensor


def is_on_cuda(array: Any, name: str) -> bool:
    """Else it is on the CPU, where NumPy sees its memory."""
    if isinstance(array, jax.core.Tracer):
        raise TypeError(f"{name} is traced by JAX; call einsmith through jax.pure_callback")
    platforms = [device.platform for device in array.devices()]
    if platforms != ["gpu"] and set(platforms) != {"cpu"}:
        raise ValueError(f"{name} is on {array.devices()}, but must be on the CPU or on one GPU")
    return platforms == ["gpu"]


def adopt(result: Any) -> Any:
    if isinstance(result, Tensor):
        return jax.numpy.from_dlpack(result, copy=False)
    return jax.device_put(result, jax.devices("cpu")[0], may_alias=True)
