"""Products with a sparse operand, on tensors that need a gradient.

Only the stored values vary, so a sparse operand is a fixed pattern and a dense tensor of values,
whose first axis has the label `ENTRY`. A product is linear in each dense tensor, and each of its
gradients is a product with the same pattern.
"""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor

from einsmith import _adapters, _native, _sparse_types
from einsmith._native.sparse import SparseTensor
from einsmith._program import is_optimizer, native
from einsmith._torch import by_rule, check_usable, private
from einsmith._torch.by_rule import Known, Pullback, Rule
from einsmith._torch.differentiable import apply_keeping
from einsmith._torch.entry_points import as_tensor, index_program, is_sparse, unpacked
from einsmith._torch.program import Tensors

Term: TypeAlias = list[int]
ENTRY, UNIT = -1, -2
LAYOUTS = (torch.strided, torch.sparse_coo, torch.sparse_csr)


def factor(number: Any) -> Any:
    """What a gradient is multiplied by, for a product with this number."""
    return (number.item() if hasattr(number, "item") else number).conjugate()


def indices_of(pattern: SparseTensor) -> np.ndarray[Any, Any]:
    with private.outside_transforms():
        return np.asarray(pattern.to_sparse_coo().indices())


def pattern_of(indices: np.ndarray[Any, Any], shape: Sequence[int]) -> SparseTensor:
    return _native.sparse.sparse_coo_tensor(indices, np.zeros(indices.shape[1], bool), shape)


def with_values(pattern: SparseTensor, values: Tensor) -> SparseTensor:
    """The values may have other dense axes than the pattern's own."""
    sizes = pattern.shape[: pattern.sparse_dim()]
    values = values.detach().resolve_conj().resolve_neg()
    if pattern.layout == "sparse_csr" and values.ndim == 1:
        parts = pattern.crow_indices(), pattern.col_indices()
        return _native.sparse.sparse_csr_tensor_unsafe(*parts, values, sizes)
    entries = pattern.to_sparse_coo()
    return _native.sparse.sparse_coo_tensor_with_dims_and_tensors(
        len(sizes),
        values.ndim - 1,
        (*sizes, *values.shape[1:]),
        entries.indices(),
        values,
        is_coalesced=entries.is_coalesced(),
    )


def split(operand: Any, name: str) -> tuple[SparseTensor, Tensor]:
    """Its pattern and its values, coalesced. They are copies, unless PyTorch watches for writes."""
    with private.outside_transforms():
        if isinstance(operand, Tensor):
            if operand.layout == torch.sparse_coo:
                operand = operand.coalesce()
            # PyTorch cannot conjugate a view of a CSR tensor.
            values = operand.values().clone() if operand.is_complex() else operand.values()
            return _sparse_types.adopt(operand.detach(), name), values
        own = operand if isinstance(operand, SparseTensor) else _sparse_types.from_scipy(operand)
        own = _native.ops.clone(own.coalesce() if own.layout == "sparse_coo" else own)
        return own, torch.from_numpy(np.asarray(own.values()))


def gathered(gradient: Tensor, pattern: SparseTensor) -> Tensor:
    """Its elements at the entries of the pattern. Any that it lacks are 0."""
    indices = torch.tensor(indices_of(pattern))
    if gradient.layout == torch.strided or gradient.sparse_dim() != len(indices):
        return gradient.to_dense()[tuple(indices)]
    own, values = split(gradient, "a sparse result's gradient")
    if torch.equal(stored := torch.tensor(indices_of(own)), indices):
        return values
    both, sizes = torch.cat([indices, stored], 1), pattern.shape[: len(indices)]
    if (
        sizes and math.prod(sizes) < 2**63
    ):  # single numbers are sorted many times faster than columns
        keys: Any = sum(index * math.prod(sizes[axis + 1 :]) for axis, index in enumerate(both))
        distinct, places = keys.unique(return_inverse=True)
    else:
        distinct, places = both.unique(dim=1, return_inverse=True)
    sums = values.new_zeros(distinct.shape[-1], *values.shape[1:])
    return sums.index_add(0, places[pattern.nnz :], values)[places[: pattern.nnz]]


