"""With PyTorch's tensors, every result has the type that PyTorch gives it."""

import itertools
import operator
from functools import partial

import numpy as np
import pytest
import torch

import einsmith as es

NAMES = "bool uint8 int8 int16 int32 int64 float16 bfloat16 float32 float64 complex64 complex128"
DTYPES = [getattr(torch, name) for name in NAMES.split()]
NUMBERS = [True, 2, 1.5, 2j]
each = pytest.mark.parametrize
# PyTorch gives complex32, of which it warns, where einsmith has complex64.
pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")


def tensor(shape, dtype, seed=0):
    values = 1 + 3 * torch.rand(shape, generator=torch.Generator().manual_seed(seed))
    return (values * (1 + 0.5j) if dtype.is_complex else values).to(dtype)


def check(ours, theirs, *operands):
    """Returns whether PyTorch has that operation for these types."""
    try:
        wanted = theirs(*operands)
    except (RuntimeError, TypeError):
        return False
    got, case = ours(*operands), [getattr(x, "dtype", x) for x in operands]
    dtype = torch.complex64 if wanted.dtype == torch.complex32 else wanted.dtype
    assert got.dtype == dtype, case
    tolerance = {
        "rtol": 0.03 if dtype.itemsize == 2 or dtype != wanted.dtype else 1e-5,
        "atol": 0.03,
    }
    torch.testing.assert_close(got, wanted.to(dtype), **tolerance, msg=str(case))
    return True


def program(form):
    def run(*operands):
        named = dict(zip("ab", operands, strict=False))
        elements = [f"{name}[...]" if torch.is_tensor(x) else name for name, x in named.items()]
        return es.compute("y[...] = " + form.format(*elements), named)

    return run


@pytest.fixture(params=[torch.float32, torch.float64, torch.float16], ids=str)
def default_float(request):
    torch.set_default_dtype(request.param)
    yield request.param
    torch.set_default_dtype(torch.float32)


@each(
    ("form", "theirs"),
    [
        ("{} * {}", operator.mul),
        ("{} / {}", operator.truediv),
        ("{} ** {}", operator.pow),
        ("{} < {}", operator.lt),
    ],
)
def test_the_table_of_binary_operators(form, theirs):
    operands = [tensor(shape, dtype) for shape in [(3,), ()] for dtype in DTYPES] + NUMBERS
    pairs = itertools.product(operands[: len(DTYPES)], operands)
    assert sum(check(program(form), theirs, a, b) for a, b in pairs) > 150


def test_tensors_of_no_axes_among_themselves_and_with_numbers():
    scalars = [tensor((), dtype) for dtype in DTYPES]
    pairs = itertools.product(scalars + NUMBERS, scalars)
    assert sum(check(program("{} + {}"), operator.add, a, b) for a, b in pairs) > 180


@each(
    ("text", "theirs"),
    [
        ("y[i] = sqrt(x[i])", torch.sqrt),
        ("y[i] = exp(x[i])", torch.exp),
        ("y[i] = rcp(x[i])", torch.reciprocal),
        ("y[i] = abs(x[i])", torch.abs),
        ("y[i] = floor(x[i])", torch.floor),
        ("y[i] = conj(x[i])", torch.conj),
        ("y[i] = x[i] / 2", lambda x: x / 2),
        ("y[i] = x[i] * 0.5", lambda x: x * 0.5),
        ("y[i] = x[i] ** 0.5", lambda x: x**0.5),
        ("y[i] = where(x[i] != 0, 0.5, 1)", lambda x: torch.where(x != 0, 0.5, 1)),
        ("y[] = sum[i](x[i])", torch.sum),
        ("y[] = prod[i](x[i])", torch.prod),
        ("y[] = max[i](x[i])", torch.amax),
        ("y[] = mean[i](x[i])", lambda x: x.sum() / 3),
        ("y[i] = x[i] / sum[j](f64(abs(x[j])))", lambda x: x / x.abs().double().sum()),
        ("s = sum[j](x[j] != 0); y[i] = x[i] * s", lambda x: x * (x != 0).sum()),
    ],
)
def test_functions_and_reductions(text, theirs, default_float):
    vectors = [tensor((3,), dtype) for dtype in DTYPES]
    assert sum(check(lambda x: es.compute(text, x=x), theirs, x) for x in vectors) >= 9


