"""Derivatives of calls on block tensors. Autograd sees each block as a tensor of its own.

An einsum is linear in each operand, so each derivative is an einsum on blocks again. That gives the
higher orders.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from einsmith import _adapters, _foreign, _native
from einsmith._native.sparse import BlockTensor, block_tensor
from einsmith._torch import by_rule, private
from einsmith._torch.entry_points import as_tensor

Operand: TypeAlias = Any  # a block tensor of PyTorch's blocks, or a dense tensor
Path: TypeAlias = Sequence[Sequence[int]]


def tensors_in(operand: Operand) -> list[Tensor]:
    if isinstance(operand, BlockTensor):
        return [*map(as_tensor, operand._arrays())]
    return [as_tensor(operand)]


def outline_of(operand: Operand) -> BlockTensor | None:
    """Its keys without its blocks, which only autograd should keep alive. None if it is dense."""
    if not isinstance(operand, BlockTensor):
        return None
    return operand._with_tensors([None] * operand._count())


def filled(outline: BlockTensor | None, tensors: Sequence[Tensor | None]) -> Operand:
    """A block that is None takes no part, so that an infinity beside it makes no NaN."""
    if outline is None:
        return tensors[0]
    if all(tensor is not None for tensor in tensors):
        return outline._with_tensors(tensors)
    pairs = zip(outline._keys(), tensors, strict=True)
    present = {key: tensor for key, tensor in pairs if tensor is not None}
    return block_tensor(outline.sections, present, dtype=outline.dtype, charges=outline.charges)


@dataclasses.dataclass
class Contraction:
    """An einsum apart from its values, which come as one list: each operand's blocks in turn."""

    arguments: Sequence[Any]  # with None for each operand
    options: dict[str, Any]
    outlines: Sequence[BlockTensor | None]
    within: BlockTensor | None  # the only blocks that are wanted
    result: Any = None  # its outline, once it has run

    def parts(self, values: Iterable[Any]) -> list[list[Any]]:
        rest = iter(values)
        counts = (1 if outline is None else outline._count() for outline in self.outlines)
        return [[*itertools.islice(rest, count)] for count in counts]

    def operands(self, tensors: Iterable[Tensor]) -> list[Operand]:
        return [*map(filled, self.outlines, self.parts(tensors))]

    def with_operands(self, operands: Sequence[Operand]) -> list[Any]:
        return _adapters.with_operands(self.arguments, operands)


@by_rule.outside_graphs
def contract(
    arguments: Sequence[Any], options: dict[str, Any], within: BlockTensor | None
) -> BlockTensor:
    operands = _adapters.operands_of(arguments)
    bare = _adapters.with_operands(arguments, [None] * len(operands))
    call = Contraction(bare, options, [*map(outline_of, operands)], within)
    blocks = EinsmithBlockEinsum.apply(call, *itertools.chain(*map(tensors_in, operands)))
    result: BlockTensor = call.result._with_tensors(blocks)
    return result


def path_towards(path: Path, count: int, leaf: int, extra: int) -> Path:
    """The same tree with its root at `leaf`, whose place the seed takes, so that a gradient keeps
    the order of its einsum. So many `extra` operands follow the others, and are multiplied last."""
    live, merges = list(range(count)), []
    for made, positions in enumerate(path, count + extra):
        merges.append([live[n] for n in positions])
        live = [tensor for tensor in live if tensor not in merges[-1]] + [made]
    steps: list[list[int]] = []
    order = list(range(count + extra))

    def join(tensors: Sequence[int], name: int) -> None:
        steps.append([order.index(tensor) for tensor in tensors])
        order[:] = [tensor for tensor in order if tensor not in tensors] + [name]

    above, siblings = leaf, []
    for made, tensors in enumerate(merges, count + extra):
        if above in tensors:
            siblings += [tensor for tensor in tensors if tensor != above]
            above = made
        else:
            join(tensors, made)
    for tensor in [*reversed(siblings), *range(count, count + extra)]:
        join([leaf, tensor], leaf)
    return steps


def conjugate(operand: Operand) -> Operand:
    if not operand.dtype.is_complex:
        return operand
    return filled(outline_of(operand), [tensor.conj() for tensor in tensors_in(operand)])


