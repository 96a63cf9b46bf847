"""One amplitude of a random quantum circuit on a grid, under a memory limit, beside cotengra.

    python examples/circuit.py [SIDE [LAYERS [KIBIBYTES]]]

Each finds its own order, and slices it. The searches are timed apart from the contractions.
"""

import sys
import time
from typing import Any

import cotengra as ctg
import numpy as np

import einsmith as es
from timing import race, require_agreement


def random_circuit(side: int, layers: int) -> tuple[list[Any], list[list[int]]]:
    """The tensors of <0...0|C|0...0>, and their labels. A gate is a random two-qubit unitary."""
    rng = np.random.default_rng(0)
    zero = np.array([1, 0], "complex64")
    wires = list(range(side * side))
    tensors, labels = [zero] * len(wires), [[wire] for wire in wires]
    grid = np.reshape(wires, (side, side))
    for layer in range(layers):
        lines = grid if layer % 2 == 0 else grid.T
        start = layer // 2 % 2
        for a, b in zip(lines[:, start:-1:2].flat, lines[:, start + 1 :: 2].flat, strict=True):
            unitary = np.linalg.qr(rng.normal(size=(4, 4)) + 1j * rng.normal(size=(4, 4))).Q
            tensors.append(unitary.astype("complex64").reshape(2, 2, 2, 2))
            new = max(wires) + 1
            labels.append([new, new + 1, wires[a], wires[b]])
            wires[a], wires[b] = new, new + 1
    return tensors + [zero] * len(wires), labels + [[wire] for wire in wires]


def main(side: int = 5, layers: int = 11, kibibytes: int = 16384) -> None:
    tensors, labels = random_circuit(side, layers)
    limit = kibibytes << 10
    print(f"{side * side} qubits, {len(tensors)} tensors, at most {kibibytes} KiB")

    start = time.perf_counter()
    operands = [part for pair in zip(tensors, labels, strict=True) for part in pair]
    plan = es.plan(*operands, [], memory_limit=limit)
    middle = time.perf_counter()
    search = ctg.HyperOptimizer(
        methods=["greedy"], minimize="combo", max_repeats=64, optlib="random", parallel=False
    )
    shapes = [tensor.shape for tensor in tensors]
    tree = ctg.array_contract_tree(labels, [], shapes=shapes, optimize=search)
    tree.subtree_reconfigure_(minimize="combo")
    # cotengra bounds one tensor, and a step holds three.
    tree.slice_and_reconfigure_(target_size=limit // 8 // 3, minimize="combo")
    print(f"einsmith plans {plan.num_slices} slices in {middle - start:.1f} s")
    print(f"cotengra plans {tree.nslices} slices in {time.perf_counter() - middle:.1f} s")

    amplitude = plan(*tensors)
    print(f"the amplitude is {amplitude:.4e}, in {plan.workspace_bytes} bytes")
    require_agreement(abs(amplitude / tree.contract(tensors) - 1), 1e-3)
    race(lambda: plan(*tensors), "cotengra", lambda: tree.contract(tensors))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
