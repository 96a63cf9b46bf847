"""Seeded tensor networks of the three kinds on which order searches are usually compared."""

import itertools
import math
import random
from collections import Counter
from dataclasses import dataclass

import opt_einsum


@dataclass
class Network:
    name: str
    inputs: list[list[str]]
    sizes: dict[str, int]

    @property
    def expression(self) -> str:
        return ",".join(map("".join, self.inputs)) + "->"

    @property
    def shapes(self) -> list[tuple[int, ...]]:
        return [tuple(self.sizes[label] for label in term) for term in self.inputs]

    def multiply_adds(self, path: list[tuple[int, ...]]) -> int:
        """One count for every contender's path: the terms of each step."""
        live = [set(term) for term in self.inputs]
        users = Counter(label for term in live for label in term)
        total = 0
        for step in path:
            terms = [live.pop(position) for position in sorted(step, reverse=True)]
            labels = set().union(*terms)
            total += math.prod(self.sizes[label] for label in labels) * max(len(terms) - 1, 1)
            users.subtract(label for term in terms for label in term)
            live.append({label for label in labels if users[label] > 0})
            users.update(live[-1])
        assert len(live) == 1
        return total


def from_bonds(name: str, count: int, bonds: list[tuple[int, ...]], extents: list[int]) -> Network:
    inputs: list[list[str]] = [[] for _ in range(count)]
    labels = [opt_einsum.get_symbol(n) for n in range(len(bonds))]
    for label, bond in zip(labels, bonds, strict=True):
        for tensor in bond:
            inputs[tensor].append(label)
    return Network(name, inputs, dict(zip(labels, extents, strict=True)))


def regular(count: int, degree: int, seed: int) -> Network:
    """A random regular graph, whose bonds have 2 to 4 values."""
    rng = random.Random(seed)
    ends = list(range(count)) * degree
    while True:
        rng.shuffle(ends)
        bonds = [tuple(sorted(ends[n : n + 2])) for n in range(0, len(ends), 2)]
        if len(set(bonds)) == len(bonds) and all(a != b for a, b in bonds):
            extents = [rng.randint(2, 4) for _ in bonds]
            return from_bonds(f"{degree}-regular", count, bonds, extents)


def grid_bonds(sides: tuple[int, ...]) -> list[tuple[int, ...]]:
    sites = {site: n for n, site in enumerate(itertools.product(*map(range, sides)))}
    return [
        (n, sites[neighbour])
        for axis in range(len(sides))
        for site, n in sites.items()
        if (neighbour := (*site[:axis], site[axis] + 1, *site[axis + 1 :])) in sites
    ]


def lattice(sides: tuple[int, ...], seed: int) -> Network:
    """An open lattice with bonds of 2 values, its sites in a random order."""
    bonds = grid_bonds(sides)
    name = "lattice " + "x".join(map(str, sides))
    network = from_bonds(name, math.prod(sides), bonds, [2] * len(bonds))
    random.Random(seed).shuffle(network.inputs)
    return network


def circuit(rows: int, columns: int, depth: int, seed: int) -> Network:
    """One amplitude of a random circuit on a grid of qubits. Each layer has gates on a random
    matching of neighbours; a third of them are diagonal, so that many tensors share a label."""
    rng = random.Random(seed)
    qubits = rows * columns
    bonds = [[qubit] for qubit in range(qubits)]
    wires = list(bonds)
    count = qubits
    for _ in range(depth):
        pairs, busy = grid_bonds((rows, columns)), set[int]()
        rng.shuffle(pairs)
        for pair in pairs:
            if not busy.isdisjoint(pair):
                continue
            busy.update(pair)
            is_diagonal = rng.random() < 1 / 3
            for qubit in pair:
                wires[qubit].append(count)
                if not is_diagonal:
                    wires[qubit] = [count]
                    bonds.append(wires[qubit])
            count += 1
    for qubit, wire in enumerate(wires):
        wire.append(count + qubit)
    name = f"circuit {rows}x{columns}, depth {depth}"
    return from_bonds(name, count + qubits, list(map(tuple, bonds)), [2] * len(bonds))


def suite(seed: int) -> list[Network]:
    lattices = [(2, 5), (4, 5), (7, 7), (10, 10), (4, 4, 4), (16, 16), (6, 6, 6), (31, 32)]
    circuits = [(1, 3, 4), (2, 3, 6), (3, 4, 8), (4, 5, 12), (5, 6, 16), (6, 6, 30), (7, 8, 36)]
    return [
        *(regular(count, 3, seed) for count in (10, 14, 20, 50, 100, 200, 500, 1000)),
        *(regular(count, 4, seed) for count in (12, 30, 100, 300)),
        *(lattice(sides, seed) for sides in lattices),
        *(circuit(*shape, seed) for shape in circuits),
    ]