class Gradients:
    """Of one call, for one seed."""

    def __init__(self, call: Contraction, operands: Sequence[Operand], seed: BlockTensor) -> None:
        arguments = call.with_operands(operands)
        # The true shape may have more elements than a dense tensor can.
        network = _adapters.network_of(arguments, lambda x: [min(n, 2) for n in x.shape])
        _, self.terms, self.output = network
        with torch.no_grad():
            path, _ = _native.einsum_path(*arguments, optimize=call.options.get("optimize", True))
        self.path: Any = path[1:]
        self.operands, self.seed = [*map(conjugate, operands)], seed

    def of(self, n: int) -> list[Tensor | None]:
        """For each tensor of operand n. None stands for zeros."""
        own, term = self.operands[n], self.terms[n]
        operands, terms = [*self.operands], [*self.terms]
        operands[n], terms[n] = self.seed, self.output
        # The gradient is the same all along a label that only this operand has.
        known = {label for labels in terms for label in labels}
        for label, size in dict(zip(term, own.shape, strict=True)).items():
            if label not in known:
                operands.append(torch.ones((), dtype=self.seed.dtype).expand(size))
                terms.append([label])
        count = len(self.operands)
        path = path_towards(self.path, count, n, len(operands) - count)
        arguments = [*itertools.chain(*zip(operands, terms, strict=True)), term]
        gradient = contract(arguments, {"optimize": path}, outline_of(own))
        if isinstance(own, BlockTensor):
            return [*map(gradient._find, own._keys())]
        return [gradient.to_dense()]


class EinsmithBlockEinsum(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(call: Contraction, *tensors: Tensor) -> tuple[Tensor, ...]:
        operands = call.operands(x.clone() if private.is_zero_tensor(x) else x for x in tensors)
        result = _native._einsum_within(call.within, *call.with_operands(operands), **call.options)
        call.result = outline_of(result)
        return tuple(result._arrays())

    @staticmethod
    def setup_context(context: Any, arguments: Sequence[Any], results: Sequence[Tensor]) -> None:
        context.call, *tensors = arguments
        context.forms = [(x.shape, x.dtype) for x in results]
        context.set_materialize_grads(False)
        context.save_for_backward(*tensors)
        context.save_for_forward(*tensors)

    @staticmethod
    def backward(context: Any, *seeds: Tensor | None) -> tuple[Tensor | None, ...]:
        call, saved = context.call, context.saved_tensors
        gradients = Gradients(call, call.operands(saved), filled(call.result, seeds))
        is_wanted = context.needs_input_grad[1:]
        found: list[Tensor | None] = []
        for n, flags in enumerate(call.parts(is_wanted)):
            found += gradients.of(n) if any(flags) else [None] * len(flags)

        def fitted(gradient: Tensor | None, x: Tensor) -> Tensor:
            if gradient is None:
                return x.new_zeros(x.shape)
            return by_rule.fitted(gradient, (x.shape, x.dtype, x.device))

        triples = zip(found, saved, is_wanted, strict=True)
        return None, *(fitted(gradient, x) if flag else None for gradient, x, flag in triples)

    @staticmethod
    def jvp(context: Any, _: None, *tangents: Tensor | None) -> tuple[Tensor | None, ...]:
        call = context.call
        if not (call.result.dtype.is_floating_point or call.result.dtype.is_complex):
            return (None,) * len(context.forms)
        totals = [torch.zeros(shape, dtype=dtype) for shape, dtype in context.forms]
        # PyTorch turns forward mode off here, which would lose the tangents of an outer `jvp`.
        with private.set_forward_mode(True):
            saved = context.saved_tensors
            operands = call.operands(forward_ad.unpack_dual(x, level=0).primal for x in saved)
            for n, own in enumerate(call.parts(tangents)):
                if all(tangent is None for tangent in own):
                    continue
                moved = [*operands[:n], filled(call.outlines[n], own), *operands[n + 1 :]]
                term = contract(call.with_operands(moved), call.options, call.within)
                pairs = zip(totals, map(term._find, call.result._keys()), strict=True)
                totals = [total if block is None else total + block for total, block in pairs]
        return tuple(totals)

    @staticmethod
    def vmap(_: Any, axes: Any, call: Contraction, *tensors: Tensor) -> tuple[Any, Any]:
        def run(item: Sequence[Tensor]) -> Any:
            return EinsmithBlockEinsum.apply(call, *item)

        results = by_rule.map_items("an einsum of block tensors", run, tensors, axes[1:])
        return results, (0,) * len(results)


# The native module calls the rest.


def einsum(*arguments: Any, **options: Any) -> BlockTensor:
    for n, operand in enumerate(_adapters.operands_of(arguments)):
        if not isinstance(operand, BlockTensor):
            _native._refuse_richer("einsum", f"operand {n}", operand)
            _foreign.refuse_sparse(operand, f"einsum: operand {n}")
    return contract(arguments, options, None)


def to_dense(tensor: BlockTensor) -> Any:
    blocks = tensor._arrays()
    if _native._are_plain(blocks):
        return tensor._to_plain_dense()
    outline, keys = tensor._with_tensors([None] * len(blocks)), tensor._keys()
    starts = [[0, *itertools.accumulate(sizes)] for sizes in tensor.sections]

    def pull(n: int, _: by_rule.Known, seeds: Sequence[Tensor]) -> Tensor:
        pairs = zip(starts, keys[n], strict=True)
        return seeds[0][tuple(slice(own[number], own[number + 1]) for own, number in pairs)]

    rule = by_rule.Rule(lambda *own: outline._with_tensors(own)._to_plain_dense(), pull)
    return by_rule.apply(rule, blocks)[0]