class EinsmithSparse(torch.autograd.Function):  # type: ignore[misc]
    """Puts values on a pattern. The gradient of PyTorch's own constructor of CSR is dense."""

    @staticmethod
    def forward(pattern: SparseTensor, values: Tensor) -> Tensor:
        return _native.ops.clone(with_values(pattern, values).to_torch())

    @staticmethod
    def setup_context(context: Any, arguments: Sequence[Any], _: Tensor) -> None:
        context.pattern = arguments[0]

    @staticmethod
    def backward(context: Any, seed: Tensor) -> tuple[None, Tensor]:
        return None, gathered(seed, context.pattern)


@dataclass(slots=True)
class Product:
    """An einsum of the pattern, with a 1 at each entry, and of dense tensors."""

    pattern: SparseTensor
    labels: Term  # the pattern's, which are distinct
    terms: list[Term]
    output: Term
    sizes: dict[int, int]

    def run(self, *tensors: Tensor) -> Tensor:
        """Sparse values are never halves."""
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in tensors], torch.float32)
        einsum = functools.partial(_native.einsum, dtype=dtype, casting="unsafe")
        pairs = list(zip(tensors, self.terms, strict=True))

        def listed(of_entries: bool) -> list[Any]:
            chosen = [pair for pair in pairs if (ENTRY in pair[1]) == of_entries]
            return [item for x, term in chosen for item in (x, numbered(term))]

        def numbered(term: Sequence[int]) -> Term:
            return [label - UNIT for label in term]

        def labels_in(terms: Sequence[Term]) -> Term:
            return [label for label in dict.fromkeys(itertools.chain(*terms)) if label != ENTRY]

        inner = labels_in([term for term in self.terms if ENTRY in term])
        if listed(True):
            values = einsum(*listed(True), numbered([ENTRY, *inner]), order="C")
        else:
            values = torch.ones(self.pattern.nnz, dtype=dtype)
        own = [with_values(self.pattern, values), numbered([*self.labels, *inner])]
        present = {*self.labels, *labels_in(self.terms)}
        kept = [label for label in labels_in([self.output]) if label in present]
        if ENTRY in self.output:
            result = einsum(*own, *listed(False), numbered([*self.labels, *kept])).values()
            kept = [ENTRY, *kept]
        else:
            result = einsum(*own, *listed(False), numbered(kept))
            result = result.to_dense() if isinstance(result, SparseTensor) else result
        if kept == self.output:
            return result
        # The output repeats labels, or has some along which it does not vary.
        spread = [label for label in dict.fromkeys(self.output) if label not in kept]
        result = result.expand([self.sizes[label] for label in (*spread, *kept)])
        return einsum(result, numbered([*spread, *kept]), numbered(self.output), order="C")

    def gradient(self, n: int, tensors: Tensors, seed: Tensor) -> Tensor:
        terms = [self.output, *self.terms[:n], *self.terms[n + 1 :]]
        others = [x.conj() for x in (*tensors[:n], *tensors[n + 1 : len(self.terms)])]
        product = Product(self.pattern, self.labels, terms, self.terms[n], self.sizes)
        seed = seed.reshape([self.sizes[label] for label in self.output])
        return by_rule.apply(product.rule(product.run), [seed, *others])[0]

    def rule(self, run: Callable[..., Any]) -> Rule:
        def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
            return self.gradient(n, known, seeds[0])

        return Rule(run, pull, range(len(self.terms)) if len(self.terms) > 1 else ())


def with_only_sparse_axes(pattern: SparseTensor) -> SparseTensor:
    """It has an entry for each element of the values, in their order."""
    indices = indices_of(pattern)
    entry, *inner = np.indices((pattern.nnz, *pattern.shape[len(indices) :]))
    return pattern_of(np.vstack([indices[:, entry.ravel()], *map(np.ravel, inner)]), pattern.shape)


def on_diagonals(pattern: SparseTensor, labels: Term) -> tuple[SparseTensor, Term, Tensor]:
    """A pattern of at least one axis and no repeated label, its labels, and the entries kept."""
    indices = indices_of(pattern)
    first = [labels.index(label) for label in labels]
    [entries] = np.nonzero((indices == indices[first]).all(0))
    axes = sorted(set(first))
    chosen = indices[axes][:, entries] if axes else np.zeros((1, len(entries)), np.int64)
    kept = pattern_of(chosen, [pattern.shape[axis] for axis in axes] or [1])
    return kept, [labels[axis] for axis in axes] or [UNIT], torch.from_numpy(entries)


