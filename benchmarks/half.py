"""Times contractions and programs in float16 and bfloat16, beside float32 and beside PyTorch."""

import statistics
import time
from functools import partial

import torch
from torch.nn import functional

import einsmith as es

ROUNDS = 7
HALVES = torch.float16, torch.bfloat16

# With the direct form of each: in a half type, torch.einsum can be tens of times slower.
EINSUMS = [
    ("ik,kj->ij", torch.matmul, (512, 512), (512, 512)),
    ("ik,jk->ij", functional.linear, (256, 1024), (1024, 1024)),
    ("ik,k->i", torch.mv, (4096, 4096), (4096,)),
    ("ik,jk->ij", functional.linear, (8, 2048), (2048, 2048)),
    ("bik,bjk->bij", lambda a, b: a @ b.mT, (64, 128, 64), (64, 128, 64)),
    ("abcd,ebfd->acef", partial(torch.tensordot, dims=([1, 3], [1, 3])), (24,) * 4, (24,) * 4),
]
PROGRAMS = {
    "linear": (
        "y[b,o] = relu(sum[i](x[b,i] * w[o,i]) + c[o])",
        {"x": (256, 512), "w": (1024, 512), "c": (1024,)},
        lambda x, w, c: functional.linear(x, w, c).relu_(),
    ),
    "softmax": (
        "e[r,c] = exp(x[r,c] - max[k](x[r,k])); y[r,c] = e[r,c] / sum[k](e[r,k])",
        {"x": (8192, 1024)},
        lambda x: x.softmax(1),
    ),
    "rms_norm": (
        "y[r,c] = x[r,c] / sqrt(mean[k](x[r,k] ** 2) + 1e-6) * g[c]",
        {"x": (8192, 1024), "g": (1024,)},
        lambda x, g: functional.rms_norm(x, g.shape, g, 1e-6),
    ),
    "gate": (
        "y[i] = swish(a[i]) * b[i]",
        {"a": (2**23,), "b": (2**23,)},
        lambda a, b: functional.silu(a) * b,
    ),
}


def cases():
    """Each has a name, shapes, einsmith's function and PyTorch's ways to the same result."""
    for text, direct, *shapes in EINSUMS:
        theirs = [partial(torch.einsum, text), direct]
        yield f"{text} {shapes[0]}", shapes, partial(es.einsum, text), theirs
    for name, (text, shapes, theirs) in PROGRAMS.items():

        def ours(*x, text=text, shapes=shapes):
            return es.compute(text, **dict(zip(shapes, x, strict=True)))

        yield name, shapes.values(), ours, [theirs]


def least_time(function, operands):
    time.sleep(0.02)  # the last contender's threads stop spinning
    times, deadline = [], time.perf_counter() + 0.06
    while not times or time.perf_counter() < deadline:
        start = time.perf_counter()
        function(*operands)
        times.append(time.perf_counter() - start)
    return min(times)


def main():
    print(f"{'speed-up over':36} our float32: f16  bf16   PyTorch: f16  bf16")
    rows = []
    for name, shapes, ours, theirs in cases():
        singles = [torch.randn(shape) for shape in shapes]
        halves = [[x.to(half) for x in singles] for half in HALVES]
        calls = [([ours], singles), *((ways, x) for ways in ([ours], theirs) for x in halves)]
        rounds = [
            [min(least_time(way, x) for way in ways) for ways, x in calls] for _ in range(ROUNDS)
        ]
        single, f16, bf16, their_f16, their_bf16 = map(min, zip(*rounds, strict=True))
        rows.append((single / f16, single / bf16, their_f16 / f16, their_bf16 / bf16))
        print(f"{name:36}{{:17.2f}}{{:6.2f}}{{:15.2f}}{{:6.2f}}".format(*rows[-1]), flush=True)
    means = map(statistics.geometric_mean, zip(*rows, strict=True))
    print(f"{'geometric mean':36}{{:17.2f}}{{:6.2f}}{{:15.2f}}{{:6.2f}}".format(*means))


if __name__ == "__main__":
    main()
