"""Races PyTorch on a GPU, on the suites of benchmarks/race, scaled up.

    python benchmarks/gpu.py [--suites tccg permute fused square] [--scale 64]

PyTorch's products are cuBLAS's. Both get the same arrays, and results are compared first. A time is
the best of several batches, each of which ends by waiting for the device. Bandwidth is a share of
what PyTorch's plain copy reaches.
"""

import argparse
import json
import math
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

import einsmith as es

CASES = Path(__file__).parent / "race" / "cases"
DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "c64": torch.complex64,
    "c128": torch.complex128,
}
MOST_ELEMENTS = 2**29
Case = dict[str, Any]


def best_time(call: Callable[[], Any], device: str) -> float:
    def wait() -> None:
        es.synchronize(device)
        if device.startswith("cuda"):
            torch.cuda.synchronize(device)

    best, batch = math.inf, 1
    for _ in range(6):
        wait()
        start = time.perf_counter()
        for _ in range(batch):
            call()
        wait()
        best = min(best, (time.perf_counter() - start) / batch)
        batch = min(math.ceil(0.02 / best), 200)
    return best


def shapes_of(case: Case, scale: float) -> dict[str, list[int]]:
    """A contraction's sizes grow alike, until its work is `scale` times as much or it is too large.
    The others are large already, and stay as they are.
    """
    if "program" in case:
        return dict(case["inputs"])
    terms = case["expr"].replace("->", ",").split(",")
    growth = scale ** (1 / len(case["sizes"])) if case["flops"] else 1
    for term in terms:
        elements = math.prod(case["sizes"][label] for label in term)
        growth = min(growth, (MOST_ELEMENTS / elements) ** (1 / max(len(term), 1)))
    sizes = {k: n + int(n * (growth - 1)) // 4 * 4 for k, n in case["sizes"].items()}
    return {f"x{n}": [max(sizes[label], 1) for label in term] for n, term in enumerate(terms[:-1])}


def race(case: Case, scale: float, device: str) -> tuple[float, float, float]:
    """Our time, PyTorch's, and the bytes of the arguments and the result."""
    place = device if device.startswith("cuda") else "cpu"  # PyTorch has no OpenCL
    arrays = {
        name: 2 * torch.rand(shape, dtype=DTYPES[case["dtype"]], device=place) - 1
        for name, shape in shapes_of(case, scale).items()
    }
    tensors = {name: es.Tensor(array).to(device) for name, array in arrays.items()}
    if "program" in case:
        # The cases are the project's own files.
        code = compile(case.get("torch_code", case["array_code"]), case["name"], "eval")
        plan = es.plan(case["program"], tensors)
    else:
        code = None
        plan = es.plan(case["expr"], *tensors.values(), order="C")

    def ours() -> Any:
        return plan(*tensors.values())

    def theirs() -> Any:
        if code is not None:
            return eval(code, {"xp": torch, **arrays})
        return torch.einsum(case["expr"], *arrays.values()).contiguous()

    got, wanted = torch.from_dlpack(ours().to(place)), theirs()
    if not (got - wanted).abs().max() <= 1e-3 * wanted.abs().max():
        raise SystemExit(f"{case['name']}: the results differ")
    moved = sum(array.nbytes for array in [*arrays.values(), wanted])
    del got, wanted
    return best_time(ours, device), best_time(theirs, device), moved


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--suites", nargs="+", default=["tccg", "permute", "fused", "square"])
    parser.add_argument("--scale", type=float, default=64, help="the factor on a product's work")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--first", type=int, help="only so many cases of each suite")
    options = parser.parse_args()

    place = options.device if options.device.startswith("cuda") else "cpu"
    source, copy = torch.ones(2**28, device=place), torch.ones(2**28, device=place)
    bandwidth = 2 * source.nbytes / best_time(lambda: copy.copy_(source), options.device)
    print(f"a copy moves {bandwidth / 1e9:.0f} GB/s")
    for suite in options.suites:
        print(f"\n{suite:28}{'ours, ms':>10}{'torch, ms':>11}{'speed-up':>10}{'bandwidth':>11}")
        ratios = []
        for case in json.loads((CASES / f"{suite}.json").read_text())[: options.first]:
            ours, theirs, moved = race(case, options.scale, options.device)
            torch.cuda.empty_cache()
            ratios.append(theirs / ours)
            print(
                f"{case['name']:28}{ours * 1e3:10.3f}{theirs * 1e3:11.3f}{theirs / ours:10.2f}"
                f"{moved / ours / bandwidth:11.0%}",
                flush=True,
            )
        print(f"geometric mean {statistics.geometric_mean(ratios):.2f}, worst {min(ratios):.2f}")


if __name__ == "__main__":
    main()