def network_of(arguments: Sequence[Any]) -> _adapters.Network:
    """A sparse tensor's true shape need not fit in 64 bits, so it serves only for an error."""
    shapes = [tuple(one.shape) for one in _adapters.operands_of(arguments)]
    small = [tuple(min(size, 2) for size in shape) for shape in shapes]
    with contextlib.suppress(ValueError):
        network = _native._network(*_adapters.with_operands(arguments, small))
        sizes = {
            pair for own in zip(network[1], shapes, strict=True) for pair in zip(*own, strict=True)
        }
        if len(sizes) == len(dict(sizes)):
            return network
    return _native._network(*_adapters.with_operands(arguments, shapes))


def can_have_gradients(operands: Sequence[Any]) -> bool:
    """The native function refuses other calls."""
    for one in operands:
        layout = getattr(one, "layout", None)
        if one is None or isinstance(one, _native.Tensor):
            return False
        if isinstance(layout, torch.layout) and layout not in LAYOUTS:
            return False
    return True


def are_taken(operands: Sequence[Any], place: int) -> bool:
    """Whether only that one is sparse, and the result can have a gradient."""
    places = [n for n, one in enumerate(operands) if is_sparse(one)]
    return places == [place] and can_have_gradients(operands)


@dataclass(slots=True)
class Several:
    """An einsum of dense tensors, of which those with a pattern are the values on it."""

    patterns: list[SparseTensor | None]
    terms: list[Term]
    output: Term
    onto: SparseTensor | None = None  # the result is the values at these entries

    def operands(self, tensors: Tensors) -> list[Any]:
        pairs = zip(self.patterns, tensors, strict=True)
        return [x if pattern is None else with_values(pattern, x) for pattern, x in pairs]

    def run(self, *tensors: Tensor) -> Tensor:
        dtype = functools.reduce(torch.promote_types, [x.dtype for x in tensors], torch.float32)
        listed = itertools.chain(*zip(self.operands(tensors), self.terms, strict=True))
        result = _native.einsum(*listed, self.output, dtype=dtype, casting="unsafe")
        if self.onto is not None:
            return gathered(result.to_torch(), self.onto)
        return result.to_dense() if isinstance(result, SparseTensor) else result

    def rule(self, run: Callable[..., Any]) -> Rule:
        def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
            # Ones in the operand's place supply its labels, and keep only its entries.
            ones = torch.ones((), dtype=seeds[0].dtype).expand(known[n].shape)
            tensors = [ones if k == n else x.conj() for k, x in enumerate(known[: len(self.terms)])]
            patterns, terms = [*self.patterns, self.onto], [*self.terms, self.output]
            product = Several(patterns, terms, self.terms[n], self.patterns[n])
            return by_rule.apply(product.rule(product.run), [*tensors, seeds[0]])[0]

        return Rule(run, pull, range(len(self.terms)))


