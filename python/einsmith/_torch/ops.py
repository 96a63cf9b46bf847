"""The operators of `einsmith.ops` on tensors that need a gradient.

The native operator gives the values. Where there is no slope, a rule chooses as PyTorch does.
"""

import functools
import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from einsmith import _native
from einsmith._torch import by_rule, check_usable, private, sparse
from einsmith._torch.by_rule import Known, Pullback, Rule
from einsmith._torch.entry_points import as_tensor, is_sparse, unpacked
from einsmith._torch.sparse import factor

Arguments: TypeAlias = dict[str, Any]
Axes: TypeAlias = tuple[int, ...]
# From a call's arguments, which the native operator has accepted: its pullback.
Derivative: TypeAlias = Callable[[Arguments], Pullback]


def wide(x: Tensor) -> Tensor:
    """Halves compute in float32."""
    return x.float() if x.is_floating_point() and x.element_size() < 4 else x


def total(x: Tensor, axes: Axes) -> Tensor:
    """PyTorch takes no axes to mean all."""
    return x.sum(axes, keepdim=True) if axes else x


def axes_of(dim: Any, rank: int) -> Axes:
    if dim is None or isinstance(dim, bool):
        dim = ()
    listed = dim if hasattr(dim, "__len__") and getattr(dim, "ndim", None) != 0 else [dim]
    axes = tuple(operator.index(axis) % max(rank, 1) for axis in listed)
    return axes if axes and rank else tuple(range(rank))


def axes_except(dim: Any, rank: int) -> Axes:
    return tuple(axis for axis in range(rank) if dim == -1 or axis != operator.index(dim) % rank)


def with_axes(reduced: Tensor, x: Tensor, axes: Axes) -> Tensor:
    """With the size 1 along the axes of `x` that were reduced."""
    return wide(reduced).reshape([1 if n in axes else size for n, size in enumerate(x.shape)])


# Elementwise operators and `addmm`


def of_sub(given: Arguments) -> Pullback:
    return lambda n, _, seeds: -factor(given["alpha"]) * seeds[0] if n else seeds[0]


def of_clone(_: Arguments) -> Pullback:
    return lambda n, known, seeds: seeds[0]


def of_where(_: Arguments) -> Pullback:
    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        return torch.where(known[0].bool(), *((seeds[0], 0) if n == 1 else (0, seeds[0])))

    return pull


