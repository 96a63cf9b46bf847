"""Calls that JAX traces, against jax.numpy. test_jax.py runs this file in a process of its own."""

import os
import re
import zlib

os.environ |= {"JAX_PLATFORMS": "cpu", "JAX_NUM_CPU_DEVICES": "2"}

import jax
import jax.numpy as jnp
import numpy as np
import opt_einsum
import pytest
from jax import lax
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import einsmith as es

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_enable_checks", True)
jax.config.update("jax_disable_most_optimizations", True)  # most of the time is XLA's compiler


def floats(*shapes, dtype="float64"):
    rng = np.random.default_rng(zlib.crc32(repr(shapes).encode()))
    parts = [rng.standard_normal((2, *shape)) for shape in shapes]
    return [np.asarray(a + 1j * b if "complex" in dtype else a).astype(dtype) for a, b in parts]


def assert_close(got, wanted, tolerance=1e-11):
    assert jax.tree.structure(got) == jax.tree.structure(wanted)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(wanted), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        wide = [np.asarray(one).astype(complex) for one in (ours, theirs)]
        np.testing.assert_allclose(*wide, rtol=tolerance, atol=tolerance, equal_nan=False)


def assert_same_under_jit(ours, theirs, *arrays, tolerance=1e-11):
    assert_close(jax.jit(ours)(*arrays), jax.jit(theirs)(*arrays), tolerance)


def layer(x, w):
    return es.compute("y[b,o] = tanh(sum[i](x[b,i] * w[o,i]) * gain)", x=x, w=w, gain=0.5)


def jax_layer(x, w):
    return jnp.tanh(x @ w.T * 0.5)


def loss_of(function):
    return lambda *arrays: sum(jnp.sin(y).sum() for y in jax.tree.leaves(function(*arrays)))


def scanned(f):
    return lambda x, w: lax.scan(lambda h, _: (f(h, w), h.sum()), x, length=3)


def swap(f):
    return lambda x, w: f(w, x)


BOTH = (0, 1)
NESTINGS = {
    "jit": jax.jit,
    "jvp": lambda f: lambda x, w: jax.jvp(f, (x, w), (x * x, jnp.cos(w))),
    "grad": lambda f: jax.value_and_grad(loss_of(f), BOTH),
    "jacfwd": lambda f: jax.jacfwd(f, BOTH),
    "jacrev": lambda f: jax.jacrev(f, BOTH),
    "hessian": lambda f: jax.hessian(loss_of(f), BOTH),
    "rev_of_rev": lambda f: jax.jacrev(jax.grad(loss_of(f), 1), BOTH),
    "rev_of_fwd": lambda f: jax.jacrev(jax.jacfwd(loss_of(f)), BOTH),
    "third": lambda f: jax.grad(loss_of(jax.hessian(loss_of(f), 1))),
    "vmap_of_grad": lambda f: (
        lambda x, w: jax.vmap(jax.grad(loss_of(f), 1), (2, None))(jnp.stack([x, x * x], 2), w)
    ),
    "grad_of_vmap": lambda f: jax.grad(
        loss_of(lambda x, w: jax.vmap(jax.vmap(f, (0, None)), (None, 1))(x[None], w[:, None])), BOTH
    ),
    "scan": lambda f: jax.grad(loss_of(scanned(f)), BOTH),
    "hessian_of_scan": lambda f: jax.hessian(loss_of(scanned(f)), 1),
    "checkpoint": lambda f: jax.grad(loss_of(scanned(jax.checkpoint(f))), BOTH),
    "cond": lambda f: jax.jacrev(lambda x, w: lax.cond(x[0, 0] > 0, f, swap(f), x, w), BOTH),
    "transpose_of_batched_tangent": lambda f: (
        lambda x, w: jax.linear_transpose(jax.vmap(jax.linearize(f, x, w)[1]), x[None], w[None])(
            w[None]
        )
    ),
}


@pytest.mark.parametrize("nesting", NESTINGS)
def test_transforms_nest(nesting):
    transform = NESTINGS[nesting]
    assert_same_under_jit(transform(layer), transform(jax_layer), *floats((3, 3), (3, 3)))