def einsum_of_several(arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    patterns: list[SparseTensor | None] = []
    tensors = []
    # A repeated operand is split once, or PyTorch would add CSR gradients, which leaks memory.
    known: dict[int, tuple[SparseTensor | None, Any]] = {}
    for n, one in enumerate(operands := _adapters.operands_of(arguments)):
        if id(one) not in known:
            known[id(one)] = split(one, f"einsum: operand {n}") if is_sparse(one) else (None, one)
        pattern, values = known[id(one)]
        if pattern is not None and pattern.dense_dim() > 0:
            pattern, values = with_only_sparse_axes(pattern), values.reshape(-1)
        patterns.append(pattern)
        tensors.append(as_tensor(values))
    shaped = [x if own is None else own for own, x in zip(patterns, tensors, strict=True)]
    network = network_of(_adapters.with_operands(arguments, shaped))
    product = Several(patterns, *_adapters.with_broadcasts_labelled(network)[1:])
    is_csr = all(is_compressed(one) for one in operands if is_sparse(one))

    def run(*values: Tensor) -> Any:
        whole = _adapters.with_operands(arguments, product.operands(values))
        result = _native.einsum(*whole, **options)
        if not isinstance(result, SparseTensor):
            return result
        is_matrix = result.ndim == result.sparse_dim() == 2
        product.onto = result = result.to_sparse_csr() if is_csr and is_matrix else result
        return result.values()

    [result] = by_rule.apply(product.rule(run), tensors)
    return result if product.onto is None else EinsmithSparse.apply(product.onto, result)


def is_compressed(operand: Any) -> bool:
    layout = getattr(operand, "layout", None) or operand.format
    return layout in (torch.sparse_csr, "sparse_csr", "csr", "csc")


@by_rule.outside_graphs
def einsum(arguments: Sequence[Any], options: dict[str, Any]) -> Any:
    operands = _adapters.operands_of(arguments)
    place = [*map(is_sparse, operands)].index(True)
    if not can_have_gradients(operands):
        return NotImplemented
    if not are_taken(operands, place):
        return einsum_of_several(arguments, options)
    whole, stored = split(operands.pop(place), f"einsum: operand {place}")
    dense = [*map(as_tensor, operands)]

    def arguments_with(operand: Any, tensors: Tensors) -> list[Any]:
        return _adapters.with_operands(arguments, [*tensors[:place], operand, *tensors[place:]])

    # The entries must be those of the native function, in its order, to serve a sparse result.
    network = network_of(arguments_with(whole, dense))
    pattern, values, own = whole, stored, network[1][place]
    labels, inner = own[: whole.sparse_dim()], own[whole.sparse_dim() :]
    if len(set(inner) - {*labels, _adapters.BROADCAST}) < len(inner):
        pattern, values = with_only_sparse_axes(whole), stored.reshape(-1)
        if _adapters.BROADCAST in inner:
            options = {name: value for name, value in options.items() if name != "optimize"}
    _, terms, output = _adapters.with_broadcasts_labelled(network)
    sizes = {UNIT: 1}
    for term, one in zip(terms, [*dense[:place], whole, *dense[place:]], strict=True):
        sizes.update(zip(term, one.shape, strict=True))
    own = terms.pop(place)
    labels, inner = own[: pattern.sparse_dim()], own[pattern.sparse_dim() :]
    if not labels or len(set(labels)) < len(labels):
        pattern, labels, entries = on_diagonals(pattern, labels)
        values = values[entries]
    sizes[ENTRY] = pattern.nnz
    product = Product(pattern, labels, [[ENTRY, *inner], *terms], output, sizes)
    found: list[SparseTensor] = []

    def run(_: Tensor, *tensors: Tensor) -> Any:
        result = _native.einsum(*arguments_with(with_values(whole, stored), tensors), **options)
        if not isinstance(result, SparseTensor):
            return result
        found.append(result)
        product.output = [ENTRY, *(label for label in output if label not in labels)]
        return result.values()

    [result] = by_rule.apply(product.rule(run), [values, *dense])
    return EinsmithSparse.apply(found[0], result) if found else result


@by_rule.outside_graphs
def compute(text: str, given: dict[str, Any], options: dict[str, Any]) -> Any:
    """The program is rewritten to one of dense tensors, which has the gradients of any other."""
    values = [*given.values()]
    is_seen = _native._is_differentiated(values) or private.are_transforms_active()
    if not is_seen or not can_have_gradients(values) or is_optimizer(options.get("optimize")):
        return NotImplemented
    forms: list[Any] = []
    for name, value in given.items():
        if is_sparse(value):
            pattern, given[name] = split(value, f"compute: {name!r}")
            forms.append(pattern)
        else:
            forms.append((value.shape, value.dtype) if isinstance(value, Tensor) else value)
    plain = _native._plain_options(False, options) if options else ()
    program = index_program(text, plain, torch.get_default_dtype())
    rewritten, indices, patterns = native(program).on_entries(forms)
    program = program.then("rewritten", rewritten)
    given |= {name: torch.tensor(array) for name, array in indices.items()}
    values = [given[name] for name in native(program).inputs]
    outline = _native._outline_of_values(values)
    results = apply_keeping(program, values, outline, options.get("progress"))
    pairs = zip(patterns, results, strict=True)
    return unpacked([x if own is None else EinsmithSparse.apply(own, x) for own, x in pairs])


# The products of `einsmith.sparse`. Their labels are those of "ij,jk->ik".

ROW, SUMMED, COLUMN = range(3)


def is_taken(name: str, arrays: dict[str, Any], place: int, **numbers: Any) -> bool:
    for what, value in arrays.items():
        if not is_sparse(value):
            _native._refuse_richer(name, what, value)
    for what, value in numbers.items():
        if isinstance(value, Tensor):
            check_usable(value, f"{name}: {what}")
    return are_taken([*arrays.values()], place)


def matrix_product(pattern: SparseTensor, dense: Tensor) -> Product:
    rows, summed = pattern.shape
    sizes = {ENTRY: pattern.nnz, ROW: rows, SUMMED: summed, COLUMN: dense.shape[1]}
    return Product(pattern, [ROW, SUMMED], [[ENTRY], [SUMMED, COLUMN]], [ROW, COLUMN], sizes)


def with_addend(product: Callable[[Known], Product], beta: Any, alpha: Any) -> Pullback:
    """Of `beta * addend + alpha * product`, whose first input is the addend."""

    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        gradient = product(known).gradient(n - 1, known[1:], seeds[0]) if n else seeds[0]
        return gradient * factor(alpha if n else beta)

    return pull


def addmm(mat: Any, mat1: Any, mat2: Any, beta: Any, alpha: Any) -> Any:
    if not is_taken("addmm", {"mat": mat, "mat1": mat1, "mat2": mat2}, 1, beta=beta, alpha=alpha):
        return NotImplemented
    pattern, stored = split(mat1, "addmm: mat1")

    def run(addend: Tensor, values: Tensor, dense: Tensor) -> Any:
        return _native.sparse.addmm(addend, with_values(pattern, values), dense, beta, alpha)

    pull = with_addend(lambda known: matrix_product(pattern, known[2]), beta, alpha)
    return by_rule.apply(Rule(run, pull, (1, 2)), [as_tensor(mat), stored, as_tensor(mat2)])[0]


def sampled_addmm(input: Any, mat1: Any, mat2: Any, beta: Any, alpha: Any, out: Any) -> Any:
    arrays = {"input": input, "mat1": mat1, "mat2": mat2}
    if out is not None or not is_taken("sampled_addmm", arrays, 0, beta=beta, alpha=alpha):
        return NotImplemented
    pattern, stored = split(input, "sampled_addmm: input")

    def run(values: Tensor, a: Tensor, b: Tensor) -> Any:
        operand = with_values(pattern, values)
        return _native.sparse.sampled_addmm(operand, a, b, beta, alpha).values()

    def product(known: Known) -> Product:
        (rows, summed), columns = known[1].shape, known[2].shape[1]
        sizes = {ENTRY: pattern.nnz, ROW: rows, SUMMED: summed, COLUMN: columns}
        return Product(pattern, [ROW, COLUMN], [[ROW, SUMMED], [SUMMED, COLUMN]], [ENTRY], sizes)

    rule = Rule(run, with_addend(product, beta, alpha), (1, 2))
    [values] = by_rule.apply(rule, [stored, as_tensor(mat1), as_tensor(mat2)])
    return EinsmithSparse.apply(pattern, values)


def hspmm(mat1: Any, mat2: Any, out: Any) -> Any:
    if out is not None or not is_taken("hspmm", {"mat1": mat1, "mat2": mat2}, 0):
        return NotImplemented
    pattern, stored = split(mat1, "hspmm: mat1")
    found: list[SparseTensor] = []

    def run(values: Tensor, dense: Tensor) -> Any:
        found.append(_native.sparse.hspmm(with_values(pattern, values), dense))
        return found[-1].values()

    def pull(n: int, known: Known, seeds: Sequence[Any]) -> Tensor:
        rows, summed = indices_of(pattern)
        filled, places = np.unique(rows, return_inverse=True)
        compact = pattern_of(np.stack([places, summed]), (len(filled), pattern.shape[1]))
        return matrix_product(compact, known[1]).gradient(n, known, seeds[0])

    [values] = by_rule.apply(Rule(run, pull, (0, 1)), [stored, as_tensor(mat2)])
    return EinsmithSparse.apply(found[0], values)


OPERATORS: dict[str, Callable[..., Any]] = {
    "sparse_addmm": addmm,
    "sampled_addmm": sampled_addmm,
    "hspmm": hspmm,
}
