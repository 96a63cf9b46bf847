"""Makes many calls in one process, whose sizes, types and thread counts keep changing.

    python tests/python/random_sequences.py SEED COUNT ORDER

SEED picks the calls, and ORDER shuffles them. Each result is compared with NumPy's, and a digest of
all their bits is printed. A call does not depend on earlier calls, so every order has one digest.
"""

import hashlib
import sys

import numpy as np

import einsmith as es
from random_cases import pick

# Few programs in many sizes, so that the calls meet in the caches of kernels.
PROGRAMS = {
    "y[j] = sum[i](x[i,j]) * s": lambda x, s: x.sum(0) * s,
    "y[j] = mean[i](x[i,j]) + v[j]": lambda x, v: x.mean(0) + v,
    "y[i] = max[j](x[i,j] * v[j]) - u[i]": lambda x, v, u: (x * v).max(1) - u,
    "y[i,j] = x[i,j] / sum[k](x[i,k]) * s": lambda x, s: x / x.sum(1, keepdims=True) * s,
    "y[j,i] = x[i,j] * u[i] + v[j]": lambda x, u, v: (x * u[:, None] + v).T,
    "y[i,k] = relu(sum[j](x[i,j] * w[k,j]) - u[i])": (
        lambda x, w, u: np.maximum(x @ w.T - u[:, None], 0)
    ),
    "y[i,k] = sum[j](where(x[i,j] > 1.5, u[i], 0) * w[k,j])": (
        lambda x, u, w: np.where(x > 1.5, u[:, None], 0) @ w.T
    ),
    "y[j,l] = sum[i](x[i,j] * x[i,l])": lambda x: x.T @ x,
}
SHAPES = {"x": "ij", "u": "i", "v": "j", "w": "kj"}


def make_call(seed, number):
    """Returns its result's bytes."""
    rng = np.random.default_rng([seed, number])
    text = pick(rng, list(PROGRAMS))
    width = pick(rng, [2, 6, 6, 16, 100])
    sizes = {"i": int(2 ** rng.uniform(1, 19) / width) + 2, "j": width, "k": pick(rng, [4, 24])}
    dtype, order = pick(rng, ["float32", "float64"]), pick(rng, "CCF")
    arguments = {
        name: np.asarray(rng.uniform(1, 2, [sizes[index] for index in indices]), dtype, order)
        for name, indices in SHAPES.items()
        if f" {name}[" in text.replace("(", " ")
    }
    wide = {name: array.astype(float) for name, array in arguments.items()}
    scalars = {"s": rng.uniform(1, 2)} if text.endswith("s") else {}
    es.set_num_threads(pick(rng, [1, 2, 3, 7]))
    got = es.compute(text, **arguments, **scalars)
    wanted = PROGRAMS[text](**wide, **scalars)
    np.testing.assert_allclose(got, wanted, 1e-5, 1e-5, err_msg=f"{text} at {sizes}")
    return got.tobytes()


def main(seed, count, order):
    digests = {}
    for number in np.random.default_rng(order).permutation([*range(count), *range(0, count, 4)]):
        print(f"call {number}", file=sys.stderr, flush=True)  # the last line names a crash
        digest = hashlib.sha256(make_call(seed, number)).digest()
        assert digests.setdefault(number, digest) == digest, f"call {number} changed its bits"
    print(hashlib.sha256(b"".join(digests[number] for number in range(count))).hexdigest())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