def test_transforms_need_no_jit():
    arrays = floats((2, 3), (4, 3))
    gradient = jax.grad(lambda x, w: layer(x, w).sum())
    wanted = jax.jit(jax.grad(lambda x, w: jax_layer(x, w).sum()))(*arrays)
    assert_close(gradient(*arrays), wanted)
    with jax.disable_jit():
        assert_close(gradient(*arrays), wanted)


IDS = np.array([2, 0, 2, 1])
CALLS = {
    "chain": (lambda m, a, b, c: m.einsum("ij,jk,kl", a, b, c), (2, 3), (3, 4), (4, 5)),
    "diagonal": (lambda m, a, b: m.einsum("...ii,i->...i", a, b), (2, 3, 3), (1,)),
    "permutation": (lambda m, a: m.einsum("ijk->kij", a), (2, 3, 4)),
    "empty": (lambda m, a, b: m.einsum("ij,jk", a, b), (2, 0), (0, 3)),
    "sublists": (lambda m, a, b: m.einsum(a, [7, 1], b, [1, 3]), (2, 3), (3, 4)),
    "matmul": (lambda m, a, b: m.matmul(a, b), (2, 1, 3, 4), (5, 4, 2)),
    "vector": (lambda m, a, b: m.matmul(a, b), (4,), (2, 4, 3)),
    "tensordot": (lambda m, a, b: m.tensordot(a, b, ([0], [-1])), (2, 3), (4, 2)),
    "transpose": (lambda m, a: m.transpose(a, (1, -1, 0)), (2, 3, 4)),
    "views": (lambda m, a, b: m.matmul(a.T, jnp.broadcast_to(b, (2, 4))), (2, 3), (2, 1)),
}


@pytest.mark.parametrize("name", CALLS)
def test_functions_and_their_gradients(name):
    call, *shapes = CALLS[name]

    def with_gradients(module):
        def function(*arrays):
            return call(module, *arrays)

        every = tuple(range(len(shapes)))
        return lambda *arrays: (function(*arrays), jax.grad(loss_of(function), every)(*arrays))

    assert_same_under_jit(with_gradients(es), with_gradients(jnp), *floats(*shapes))


PROGRAMS = {
    "y[i] = sum[k](x[i+k] * w[k])": (lambda x, w: jnp.correlate(x, w), (7,), (3,)),
    "y[s] = x[ids[s]] * w[s]": (lambda x, w: x[IDS] * w, (3,), (4,)),
    "y[n<3] = x[n]; y[ids[s]] += w[s]": (lambda x, w: x.at[IDS].add(w), (3,), (4,)),
    "y[i] = sum[j<=i](x[j]) * w[i]": (lambda x, w: jnp.cumsum(x) * w, (4,), (4,)),
    "y[i,j] = x[i,j] * w[j]; y[] = sum[i,j](y[i,j]) * pi": (
        lambda x, w: (x * w).sum() * np.pi,
        (2, 3),
        (3,),
    ),
    "p[i] = softmax[i](x[i]); n[] = argmax[i](x[i]); m[] = max[i](w[i]); return p, n, m": (
        lambda x, w: (jax.nn.softmax(x), x.argmax(), w.max()),
        (5,),
        (4,),
    ),
    "h[b,o] = sum[i](x[b,i] * w[o,i]); y[b] = sum[o](sin(h[b,o] / 9))": (
        lambda x, w: jnp.sin(x @ w.T / 9).sum(1),
        (64, 128),
        (64, 128),
    ),
}


@pytest.mark.parametrize("text", PROGRAMS)
def test_programs_and_their_derivatives(text):
    theirs, *shapes = PROGRAMS[text]

    def with_derivatives(f):
        gradient = jax.grad(loss_of(f), BOTH)

        def batched(x, w):
            return jax.vmap(gradient, (0, None))(jnp.stack([x, -x]), w)

        return lambda x, w: (f(x, w), batched(x, w), jax.jvp(gradient, (x, w), (x, w * w)))

    def ours(x, w):
        return es.compute(text, {"x": x, "w": w, "ids": IDS})

    assert_same_under_jit(with_derivatives(ours), with_derivatives(theirs), *floats(*shapes))