def test_positions_keep_their_precision_until_they_meet_a_tensor(default_float):
    x = torch.ones(3, dtype=torch.float64)
    wanted = torch.arange(3, dtype=torch.float64) / 10
    assert torch.equal(es.compute("y[i] = x[i] * (i / 10)", x=x), wanted)
    assert es.compute("y[i] = x[i] * (i / 10)", x=x.int()).dtype == default_float


def test_operators_follow_the_default_float(default_float):
    x = torch.arange(3)
    assert check(es.ops.sub, torch.sub, x, 0.1) and check(es.ops.rsub, torch.rsub, x, 0.1)
    assert check(es.ops.where, torch.where, x > 0, 0.1, 2)


@each("subscripts", ["ij->", "ij->i", "ii->", "ij->ji", "ij,ij->ij", "ij,k->ik", "ij,jk->ik"])
def test_einsum_widens_the_sums_that_pytorch_widens(subscripts):
    terms = subscripts.split("->")[0].split(",")
    for dtype in [*DTYPES[: DTYPES.index(torch.float16)], torch.float32]:
        operands = [tensor((150,) * len(term), dtype) for term in terms]
        done = check(
            lambda *x: es.einsum(subscripts, *x), lambda *x: torch.einsum(subscripts, *x), *operands
        )
        assert done or dtype == torch.bool


def test_products_promote_as_pytorch_does():
    for first, second in itertools.product(DTYPES, DTYPES):
        a, b, scalar = tensor((2, 2), first), tensor((2, 2), second, 1), tensor((), second)
        dtype = torch.promote_types(first, second)
        wanted = (a[:, :, None] * b).sum(1, dtype=dtype)
        for got in (
            es.einsum("ij,jk", a, b),
            es.einsum("[0,1],[1,2]->[0,2]", a, b),
            es.matmul(a, b),
            es.tensordot(a, b, 1),
            es.plan("ij,jk", a, b)(a, b),
        ):
            torch.testing.assert_close(got, wanted, rtol=0.02, atol=0)
        done = check(*(partial(one.einsum, "ij,->ij") for one in (es, torch)), a, scalar)
        assert done or (first == torch.bfloat16 and second.is_complex)


def test_every_route_has_the_same_rules():
    import dask.array as da

    counts, x = torch.full((300, 2), 1, dtype=torch.uint8), torch.ones(2)
    wide = counts.long()
    assert es.einsum("ij->", counts.to_sparse()).item() == 600
    assert es.einsum("ij,j", wide.to_sparse(), x).dtype == torch.float32
    assert es.einsum("ij,j", wide.to_sparse(), x.half()).dtype == torch.float16
    assert es.einsum("ij,j", wide, x.numpy()).dtype == torch.float32
    assert es.einsum("ij,j", wide, da.ones(2, dtype="float32")).dtype == np.float32
    assert es.einsum("ij,j", wide, x.requires_grad_()).dtype == torch.float32
    assert es.einsum("ij->", es.transpose(es.Tensor(counts))).numpy() == 600
    assert torch.vmap(lambda column: es.einsum("i->", column))(counts.T).tolist() == [300, 300]
    assert es.einsum("ij->", counts.numpy()).dtype == np.uint8


@each("planned_with", [torch.from_numpy, np.asarray])
def test_a_plan_follows_the_operands_of_each_call(planned_with):
    x = np.ones(300, np.uint8)
    total = es.plan("i->", planned_with(x), slices="i")
    mean = es.plan("y[] = mean[i](x[i])", x=planned_with(x))
    with es.Queue() as queue:
        for run in (lambda plan, x: plan(x)), lambda plan, x: queue.submit(plan, x).result():
            assert (run(total, x), run(total, torch.from_numpy(x)).item()) == (44, 300)
            assert run(mean, x).dtype == np.float64
            assert run(mean, torch.from_numpy(x)).dtype == torch.float32


def test_destinations_take_what_pytorchs_take():
    x, y = torch.ones(3, dtype=torch.uint8), torch.zeros((), dtype=torch.uint8)
    assert es.compute("y[] += sum[i](x[i])", x=x, y=y).item() == 3
    assert es.einsum("i->", x, out=y).item() == 3
    with pytest.raises(TypeError, match="only through a cast"):
        es.compute("y[] = mean[i](x[i])", x=x, y=y)
    with pytest.raises(TypeError, match="under the rule 'no'"):
        es.einsum("i,i", x, torch.ones(3), casting="no")
