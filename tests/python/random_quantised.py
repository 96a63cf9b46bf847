"""Products of quantised weights and of narrow integers, beside NumPy in wide types."""

import sys

import ml_dtypes
import numpy as np

import einsmith as es

NIBBLE = "(f32((w[o,16*g+k] >> 4*z) & 15) - 8) * s[o,g]"


def integers(rng, dtype, *shape):
    """Often the extremes, at which an instruction that saturates would show."""
    limits = np.iinfo(dtype)
    values = rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)
    extremes = np.array([limits.min, limits.max], dtype)
    return rng.choice(extremes[rng.integers(2, size=2)], shape) if rng.random() < 0.4 else values


def laid_out(rng, x):
    way = rng.integers(5)
    if way == 0:
        return np.asfortranarray(x)
    if way == 1:
        return np.pad(x, [(0, 0), (1, 0)])[:, 1:]
    return x[::-1].copy()[::-1] if way == 2 else x


def fields(w, bits):
    shifts = np.arange(0, 8 * w.itemsize, bits)
    return (w.astype("i8")[..., None] >> shifts) & (2**bits - 1)


def weights(rng, rows, groups):
    """A product's text, its arrays but for x, and the weights as a matrix."""
    s = rng.standard_normal((rows, groups), "f4")
    scales, way = s.repeat(32, 1), rng.integers(8)
    if way < 2:
        dtype = ["i1", "u1", "i2", "f2", ml_dtypes.bfloat16][rng.integers(5)]
        is_integer = np.dtype(dtype).kind in "iu"
        shape = rows, 32 * groups - rng.integers(5)
        w = integers(rng, dtype, *shape) if is_integer else rng.standard_normal(shape).astype(dtype)
        return "y[b,o] = sum[i](x[b,i] * w[o,i]) * s[o]", w, s[:, 0], w.astype("f8") * s[:, :1]
    if way == 2:
        w = integers(rng, "i1", rows, 32 * groups)
        return "y[b,o] = sum[g,k<32](x[b,32*g+k] * (w[o,32*g+k] * s[o,g]))", w, s, w * scales
    if way == 3:
        w = integers(rng, "i4", rows, 4 * groups)
        text = "y[b,o] = sum[g,k<4,z<8](x[b,32*g+8*k+z] * (f32((w[o,4*g+k] >> 4*z) & 15) * s[o,g]))"
        return text, w, s, fields(w, 4).reshape(rows, -1) * scales
    if way == 4:
        w = integers(rng, "u1", rows, 8 * groups)
        text = "y[b,o] = sum[g,k<8,z<4](x[b,32*g+4*k+z] * (f32((w[o,8*g+k] >> 2*z) & 3) * s[o,g]))"
        return text, w, s, fields(w, 2).reshape(rows, -1) * scales
    if way == 5:
        w = integers(rng, "i1", rows, 32 * groups)
        text = "t[b,p,z<2] = sum[i](x[b,i] * (f32((w[p,i] >> 4*z) & 15) * s[p]))"
        text += "; y[b,(p z)] = t[b,p,z]"
        wide = (fields(w, 4) * s[:, :1, None]).transpose(0, 2, 1)
        return text, w, s[:, 0], wide.reshape(2 * rows, -1)
    w = integers(rng, "u1" if rng.random() < 0.7 else "i1", rows, 16 * groups)
    nibbles = (fields(w, 4) - 8).reshape(rows, groups, 16, 2)
    place, wide = ("2*k+z", nibbles) if way == 6 else ("16*z+k", nibbles.swapaxes(2, 3))
    text = f"y[b,o] = sum[g,k<16,z<2](x[b,32*g+{place}] * ({NIBBLE}))"
    return text, w, s, wide.reshape(rows, -1) * scales


def check_weights(rng, most):
    batch, rows = int(rng.choice([1, 2, 3, 4, 7, 8, 17, 50])), rng.integers(2, most)
    text, w, s, wide = weights(rng, rows, rng.integers(1, most // 8))
    x = rng.standard_normal((batch, wide.shape[1]), "f4")
    arrays = {"x": laid_out(rng, x), "w": laid_out(rng, w), "s": s}
    constants = ["w", "s"] if rng.random() < 0.3 else []
    got = es.plan(text, arrays, constants=constants)(
        **{name: array for name, array in arrays.items() if name not in constants}
    )
    assert got.dtype == "f4", text
    bound = 2e-6 * np.abs(x).astype("f8") @ np.abs(wide.T)
    assert (np.abs(got - x.astype("f8") @ wide.T) <= bound).all(), text


def check_integers(rng, most):
    batch, rows, terms = rng.choice([1, 3, 8, 40]), rng.integers(1, most), rng.integers(1, 2 * most)
    terms *= rng.choice([1, 2, 4])
    x, w = (
        laid_out(rng, integers(rng, rng.choice(["i1", "i1", "u1", "i2"]), size, terms))
        for size in (batch, rows)
    )
    exact, c = x.astype("i8") @ w.astype("i8").T, integers(rng, "i2", rows)
    zero = integers(rng, rng.choice(["i1", "u1"]), rows)
    shifted = "y[b,o] = sum[i]((i32(x[b,i]) - 128) * (i32(w[o,i]) - zero[o]))"
    centred = (x.astype("i4") - 128)[:, None] * (w.astype("i4") - zero[:, None])
    for got, wanted in [
        (es.compute(shifted, x=x, w=w, zero=zero), centred.sum(2)),
        (
            es.plan(shifted, {"x": x, "w": w, "zero": zero}, constants=["w", "zero"])(x=x),
            centred.sum(2),
        ),
        (es.compute("y[b,o] = sum[i](i32(x[b,i]) * w[o,i]) + c[o]", x=x, w=w, c=c), exact + c),
        (es.plan("bi,oi->bo", x, w, dtype="i4", constants=[1])(x), exact.astype("i4")),
        (es.einsum("bi,oi->ob", x, w, dtype="i8"), exact.T),
        (es.einsum("bi,oi->bo", x, w), x @ w.T),
    ]:
        np.testing.assert_array_equal(got, wanted, strict=True)


def check(seeds, most):
    for seed in seeds:
        try:
            (check_weights if seed % 3 else check_integers)(np.random.default_rng(seed), most)
        except Exception as error:
            raise AssertionError(f"seed {seed}") from error


if __name__ == "__main__":
    check(range(int(sys.argv[1])), int(sys.argv[2]))