def test_a_gradient_reads_a_costly_product_and_holds_nothing_else():
    x, w = floats((64, 128), (64, 128))
    text = [*PROGRAMS][-1]
    gradient = jax.grad(lambda x: es.compute(text, x=x, w=w).sum())
    assert "keep" in str(jax.make_jaxpr(gradient)(x))
    _, pull = jax.vjp(lambda x: es.einsum("bi,oi", x, w[:5]), x)
    assert [leaf.shape for leaf in jax.tree.leaves(pull)] == [(5, 128)]


def test_what_is_not_chosen_takes_no_part():
    def chosen(x):
        return es.compute("y[i] = where(x[i] > 0, sqrt(x[i]), x[i])", x=x).sum()

    def unused(x):
        return es.compute("a[i] = x[i] ** 3; b[i] = sqrt(x[i]); return a, b", x=x)[0].sum()

    x = np.array([-1.0, 4.0])
    assert_close(jax.jit(jax.grad(chosen))(x), np.array([1.0, 0.25]))
    assert_close(jax.jit(jax.hessian(unused))(x), np.diag(6 * x))


def test_complex_derivatives_follow_jaxs_convention():
    def pulled(f):
        def both(z, x):
            y, pull = jax.vjp(f, z, x)
            return pull(y + 1j), jax.jvp(f, (z, x), (z * z, x))

        return both

    def ours(z, x):
        return es.compute("y[i] = sum[j](exp(z[i,j]) * conj(z[j,i]) * x[j])", z=z, x=x)

    arrays = [*floats((3, 3), dtype="complex128"), *floats((3,))]
    assert_same_under_jit(pulled(ours), pulled(lambda z, x: jnp.exp(z) * z.T.conj() @ x), *arrays)


def test_a_linear_call_can_be_transposed():
    a, b = floats((4, 4), (4,))
    a = a @ a.T + np.eye(4)

    def solve(a, b):
        return jax.scipy.sparse.linalg.cg(lambda x: es.einsum("ij,j", a, x), b, tol=1e-14)[0]

    ours, theirs = (jax.grad(loss_of(f), BOTH) for f in (solve, jnp.linalg.solve))
    assert_same_under_jit(ours, theirs, a, b, tolerance=1e-8)
    assert_close(jax.linear_transpose(lambda x: es.matmul(a[:3], x), b)(b[:3]), (b[:3] @ a[:3],))
    with pytest.raises(ValueError, match="not linear in x"):
        jax.linear_transpose(lambda x: es.compute("y[i] = sin(x[i])", x=x), b)(b)


@pytest.mark.parametrize(
    "options",
    [
        {"optimize": False},
        {"optimize": "greedy", "strict": True, "order": "F"},
        {"optimize": [(1, 2), (0, 1)], "slices": "j"},
        {"optimize": opt_einsum.DynamicProgramming(), "memory_limit": 1e6},
    ],
)
def test_options_hold(options):
    def ours(*arrays):
        return es.einsum("ij,jk,kl", *arrays, **options)

    arrays = floats((2, 3), (3, 4), (4, 5))
    wanted = jax.jit(jax.value_and_grad(loss_of(lambda a, b, c: a @ b @ c)))(*arrays)
    assert_close(jax.jit(jax.value_and_grad(loss_of(ours)))(*arrays), wanted)


def test_a_given_order_is_obeyed():
    a, b, c = np.full((1, 1), 1e200), np.full((1, 1), 1e200), np.full((1, 1), 1e-200)
    for path, wanted in ([(0, 1), (0, 1)], np.inf), ([(1, 2), (0, 1)], 1e200):
        got = jax.jit(lambda a, path=path: es.einsum("ij,jk,kl", a, b, c, optimize=path))(a)
        assert got.item() == pytest.approx(wanted)


def test_plans():
    x, w = floats((2, 3), (4, 3))
    text = "y[b,o] = tanh(sum[i](x[b,i] * w[o,i]) * gain)"
    product, held = es.plan("bi,oi->bo", x, w), es.plan("bi,oi->bo", x, w, constants=1)
    program = es.plan(text, {"x": x, "w": w, "gain": 0.5}, constants="w")

    def ours(x):
        made_here = es.plan("bi,oi->bo", x, w)
        return (
            product(x, w),
            held(x),
            made_here(x, w),
            program(x, gain=0.5),
            program({"x": x}, gain=0.5),
        )

    def theirs(x):
        return x @ w.T, x @ w.T, x @ w.T, jax_layer(x, w), jax_layer(x, w)

    assert_same_under_jit(*(jax.vmap(jax.jacrev(f)) for f in (ours, theirs)), np.stack([x, -x]))
    with pytest.raises(ValueError, match=r"operand 0 has shape \(1, 3\), but .* \(2, 3\)"):
        jax.jit(held)(x[:1])
    with pytest.raises(TypeError, match=r"'x' has dtype float32, but .* float64"):
        jax.jit(lambda x: program(x, 0.5))(x.astype("float32"))