def of_frexp(_: Arguments) -> Pullback:
    def pull(_: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        return seeds[0] / known[2].to(wide(seeds[0]).dtype).exp2()

    return pull


def of_vander(given: Arguments) -> Pullback:
    def pull(_: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        powers, seed = (wide(x if given["increasing"] else x.flip(1)) for x in (known[1], seeds[0]))
        exponents = torch.arange(powers.shape[1], device=powers.device)[1:]
        return (seed[:, 1:] * exponents * powers[:, :-1].conj()).sum(1)

    return pull


def of_addmm(given: Arguments) -> Pullback:
    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        seed, scale = seeds[0], factor(given["alpha" if n else "beta"])
        if n:  # the `dtype` keeps autocast away
            a, b = (seed, known[2].mH) if n == 1 else (known[1].mH, seed)
            seed = _native.matmul(a, b, dtype=seed.dtype)
        return seed if scale == 1 else scale * seed

    return pull


# Reductions


def of_var(given: Arguments) -> Pullback:
    """And of `var_mean`."""
    dim, unbiased, correction = given["dim"], given["unbiased"], given["correction"]
    if correction is None:
        correction = dim if isinstance(dim, bool) else True if unbiased is None else unbiased

    def pull(_: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        x, axes = wide(known[0]), axes_of(dim, known[0].ndim)
        count = math.prod(x.shape[axis] for axis in axes)
        terms = []
        if seeds[0] is not None:
            distances = x - x.mean(axes, keepdim=True)
            freedom = count - float(correction)
            # Without degrees of freedom, PyTorch has one answer with a `dim`, and another without.
            if freedom <= 0 and (dim is None or isinstance(dim, bool) or not x.ndim):
                slopes = torch.where(distances == 0, math.nan, math.inf)
            else:
                slopes = distances * (2 / freedom if freedom else math.inf)
            terms.append(with_axes(seeds[0], x, axes) * slopes)
        if len(seeds) > 1 and seeds[1] is not None:
            terms.append(with_axes(seeds[1], x, axes) / count)
        return functools.reduce(operator.add, terms)

    return pull


def slopes_of_norm(x: Tensor, norms: Tensor, p: float, axes: Axes) -> Tensor:
    if p == 0 or not x.numel():
        return torch.zeros_like(x)
    if p == 1:
        return x.sgn()
    if abs(p) > 2**64:
        sizes = x.detach().abs()
        extreme = (sizes.amax if p > 0 else sizes.amin)(axes, keepdim=True) if axes else sizes
        is_chosen = (sizes == extreme) | sizes.isnan()
        return x.sgn() * is_chosen / total(is_chosen, axes)
    # Powers of these shares stay in range. No branch that is dropped holds a NaN, which a second
    # derivative would keep.
    is_flat = norms == 0 if p >= 2 else (norms == 0) | ((x == 0) & ~norms.isnan())
    shares = x / norms.masked_fill(norms == 0, 1)
    if p == 2:
        return shares.masked_fill(is_flat, 0)
    shares = shares.masked_fill(is_flat, 1)
    slopes = shares * shares.abs() ** (p - 2) if p > 2 else shares.sgn() * shares.abs() ** (p - 1)
    return slopes.masked_fill(is_flat, 0)


def of_vector_norm(p: Any, find_axes: Callable[[int], Axes]) -> Pullback:
    def pull(_: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        x, axes = wide(known[0]), find_axes(known[0].ndim)
        x = x.to(torch.promote_types(x.dtype, known[1].dtype))
        power = 2.0 if p is None or isinstance(p, str) else float(p)
        slopes = slopes_of_norm(x, with_axes(known[1], x, axes), power, axes)
        return with_axes(seeds[0], x, axes) * slopes

    return pull


def of_nuclear_norm(given: Arguments) -> Pullback:
    def pull(_: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        x, axes = wide(known[0]), axes_of(given["dim"], known[0].ndim)
        left, _, right = torch.linalg.svd(x.movedim(axes, (-2, -1)), full_matrices=False)
        slopes = _native.matmul(left, right, dtype=x.dtype).movedim((-2, -1), axes)
        return with_axes(seeds[0], x, axes) * slopes

    return pull


def of_norm(given: Arguments) -> Pullback:
    """And of `frobenius_norm`."""
    if isinstance(p := given.get("p"), str) and p == "nuc":
        return of_nuclear_norm(given)
    return of_vector_norm(p, functools.partial(axes_of, given["dim"]))


def of_norm_except_dim(given: Arguments) -> Pullback:
    return of_vector_norm(given["pow"], functools.partial(axes_except, given["dim"]))


# Weight normalisation


def is_per_slice(g: Tensor, v: Tensor, dim: Any) -> bool:
    """Whether the gains belong to the slices of `v`, whichever axis of `g` they lie along."""
    if not v.ndim or dim not in (0, v.ndim - 1) or v.is_complex():
        return False
    return bool(g.numel() == v.shape[dim] and (g.numel() == 1 or g.numel() in g.shape))


def of_weight_norm(given: Arguments) -> Pullback:
    """And of `weight_norm_interface`."""
    dim = given["dim"]

    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        v, g, axes = wide(known[0]), wide(known[1]), axes_except(dim, known[0].ndim)
        norms = with_axes(differentiate("norm_except_dim", {"v": v, "pow": 2, "dim": dim}), v, axes)
        unit = v / norms
        seed = torch.zeros_like(v) if seeds[0] is None else wide(seeds[0])
        is_fused = is_per_slice(g, v, dim)
        if n == 1:
            slopes = seed * unit.conj()
            return total(slopes, axes).reshape(g.shape) if is_fused else slopes
        of_unit = (seed * (with_axes(g, v, axes) if is_fused else g.conj())).sum_to_size(v.shape)
        gradient = (of_unit - unit * total(unit.conj() * of_unit, axes).real) / norms
        if len(seeds) > 1 and seeds[1] is not None:
            return gradient + unit * with_axes(seeds[1], v, axes)
        return gradient

    return pull


def of_weight_norm_backward(given: Arguments) -> Pullback:
    """Its results are `gain * (w - along * unit)` and `along`."""

    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        w, v = wide(known[0]), wide(known[1])
        axes = axes_except(given["dim"], v.ndim)
        norms = with_axes(known[3], v, axes)
        gain, unit = with_axes(known[2], v, axes) / norms, v / norms
        along = total(w * unit, axes)
        first = torch.zeros_like(v) if seeds[0] is None else wide(seeds[0])
        second = 0 if seeds[1] is None else with_axes(seeds[1], v, axes)
        of_along = second - gain * total(first * unit, axes)
        if n == 0:
            return gain * first + of_along * unit
        of_unit = of_along * w - gain * along * first
        if n == 1:
            return of_unit / norms
        of_gain = total(first * (w - along * unit), axes)
        own = of_gain if n == 2 else -(of_gain * gain + total(of_unit * unit, axes))
        return (own / norms).reshape(known[n].shape)

    return pull


# For each operator: its derivative, the parameters that take tensors, and what the derivative reads
# among those and the results.
RULES: dict[str, tuple[Derivative, str, tuple[int, ...]]] = {
    "sub": (of_sub, "input other", ()),
    "rsub": (of_sub, "other input", ()),
    "clone": (of_clone, "input", ()),
    "where": (of_where, "condition input other", (0,)),
    "s_where": (of_where, "condition input other", (0,)),
    "frexp": (of_frexp, "input", (2,)),
    "vander": (of_vander, "x", (1,)),
    "addmm": (of_addmm, "input mat1 mat2", (1, 2)),
    "var": (of_var, "input", (0,)),
    "var_mean": (of_var, "input", (0,)),
    "norm": (of_norm, "input", (0, 1)),
    "frobenius_norm": (of_norm, "input", (0, 1)),
    "nuclear_norm": (of_nuclear_norm, "input", (0,)),
    "norm_except_dim": (of_norm_except_dim, "v", (0, 1)),
    "weight_norm": (of_weight_norm, "v g", (0, 1)),
    "weight_norm_interface": (of_weight_norm, "v g", (0, 1)),
    "weight_norm_interface_backward": (
        of_weight_norm_backward,
        "grad_w saved_v saved_g saved_norms",
        (0, 1, 2, 3),
    ),
}


def is_array(value: Any) -> bool:
    return value is not None and not isinstance(value, int | float | complex | np.generic)


def differentiate(name: str, given: Arguments) -> Any:
    derivative, names, reads = RULES[name]
    parameters = names.split()
    present = [n for n, parameter in enumerate(parameters) if is_array(given[parameter])]
    # The rule counts among all the parameters, and autograd only among those that have tensors.
    everything = [*present, len(parameters), len(parameters) + 1]
    others = {key: value for key, value in given.items() if key not in parameters}
    numbers = {key: given[key] for key in parameters if not is_array(given[key])}

    def run(*inputs: Tensor) -> Any:
        tensors = {parameters[n]: x for n, x in zip(present, inputs, strict=True)}
        return getattr(_native.ops, name)(**others, **numbers, **tensors)

    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        spread = dict(zip(everything, known, strict=False))
        whole = [*map(spread.get, range(everything[-1] + 1))]
        return derivative(others)(present[n], whole, seeds)

    rule = Rule(run, pull, [everything.index(n) for n in reads if n in everything])
    return unpacked(by_rule.apply(rule, [as_tensor(given[parameters[n]]) for n in present]))


# PyTorch makes these views itself, to follow what is written through them. The native operator
# first checks the call, on an array that it does not read.


def layout_like(x: Tensor) -> Any:
    return np.lib.stride_tricks.as_strided(np.zeros(1, np.int8), x.shape, x.stride())


def unsqueeze(input: Tensor, dim: Any) -> Tensor:
    _native.ops.unsqueeze(layout_like(input), dim)
    return input.unsqueeze(operator.index(dim))


def unsafe_view(input: Tensor, size: Any) -> Tensor:
    return input.view(_native.ops.unsafe_view(layout_like(input), size).shape)


def unbind(input: Tensor, dim: Any) -> Any:
    _native.ops.unbind(layout_like(input), dim)
    return input.unbind(operator.index(dim))


def zeros_like(input: Tensor, **options: Any) -> Any:
    with private.outside_transforms():
        model = torch.empty_strided(
            input.shape, input.stride(), dtype=input.dtype, device=input.device
        )
        return _native.ops.zeros_like(model, **options)


WITHOUT_RULE: dict[str, Callable[..., Any]] = {
    "unsqueeze": unsqueeze,
    "unsafe_view": unsafe_view,
    "unbind": unbind,
    "positive": lambda input: input,
    "zero_": lambda input: input.zero_(),
    "zeros_like": zeros_like,
}


@functools.cache
def parameters_of(name: str) -> tuple[str, ...]:
    return tuple(inspect.signature(getattr(_native.ops, name)).parameters)


@by_rule.outside_graphs
def call_operator(name: str, values: Sequence[Any]) -> Any:
    """The native operators call it, with a value for each parameter."""
    if name in sparse.OPERATORS:
        return sparse.OPERATORS[name](*values)
    if name not in RULES and name not in WITHOUT_RULE:
        return NotImplemented
    given = dict(zip(parameters_of(name), values, strict=True))
    arrays = RULES[name][1].split() if name in RULES else ["input"]
    if given.get("out") is not None or (name == "where" and given["input"] is None):
        return NotImplemented
    for key, value in given.items():
        if key not in arrays:
            if isinstance(value, Tensor):
                check_usable(value, f"{name}: {key}")
        elif is_sparse(value) or isinstance(value, _native.Tensor):
            return NotImplemented
        elif is_array(value):
            _native._refuse_richer(name, key, value)
    return differentiate(name, given) if name in RULES else WITHOUT_RULE[name](**given)
