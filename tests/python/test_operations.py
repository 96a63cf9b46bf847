"""The five labelled operations, against NumPy."""

import itertools
import sys

import numpy as np
import pytest

import einsmith as es
from einsmith import OperandSpec, Operator
from support import INEXACT_DTYPES, assert_same, run_process, whole_numbers

UNARY = {
    **{name: getattr(np, name) for name in ["sqrt", "exp", "log", "abs", "ceil", "floor", "conj"]},
    **{name: getattr(np, name) for name in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    **{"a" + f: getattr(np, "arc" + f) for f in ["sin", "cos", "tan", "sinh", "cosh", "tanh"]},
    "identity": lambda x: x,
    "neg": np.negative,
    "rcp": np.reciprocal,
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "swish": lambda x: x / (1 + np.exp(-x)),
    "soft_plus": lambda x: np.logaddexp(0, x),
    "soft_sign": lambda x: x / (1 + abs(x)),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}
BINARY = {"add": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


class Case:
    """Random operands, each laid with gaps and in any order of axes into a buffer of its own."""

    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)
        self.dtype = np.dtype(self.pick(INEXACT_DTYPES))
        self.extents = {mode: int(self.pick([1, 2, 3, 5, 17])) for mode in "ijkl"}
        self.extents["i"] = int(self.pick([1, 8, 37]))
        is_real = self.dtype.kind == "f"
        self.unary = ["identity", "neg", "conj", *(["relu", "abs"] if is_real else [])]
        self.binary = list(BINARY) if is_real else ["add", "mul"]
        self.scalars = [0, 1, 2, -0.5, *([] if is_real else [1 - 2j])]

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def some(self, modes):
        return "".join(m for m in self.rng.permutation(list(modes)) if self.rng.random() < 0.7)

    def operand(self, modes):
        extents, strides, size = [self.extents[m] for m in modes], [0] * len(modes), 1
        for axis in self.rng.permutation(len(modes)):
            strides[axis] = size
            size = size * extents[axis] + int(self.pick([0, 0, 3]))
        buffer = whole_numbers(size, self.dtype, self.rng.integers(1000))
        return OperandSpec(buffer, extents, strides, modes)

    def term(self, spec):
        """An operator's name, and its values along the axes i, j, k and l."""
        name = self.pick(self.unary)
        present = "".join(sorted(spec.modes))
        values = np.einsum(f"{spec.modes}->{present}", UNARY[name](view(spec).copy()))
        return name, values.reshape([self.extents[m] if m in present else 1 for m in "ijkl"])

    def check(self, spec, values, call):
        """The call writes these values, and nothing between them."""
        wanted = spec._replace(buf=spec.buf.copy())
        full = np.broadcast_to(values, [self.extents[m] if m in spec.modes else 1 for m in "ijkl"])
        view(wanted)[...] = np.einsum(f"ijkl->{spec.modes}", full)
        assert call() is spec.buf
        assert_same(spec.buf, wanted.buf)


def view(spec):
    strides = [stride * spec.buf.itemsize for stride in spec.stride]
    return np.lib.stride_tricks.as_strided(spec.buf, spec.extent, strides)


def check_random_case(seed):
    case = Case(seed)
    c = case.operand(case.some("ijkl"))
    d = case.pick([c, c._replace(buf=whole_numbers(c.buf.size, case.dtype, 1))])
    alpha, beta, gamma = (case.pick(case.scalars) for _ in range(3))
    inner, outer = case.pick(case.binary), case.pick(case.binary)
    kind = seed % 5
    lacking = [m for m in "ijkl" if m not in c.modes]
    summed = case.some(lacking) if kind >= 3 else ""
    a, b = (case.operand(case.some(c.modes) + summed) for _ in range(2))
    (op_a, x), (op_b, y), (op_c, z) = case.term(a), case.term(b), case.term(c)
    axes = tuple("ijkl".index(m) for m in summed)
    ops = {"op_a": op_a, "op_c": op_c}
    if kind == 0:
        values = BINARY[outer](BINARY[inner](alpha * x, beta * y), gamma * z)
        scalars = (alpha, beta, gamma)
        case.check(
            d,
            values,
            lambda: es.elementwise_trinary(a, b, c, d, *scalars, inner, outer, op_b=op_b, **ops),
        )
    elif kind == 1:
        values = BINARY[outer](alpha * x, gamma * z)
        case.check(d, values, lambda: es.elementwise_binary(a, c, d, alpha, gamma, outer, **ops))
    elif kind == 2:
        case.check(d, alpha * x, lambda: es.permute(a, d, alpha, op_a=op_a))
    elif kind == 3:
        inner = "add" if inner == "mul" and x.size > 6 else inner  # long products are inexact
        values = alpha * BINARY[inner].reduce(x, axes, keepdims=True) + beta * z
        case.check(d, values, lambda: es.reduce(a, c, alpha, beta, inner, d=d, **ops))
    else:
        values = alpha * (x * y).sum(axes, keepdims=True) + beta * z
        case.check(d, values, lambda: es.contract(a, b, c, alpha, beta, d=d, op_b=op_b, **ops))


@pytest.mark.parametrize("target", es.info()["available_targets"])
def test_random_cases(target):
    done = run_process(sys.executable, __file__, env={"EINSMITH_TARGET": target})
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_operators_have_cutensors_numbers():
    numbered = (
        "- identity sqrt add - mul max min relu conj rcp sigmoid tanh - - - - - - - - - exp log "
        "abs neg sin cos tan sinh cosh asin acos atan asinh acosh atanh ceil floor mish swish "
        "soft_plus soft_sign"
    )
    wanted = {name.upper(): n for n, name in enumerate(numbered.split()) if name != "-"}
    assert {op.name: op.value for op in Operator} == {**wanted, "UNKNOWN": 126}
    assert len(UNARY) + len(BINARY) == len(wanted)


@pytest.mark.parametrize("name", UNARY)
def test_each_unary_operator_comes_before_the_scalar(name):
    x = np.linspace(-2.3, 2.9, 41)
    with np.errstate(all="ignore"):
        wanted = -3 * UNARY[name](x)
    got = es.permute((x, "i"), (np.empty(41), "i"), -3, op_a=Operator[name.upper()])
    np.testing.assert_allclose(got, wanted, rtol=1e-13)


@pytest.mark.parametrize("name", ["abs", "rcp", "sqrt", "exp", "log"])
def test_unary_operators_of_complex_numbers(name):
    z = np.array([1 + 2j, -3 + 0.5j, 0.25 - 1j])
    got = es.permute((z, "i"), (np.empty(3, "complex64"), "i"), 1j, op_a=name)
    np.testing.assert_allclose(got, 1j * UNARY[name](z), rtol=1e-6)


@pytest.mark.parametrize("dtype", ["float32", "complex128"])
def test_a_zero_scalar_hides_its_operand(dtype):
    bad = (np.array([np.nan, np.inf, -np.inf], dtype), "i")
    good = (np.array([1, -2, 3], dtype), "i")

    def out():
        return (np.full(3, np.nan, dtype), "i")

    zeros = np.zeros(3, dtype)
    assert_same(es.permute(bad, out(), 0, op_a="exp"), zeros)
    assert_same(es.elementwise_trinary(bad, good, bad, out(), 0, 1, 0), good[0])
    assert_same(es.elementwise_binary(good, bad, out(), 1, 0, "mul"), zeros)
    assert_same(es.reduce(good, out(), 1, 0), good[0])
    assert_same(es.reduce((bad[0], "j"), good, 0, 1, d=out()), good[0])
    assert_same(es.contract((bad[0], "j"), (good[0], "j"), good, 0, 1, d=out()), good[0])
    assert_same(es.contract(good, good, out(), 2, 0), 2 * good[0] ** 2)
    if dtype == "float32":
        assert_same(es.elementwise_binary(good, bad, out(), 1, 0, "max"), np.maximum(good[0], 0))
        assert_same(es.contract(good, good, out(), 1, 1e-60), good[0] ** 2)  # zero once rounded


def allowed_computes(operation, a, b, out):
    """The table of types. The names that mean the same as MIN_F32 and MIN_F64 are left out."""
    single = {"float32", "complex64"}
    if operation == "contract":
        if a == b == out:
            half = {"min_f16", "min_bf16"} if a == "float32" else set()
            return {"min_f32", "tf32", "tf32x3", *half} if a in single else {"min_f32", "min_f64"}
        return {"min_f64"} if ({a, b}, out) == ({"float64", "complex128"}, "complex128") else set()
    if a == b == out:
        return {"min_f32" if a in single else "min_f64"}
    narrowing = [("float64", "float32"), ("complex128", "complex64")]
    converts = (a, out) in narrowing or (operation == "permute" and (out, a) in narrowing)
    return {"min_f64"} if converts and a == b and operation != "reduce" else set()


@pytest.mark.parametrize("operation", ["trinary", "binary", "permute", "reduce", "contract"])
def test_the_table_of_types(operation):
    computes = [None, "min_f32", "min_f64", "min_f16", "min_bf16", "tf32", "tf32x3"]
    for type_a, type_b, type_out in itertools.product(INEXACT_DTYPES, repeat=3):
        if type_a != type_b and operation not in ("trinary", "contract"):
            continue
        allowed = allowed_computes(operation, type_a, type_b, type_out)
        a, b = (np.full(2, 2, type_a), "i"), (np.full(2, 3, type_b), "i")
        for compute in computes:
            c = (np.full(2, 7, type_out), "i")
            function, operands, value = {
                "trinary": (es.elementwise_trinary, (a, b, c, c), 12),
                "binary": (es.elementwise_binary, (a, c, c), 9),
                "permute": (es.permute, (a, c), 2),
                "reduce": (es.reduce, (a, c), 2),
                "contract": (es.contract, (a, b, c), 6),
            }[operation]
            if compute in allowed or (allowed and compute is None):
                function(*operands, compute=compute)
            else:
                value = 7
                with pytest.raises(TypeError, match="not supported"):
                    function(*operands, compute=compute)
            assert_same(c[0], np.full(2, value, type_out))


def test_a_conversion_computes_in_the_wider_type():
    a, c = np.array([1e300, 1 + 2.0**-40]), np.array([0, -1], "float32")
    es.elementwise_binary((a, "i"), (c, "i"), (c, "i"), 1, 1, op_a="sqrt", op_c="identity")
    assert c[1] == np.float32(2.0**-41)
    assert es.permute((a, "i"), (c, "i"), 1e-299)[0] == 10
    assert es.permute((c, "i"), (a, "i"), 1e300, op_a="rcp")[0] == 1e300 * 0.1


def test_a_plan_depends_on_strides_modes_and_overlap():
    buffer, out = np.arange(12.0), np.empty((3, 3))
    for strides, modes in itertools.product([(1, 3), (3, 1), (4, 1)], ["ij", "ji"]):
        a = OperandSpec(buffer, (3, 3), strides, modes)
        assert_same(es.permute(a, (out, "ij")), np.einsum(f"{modes}->ij", view(a)).copy())
    assert_same(
        es.permute(OperandSpec(buffer, (3, 3), modes=[0, 1]), (out, [1, 0])),
        buffer[:9].reshape(3, 3),
    )

    square = whole_numbers((70, 70))
    wanted = 2 * square @ square.T + 3 * square
    assert_same(es.contract((square, "ik"), (square, "jk"), (square.copy(), "ij"), 2, 3), wanted)
    assert_same(es.contract((square, "ik"), (square, "jk"), (square, "ij"), 2, 3), wanted)
    assert_same(es.permute((square, "ij"), (square, "ji")), wanted.T)


def test_an_array_is_taken_as_it_is():
    x = whole_numbers((4, 6))
    for a in x[::-1, ::2], np.broadcast_to(x[0], (3, 6)), x.astype(">f8"), x[:0], x.tolist():
        c = np.ones(2 * len(a), ">f8")[::2]
        es.reduce((a, "ij"), (c, "i"), 1, 1)
        np.testing.assert_array_equal(c, np.sum(a, 1) + 1)
    assert_same(es.reduce((x[:, :0], "ij"), (np.ones(4), "i")), np.zeros(4))
    assert es.reduce((x, "ij"), (np.empty(()), ""), op_reduce="MIN") == x.min()


def test_pytorch_tensors():
    import torch  # the processes of the random cases have no need of it

    z = torch.tensor([1 + 2j, 3j])
    out = torch.empty(2, dtype=z.dtype)
    assert es.permute((z.conj(), "i"), (out, "i"), 2) is out
    assert out.tolist() == [2 - 4j, -6j]


X = np.zeros(64, "float32")
M = X[:6].reshape(2, 3)
READ_ONLY = np.broadcast_to(np.float32(0), (2, 3))
UNALIGNED = X[1:7] if X.ctypes.data % 8 == 0 else X[:6]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (
            ValueError,
            r"A outruns its buffer: .* strides \(1, 32\) need 66 elements, and it has 64",
            lambda c: es.permute(OperandSpec(X, (2, 3), (1, 32), "ij"), c),
        ),
        (
            ValueError,
            "need over 2.63",
            lambda c: es.permute(OperandSpec(X, (2**62, 3), (), "ij"), c),
        ),
        (
            ValueError,
            "B outruns its buffer",
            lambda c: es.permute((M, "ij"), OperandSpec(c[0], (2, 3), (1, 3), "ij")),
        ),
        (
            ValueError,
            "2 extents but 1 stride",
            lambda c: es.permute(OperandSpec(X, (2, 3), (1,), "ij"), c),
        ),
        (ValueError, "A has 2 extents but 3 modes", lambda c: es.permute((M, "ijk"), c)),
        (
            ValueError,
            "mode 'j' .106. of A has stride 0",
            lambda c: es.permute(OperandSpec(X, (2, 3), (1, 0), "ij"), c),
        ),
        (
            ValueError,
            "mode 5 of A has extent -2",
            lambda c: es.permute(OperandSpec(X, (-2,), (), [5]), c),
        ),
        (ValueError, "not dense", lambda c: es.permute(OperandSpec(X[::2], (2, 3), (), "ij"), c)),
        (
            ValueError,
            "limit is 64",
            lambda c: es.permute(OperandSpec(X, [1] * 65, (), range(65)), c),
        ),
        (
            ValueError,
            "overlap",
            lambda c: es.permute((M, "ij"), OperandSpec(c[0], (2, 3), (1, 1), "ij")),
        ),
        (ValueError, "repeated in A", lambda c: es.permute((X.reshape(8, 8)[:2, :2], "ii"), c)),
        (ValueError, "has extent 1 in A and 2 in B", lambda c: es.permute((M[:1], "ij"), c)),
        (
            ValueError,
            "'k' .107. of A is not in the output",
            lambda c: es.elementwise_binary((M, "ik"), c, c),
        ),
        (
            ValueError,
            "of B is neither in A nor in C",
            lambda c: es.contract((M, "ij"), (M, "ik"), c),
        ),
        (
            ValueError,
            r"same modes, but have \(j, i\) and \(i, j\)",
            lambda c: es.reduce((M, "ij"), (M.T, "ji"), d=c),
        ),
        (ValueError, "same strides", lambda c: es.reduce((M, "ij"), (READ_ONLY, "ij"), d=c)),
        (TypeError, "same type", lambda c: es.reduce((M, "ij"), (M.astype(float), "ij"), d=c)),
        (ValueError, "B is read-only", lambda c: es.permute(c, (READ_ONLY, "ij"))),
        (
            ValueError,
            "alignment is 8, but A starts 4 bytes past",
            lambda c: es.permute(OperandSpec(UNALIGNED, (2, 3), (), "ij", 8), c),
        ),
        (
            ValueError,
            "alignment 12 is not a power of two",
            lambda c: es.permute((M, "ij"), c, alignment=12),
        ),
        (TypeError, "A has dtype object", lambda c: es.permute((M.astype(object), "ij"), c)),
        (TypeError, "A is int32", lambda c: es.permute((M.astype("int32"), "ij"), c)),
        (TypeError, "alpha has the imaginary part 2", lambda c: es.permute((M, "ij"), c, 2j)),
        (TypeError, "alpha must be a number", lambda c: es.permute((M, "ij"), c, "2")),
        (
            TypeError,
            "RELU, which does not take complex64",
            lambda c: es.permute((M + 0j, "ij"), (M + 0j, "ij"), op_a="relu"),
        ),
        (
            TypeError,
            "MAX, which does not take complex64",
            lambda c: es.reduce((M + 0j, "ij"), (M + 0j, "ij"), 1, 0, "max"),
        ),
        (
            ValueError,
            "op_a is ADD, but must be a unary",
            lambda c: es.permute((M, "ij"), c, op_a="add"),
        ),
        (
            ValueError,
            "op_ac is EXP, but must be ADD",
            lambda c: es.elementwise_binary(c, c, c, op_ac="exp"),
        ),
        (TypeError, "Operator or its name", lambda c: es.permute((M, "ij"), c, op_a=np.exp)),
        (ValueError, "mode 'β' .946. of A", lambda c: es.permute((M, "iβ"), c)),
        (ValueError, "op_a is 126", lambda c: es.permute((M, "ij"), c, op_a=Operator.UNKNOWN)),
        (ValueError, "no Operator 'sub'", lambda c: es.elementwise_binary(c, c, c, op_ac="sub")),
        (
            ValueError,
            "compute descriptor number 99",
            lambda c: es.permute((M, "ij"), c, compute=99),
        ),
        (TypeError, r"A must be a tuple \(array, modes\)", lambda c: es.permute(M, c)),
        (TypeError, "B is written", lambda c: es.permute(c, (M.tolist(), "ij"))),
    ],
)
def test_a_refusal_says_why_and_writes_nothing(error, message, call):
    c = np.full((2, 3), 7, "float32")
    with pytest.raises(error, match=message):
        call((c, "ij"))
    assert (c == 7).all()


if __name__ == "__main__":
    for seed in range(400):
        print("seed", seed)
        check_random_case(seed)