def typed(kind):
    """A Python number becomes a weak scalar. "float32[]" is an array of no axes."""
    if not isinstance(kind, str):
        return kind
    values = np.array(3.25 if "[]" in kind else [1.5, 2.25, 3.0])
    return jnp.asarray(values.astype(jax.dtypes.canonicalize_dtype(jnp.dtype(kind.strip("[]")))))


@pytest.mark.parametrize("has_x64", [False, True])
@pytest.mark.parametrize(
    "kinds",
    [
        ("float32", "int32"),
        ("bfloat16", "int32"),
        ("bfloat16", "float16"),
        ("bfloat16", 0.25),
        ("bfloat16", "float32[]"),
        ("float32[]", 0.25),
        ("float32", "float64[]"),
        ("float32", 2j),
        ("int8", 2),
        ("uint8", "int8"),
        ("bool", "float64"),
    ],
    ids=str,
)
def test_types_are_jaxs(kinds, has_x64):
    def ours(a, b):
        return es.einsum("...,...", a, b), es.compute("y[...] = a[...] * b[...]", a=a, b=b)

    with jax.enable_x64(has_x64):
        assert_same_under_jit(ours, lambda a, b: (a * b, a * b), *map(typed, kinds), tolerance=1e-2)


@pytest.mark.parametrize("has_x64", [False, True])
@pytest.mark.parametrize("narrow", ["int8", "uint8"])
def test_a_typed_integer_of_no_axes_widens_an_array(narrow, has_x64):
    def ours(h, n, x):
        text = "s[i] = h[i] * n; y[i] = s[i] * x[i]; g[i] = h[i]; return s, y, g"
        return es.compute(text, h=h, n=n, x=x)

    with jax.enable_x64(has_x64):
        arrays = np.array([3, 100, 127], narrow), np.int32(-1000), *floats((3,), dtype="float32")
        assert_same_under_jit(ours, lambda h, n, x: (h * n, h * n * x, h), *arrays, tolerance=1e-6)


@pytest.mark.parametrize(
    ("narrow", "cast", "wide", "tolerance"),
    [
        ("float16", "f32", "float32", 1e-6),
        ("bfloat16", "f32", "float32", 1e-6),
        ("float32", "f64", "float64", 1e-14),
    ],
)
def test_a_weak_scalar_keeps_its_digits_for_what_a_program_widens(narrow, cast, wide, tolerance):
    def ours(x, a):
        text = f"y[i] = {cast}(x[i]) * a; z = max[i](x[i]) * (a * 0); return y, z"
        return es.compute(text, x=x, a=a)

    def theirs(x, a):
        return x.astype(wide) * a, x.max() * (a * 0)

    x = jnp.asarray(*floats((5,)), narrow)
    assert_same_under_jit(ours, theirs, x, 1e5 * np.pi, tolerance=tolerance)


@pytest.mark.parametrize("has_x64", [False, True])
@pytest.mark.parametrize(
    "transform",
    [
        jax.grad,
        jax.hessian,
        lambda f: lambda a: jax.jvp(f, (a,), (0.5,)),
        lambda f: lambda a: jax.vjp(f, a)[1](2.0),
    ],
)
def test_a_python_number_is_differentiated_without_jit(transform, has_x64):
    with jax.enable_x64(has_x64):
        x = jnp.asarray(*floats((5,)))
        ours = transform(lambda a: es.compute("y = sum[i](sin(a * x[i]))", a=a, x=x))
        assert_close(ours(0.3), transform(lambda a: jnp.sin(a * x).sum())(0.3), 1e-5)
        alone = transform(lambda a: es.einsum(",", es.compute("y = exp(a)", a=a), a))
        assert_close(alone(0.3), transform(lambda a: jnp.exp(a) * a)(0.3), 1e-5)


