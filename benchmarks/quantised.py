"""Times quantised and integer products beside ONNX Runtime's."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import onnxruntime
from onnx import helper, numpy_helper

import einsmith as es

NIBBLES = (
    "y[b,o] = sum[g,k<16,z<2](x[b,32*g+2*k+z] * ((f32((w[o,16*g+k] >> 4*z) & 15) - 8) * s[o,g]))"
)
rng = np.random.default_rng(0)


def milliseconds(call: Callable[[], Any]) -> float:
    time.sleep(0.2)  # the other library's threads stop spinning
    times, end = [], time.perf_counter() + 0.3
    while (start := time.perf_counter()) < end:
        call()
        times.append(time.perf_counter() - start)
    return min(times) * 1e3


def session(
    operator: str, x: np.ndarray, weights: dict[str, np.ndarray], result: str, **attributes: Any
) -> Callable[[], np.ndarray]:
    """The weights are constants, which ONNX Runtime packs in advance."""

    def declared(name: str, dtype: Any) -> Any:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(name, element, None)

    graph = helper.make_graph(
        [helper.make_node(operator, ["x", *weights], ["y"], **attributes)],
        operator,
        [declared("x", x.dtype)],
        [declared("y", result)],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    sets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    model = helper.make_model(graph, opset_imports=sets, ir_version=9)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = es.get_num_threads()
    runner = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: runner.run(None, {"x": x})[0]


def report(name: str, ours: Callable[[], Any], theirs: Callable[[], Any], exact: Any) -> None:
    errors = [np.abs(call() - exact).max() / np.abs(exact).max() for call in (ours, theirs)]
    own, other = milliseconds(ours), milliseconds(theirs)
    print(
        f"{name:42} {own:7.2f} ms, ONNX Runtime {other:7.2f} ms, speed-up {other / own:.2f};"
        f" errors {errors[0]:.0e} and {errors[1]:.0e}"
    )


def integer_product(batch: int, n: int, dtype: str) -> None:
    x = rng.integers(0, 256, (batch, n), "u1").view(dtype)
    w = rng.integers(-128, 128, (n, n), "i1")
    report(
        f"{x.dtype} times int8, {batch} x {n} x {n}",
        lambda: es.einsum("bi,oi->bo", x, w, dtype="i4"),
        session("MatMulInteger", x, {"w": w.T.copy()}, "i4"),
        x.astype("f8") @ w.astype("f8").T,
    )


def four_bits(batch: int, n: int) -> None:
    x, s = rng.standard_normal((batch, n), "f4"), rng.standard_normal((n, n // 32), "f4")
    w = rng.integers(0, 256, (n, n // 2), "u1")
    nibbles = np.stack([w & 15, w >> 4], -1).reshape(n, -1, 32)
    exact = x @ ((nibbles - 8.0) * s[..., None]).reshape(n, n).T
    weights = {"w": w.reshape(n, -1, 16), "s": s}
    sizes = {"domain": "com.microsoft", "K": n, "N": n, "bits": 4, "block_size": 32}
    for level, inputs in (1, "float32"), (4, "rounded to int8"):
        report(
            f"4 bits, batch {batch}, its x {inputs}",
            lambda: es.compute(NIBBLES, x=x, w=w, s=s),
            session("MatMulNBits", x, weights, "f4", accuracy_level=level, **sizes),
            exact,
        )


if __name__ == "__main__":
    for rows in 1, 256:
        for kind in "i1", "u1":
            integer_product(rows, 2048, kind)
    for rows in 1, 4, 64:
        four_bits(rows, 4096)
