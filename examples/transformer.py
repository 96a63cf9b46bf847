"""A causal transformer block, forward and backward, beside the same in PyTorch's own operators.

python examples/transformer.py [BATCH [LENGTH [WIDTH]]]
"""

import sys
from typing import Any

import torch
from torch.nn import functional

import einsmith as es
from timing import race, require_agreement

HEAD = 64
NORM = """
    m[b,t] = mean[c](x[b,t,c])
    r[b,t] = rcp(sqrt(mean[c]((x[b,t,c] - m[b,t]) ** 2) + 1e-5))
    y[b,t,c] = (x[b,t,c] - m[b,t]) * r[b,t] * gain[c]
"""
SOFTMAX = """
    s[b,h,t,u] = where(u <= t, scores[b,h,t,u] * scale, -inf)
    e[b,h,t,u] = exp(s[b,h,t,u] - max[v](s[b,h,t,v]))
    p[b,h,t,u] = e[b,h,t,u] / sum[v](e[b,h,t,v])
"""
MERGE = "y[b,t,c] = x[b,t,c] + sum[h,d](a[b,h,t,d] * out[h,d,c])"
FEED = "y[b,t,c] = x[b,t,c] + sum[f](swish(z[b,t,f]) * down[f,c])"


# A gradient makes again what it needs of its program. So each product whose result is needed there
# is a call of its own, and PyTorch keeps that result.
def our_block(x: Any, gains: Any, qkv: Any, out: Any, up: Any, down: Any) -> Any:
    q, k, v = es.einsum("btc,nhdc->nbhtd", es.compute(NORM, x=x, gain=gains[0]), qkv)
    weights = es.compute(SOFTMAX, scores=es.einsum("bhtd,bhud->bhtu", q, k), scale=HEAD**-0.5)
    x = es.compute(MERGE, x=x, a=es.einsum("bhtu,bhud->bhtd", weights, v), out=out)
    z = es.einsum("btc,fc->btf", es.compute(NORM, x=x, gain=gains[1]), up)
    return es.compute(FEED, x=x, z=z, down=down)


def their_block(x: Any, gains: Any, qkv: Any, out: Any, up: Any, down: Any) -> Any:
    mixed = functional.linear(functional.layer_norm(x, x.shape[2:], gains[0]), qkv.flatten(0, 2))
    q, k, v = mixed.unflatten(2, qkv.shape[:3]).permute(2, 0, 3, 1, 4)
    a = functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    x = x + a.transpose(1, 2).flatten(2) @ out.flatten(0, 1)
    z = functional.linear(functional.layer_norm(x, x.shape[2:], gains[1]), up)
    return x + functional.silu(z) @ down


def main(batch: int = 8, length: int = 256, width: int = 512) -> None:
    torch.manual_seed(0)
    heads, wide = max(width // HEAD, 1), 4 * width
    shapes = [(3, heads, HEAD, width), (heads, HEAD, width), (wide, width), (wide, width)]
    weights = [torch.randn(shape) / width**0.5 for shape in shapes]
    inputs = [torch.randn(batch, length, width), 1 + torch.rand(2, width), *weights]
    seed = torch.randn(batch, length, width)
    for tensor in inputs:
        tensor.requires_grad_()

    def step(block: Any) -> list[Any]:
        result = block(*inputs)
        return [result.detach(), *torch.autograd.grad(result, inputs, seed)]

    pairs = zip(step(our_block), step(their_block), strict=True)
    require_agreement(max(float((a - b).norm() / b.norm()) for a, b in pairs), 1e-4)
    race(lambda: step(our_block), "PyTorch", lambda: step(their_block))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