def test_without_x64_results_and_gradients_have_32_bits():
    text = "s[] = sum[i](n[i]); k[] = argmax[i](x[i]); y[i] = exp(f64(x[i])) / s; return s, k, y"

    def ours(x, n):
        return es.compute(text, x=x, n=n)

    def theirs(x, n):
        return n.sum(), x.argmax(), jnp.exp(x) / n.sum()

    def with_gradient(f):
        return lambda x, n: (f(x, n), jax.grad(lambda x: f(x, n)[2].sum())(x))

    with jax.enable_x64(False):
        arrays = *floats((4,)), IDS
        assert_same_under_jit(with_gradient(ours), with_gradient(theirs), *arrays, tolerance=1e-6)


@pytest.mark.parametrize("name", ["e4m3fn", "e5m2"])
def test_float8_weights(name):
    x, w = (jnp.asarray(one, jnp.float32) for one in floats((2, 3), (4, 3)))
    w = w.astype("float8_" + name)

    def by_program(x, w):
        return es.compute("y[b,o] = sum[i](x[b,i] * w[o,i]) * s", x=x, w=w, s=jnp.asarray(0.3))

    def theirs(x, w):
        return x @ w.astype(x.dtype).T * 0.3

    def with_gradient_of_x(function):
        return jax.value_and_grad(lambda x, w: (function(x, w) ** 2).sum())

    for ours in by_program, lambda x, w: es.einsum("bi,oi->bo", x, w) * 0.3:
        assert_same_under_jit(*map(with_gradient_of_x, (ours, theirs)), x, w, tolerance=1e-5)
        np.testing.assert_allclose(ours(x, w), theirs(x, w), rtol=1e-5)
    got = jax.jit(lambda x: es.compute(f"y[b,i] = f8_{name}(x[b,i])", x=x))(x)
    assert (got.dtype, got.tobytes()) == (w.dtype, x.astype(w.dtype).tobytes())
    mixed = jax.jit(lambda a, b: es.einsum("oi,oi", a.astype("float8_e5m2"), b))(w, w)
    assert mixed.dtype == (w.dtype if name == "e5m2" else jnp.float32)


def test_gradients_of_halves_and_of_weak_scalars():
    x, w = (jnp.asarray(one, jnp.bfloat16) for one in floats((2, 3), (4, 3)))

    def ours(x, w, a):
        return es.compute("y[] = a * sum[b,o,i](x[b,i] * w[o,i])", x=x, w=w, a=a)

    gradients = (jax.value_and_grad(f, (0, 2)) for f in (ours, lambda x, w, a: a * (x @ w.T).sum()))
    assert_same_under_jit(*gradients, x, w, 0.5, tolerance=5e-2)


@pytest.mark.parametrize("number", [True, -3, 2**63 + 1, 2**70, -0.0, 1e-310, -np.inf, 0.1 - 2j])
def test_a_python_number_arrives_as_it_is(number):
    x = np.ones(2, "uint64" if number == 2**63 + 1 else "float64")
    got = jax.jit(lambda x: es.compute("y[i] = where(x[i] > 0, a, x[i])", x=x, a=number))(x)
    assert np.asarray(got).tobytes() == np.full(2, number, got.dtype).tobytes()


def test_there_is_no_callback_and_no_copy():
    x, w = floats((5, 3, 2), (3, 4))
    batched = jax.jit(jax.vmap(lambda x, w: layer(x, w.T), (2, None)))
    compiled = batched.lower(x, w).compile()
    entry = compiled.as_text().split("ENTRY")[1]
    assert set(re.findall(r"} ([a-z-]+)\(", entry)) == {"parameter", "custom-call"}
    assert re.findall(r'custom_call_target="(\w+)"', entry) == ["einsmith"]
    assert_close(compiled(x, w), np.tanh(np.einsum("bin,io->nbo", x, w) * 0.5))


@pytest.mark.parametrize("kind", [AxisType.Auto, AxisType.Explicit])
def test_sharded_arrays(kind):
    mesh, rows = jax.make_mesh((2,), ("rows",), (kind,)), PartitionSpec("rows")
    x, w = floats((4, 3), (5, 3))
    wanted = jax.jit(jax.value_and_grad(loss_of(jax_layer), BOTH))(x, w)
    by_hand = jax.shard_map(layer, mesh=mesh, in_specs=(rows, PartitionSpec()), out_specs=rows)
    x = jax.device_put(x, NamedSharding(mesh, rows))
    with jax.set_mesh(mesh):
        for f in layer, by_hand:
            assert_close(jax.jit(jax.value_and_grad(loss_of(f), BOTH))(x, w), wanted)


