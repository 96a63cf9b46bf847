"""Matrix products and attention."""

import math

from einsmith._backend.expressions import Expr, call, require, where, wide
from einsmith._backend.operators.pointwise import as_factor, scaled
from einsmith._backend.operators.views import reshaped
from einsmith._backend.positions import Position, reduce, softmax
from einsmith._backend.table import translates
from einsmith._backend.writer import View, Writer


def product(w: Writer, a: View, b: View) -> tuple[list[Position], Expr]:
    batch = [w.loop(size, a.factors[n], b.factors[n]) for n, size in enumerate(a.shape[:-2])]
    i, j = w.loop(a.shape[-2], a.factors[-2]), w.loop(b.shape[-1], b.factors[-1])
    k = w.loop(a.shape[-1], a.factors[-1], b.factors[-2])
    return [*batch, i, j], reduce("sum", [k], a(*batch, i, k) * b(*batch, k, j))


@translates("mm.default bmm.default")
def matmul(w: Writer, a: View, b: View) -> View:
    return w.assign(*product(w, a, b))


@translates("mv dot")
def times_vector(w: Writer, a: View, b: View) -> View:
    rows = reshaped(a, [math.prod(a.shape[:-1]), a.shape[-1]])
    return reshaped(matmul(w, rows, reshaped(b, [b.shape[0], 1])), w.out.shape)


@translates("addmm.default baddbmm.default")
def addmm(w: Writer, bias: View, a: View, b: View, *, beta: float = 1, alpha: float = 1) -> View:
    beta, alpha = as_factor(beta, w.out.dtype), as_factor(alpha, w.out.dtype)
    require(beta != 0 and alpha != 0)  # those leave out their terms, NaN and all
    loops, value = product(w, a, b)
    return w.assign(loops, scaled(value, alpha) + scaled(bias(*loops), beta))


class Attention:
    """Queries' heads may share a head of keys and values."""

    def __init__(
        self,
        w: Writer,
        q: View,
        k: View,
        v: View,
        is_causal: bool,
        mask: View | None,
        scale: float | None,
    ) -> None:
        require(k.shape[2] > 1 and k.shape[:2] == v.shape[:2] and q.shape[0] == k.shape[0])
        self.b, self.i = w.loop(q.shape[0], q.factors[0]), w.loop(q.shape[2], q.factors[2])
        self.shared, self.member = (
            w.loop(k.shape[1], k.factors[1]),
            w.loop(q.shape[1] // k.shape[1]),
        )
        self.j, self.d, self.e = (
            w.loop(k.shape[2], k.factors[2]),
            w.loop(q.shape[3], q.factors[3]),
            w.loop(v.shape[3], v.factors[3]),
        )
        head = self.shared * (q.shape[1] // k.shape[1]) + self.member
        self.query, self.key = [self.b, head, self.i], [self.b, self.shared, self.j]
        self.pair = [*self.query, self.j]
        self.scale = 1 / math.sqrt(q.shape[3]) if scale is None else scale
        terms = q.wide(*self.query, self.d) * k.wide(*self.key, self.d)
        self.scores = reduce("sum", [self.d], terms) * self.scale
        if mask is not None:
            require(mask.dtype.is_floating_point)
            self.scores = self.scores + mask.to(wide(q.dtype), *self.pair)
        if is_causal:
            self.scores = where(self.j.value() <= self.i.value(), self.scores, -math.inf)


@translates("_scaled_dot_product_flash_attention_for_cpu")
def attention(
    w: Writer,
    q: View,
    k: View,
    v: View,
    dropout: float = 0,
    is_causal: bool = False,
    *,
    attn_mask: View | None = None,
    scale: float | None = None,
) -> list[View]:
    require(dropout == 0)
    own, dtype = Attention(w, q, k, v, is_causal, attn_mask, scale), wide(q.dtype)
    weights = w.assign(own.pair, softmax(own.j, own.scores), dtype)
    mixed = reduce("sum", [own.j], weights(*own.pair) * v.wide(*own.key, own.e))
    total = w.assign(own.query, reduce("logsumexp", [own.j], own.scores), dtype)(*own.query)
    return [
        w.assign([*own.query, own.e], mixed, q.dtype),
        w.assign(own.query, where(total.equals(-math.inf), 0, total), dtype),
    ]


@translates("_scaled_dot_product_flash_attention_for_cpu_backward")
def attention_backward(
    w: Writer,
    grad: View,
    q: View,
    k: View,
    v: View,
    y: View,
    total: View,
    dropout: float,
    is_causal: bool,
    *,
    attn_mask: View | None = None,
    scale: float | None = None,
) -> list[View]:
    require(dropout == 0)
    own, dtype = Attention(w, q, k, v, is_causal, attn_mask, scale), wide(q.dtype)
    query, key, pair, d, e = own.query, own.key, own.pair, own.d, own.e
    seed, readers = grad.wide(*query, e), [own.member, own.i]
    weights = w.assign(pair, call("exp", own.scores - total(*query)), dtype)(*pair)
    level = w.assign(query, reduce("sum", [e], seed * y.wide(*query, e)), dtype)(*query)
    pull = reduce("sum", [e], seed * v.wide(*key, e))
    slopes = w.assign(pair, weights * (pull - level) * own.scale, dtype)(*pair)
    return [
        w.assign([*query, d], reduce("sum", [own.j], slopes * k.wide(*key, d)), q.dtype),
        w.assign([*key, d], reduce("sum", readers, slopes * q.wide(*query, d)), q.dtype),
        w.assign([*key, e], reduce("sum", readers, weights * seed), q.dtype),
    ]