def test_faults_at_run_time_are_xlas_errors():
    gather = jax.jit(lambda x, ids: es.compute("y[s] = x[ids[s]]", x=x, ids=ids))
    with pytest.raises(jax.errors.JaxRuntimeError, match=r"OUT_OF_RANGE.*7"):
        gather(np.ones(3), np.array([0, 7])).block_until_ready()
    assert gather(np.arange(3.0), np.array([0, 2])).tolist() == [0, 2]
    limited = jax.jit(lambda a: es.einsum("ij,jk,kl,li", a, a, a, a, memory_limit=1))
    with pytest.raises(jax.errors.JaxRuntimeError, match="RESOURCE_EXHAUSTED"):
        limited(np.ones((50, 50))).block_until_ready()


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ("0.0.0 einsum buffer 1 2 1 1\ni->i", "traced with einsmith 0.0.0"),
        (f"{es.__version__} einsum buffer 1 two\ni->i", "malformed at 'two'"),
        (f"{es.__version__} einsum buffer 1 2 1 9\ni->i", "too small an operand"),
    ],
)
def test_the_handler_checks_its_description(description, message):
    x = np.ones(2)
    jax.eval_shape(lambda x: es.einsum("i->", x), x)  # which registers it
    with pytest.raises((ValueError, jax.errors.JaxRuntimeError), match=message):
        jax.ffi.ffi_call("einsmith", x)(x, description=description).block_until_ready()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: es.einsum("ij,jk", x, x), ValueError, "3.*2"),
        (lambda x: es.einsum(x, [0, 1], x[:1], [0, 1], strict=True), ValueError, "1"),
        (lambda x: es.einsum("ij", x, dtype="int32"), TypeError, "float64"),
        (lambda x: es.einsum("ij", x, out=np.ones((2, 3))), TypeError, "cannot take out"),
        (lambda x: es.einsum("ij", x, progress=print), TypeError, "cannot take progress"),
        (lambda x: es.einsum("ij", x, strip_exponent=True), TypeError, "take strip_exponent"),
        (lambda x: es.einsum("ij", x, colour=1), TypeError, "unexpected keyword"),
        (lambda x: es.einsum("ij,j", x, np.ma.ones(3)), TypeError, "has a mask"),
        (lambda x: es.einsum("ij", x.astype("float8_e3m4")), TypeError, "float8_e3m4"),
        (lambda x: es.matmul(x, x[:1]), ValueError, "3.*1|1.*3"),
        (lambda x: es.matmul(x, 2.0), ValueError, "matmul"),
        (lambda x: es.tensordot(x, x, ([2], [0])), ValueError, "tensordot"),
        (lambda x: es.compute("y[i,j] = x[i,j] * a", x=x), ValueError, "unknown name 'a'"),
        (lambda x: es.compute("y[i,j] = x[i,j]", x=x, a=1), ValueError, "'a' is not used"),
        (lambda x: es.compute("y[i,j] += 1", y=x), TypeError, "writes to no array"),
        (lambda x: es.plan("y[j<n] = x[0,j]", x=x, n=2)(x, 3), ValueError, "planned as 2"),
        (lambda x: es.plan("ij,ij", x, x)(x), ValueError, "takes 2 operands"),
        (lambda x: es.einsum("ij,", x, "a"), TypeError, "operand 1 has dtype <U1"),
        (lambda x: es.ops.sub(x, 1), TypeError, "traced by JAX.*only einsum"),
        (lambda x: es.plan("ij", x, constants=0), TypeError, "traced by JAX"),
    ],
)
def test_bad_calls_are_refused_in_tracing(call, error, message):
    with pytest.raises(error, match=message):
        jax.eval_shape(call, np.ones((2, 3)))


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_other_platforms_are_refused(platform):
    traced = jax.jit(layer).trace(*floats((2, 3), (4, 3)))
    with pytest.raises(NotImplementedError, match=f"only on the CPU.*compiled for {platform}"):
        traced.lower(lowering_platforms=(platform,))
