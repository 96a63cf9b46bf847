"""A two-site DMRG step on the Heisenberg chain, which conserves the total spin along z.

    python examples/dmrg.py [BOND DIMENSION] [SITES]

The chain grows from its middle, two sites at a time, and each step starts from a random state. The
last step is also run by symmray, on its packed arrays, which are its fastest. A step finds the
lowest state of the two new sites, splits it, and takes the sites into the two environments. Both
leave the split, an SVD, to symmray.
"""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import symmray as sr

import einsmith as es
from timing import race, require_agreement

LANCZOS_STEPS = 40

# Charges are twice the spin. The Hamiltonian's bond holds what has been applied on its left:
# S-, nothing, Sz, a whole term, or S+.
SITE = sr.BlockIndex({-1: 1, 1: 1})
LINK = sr.BlockIndex({-2: 1, 0: 3, 2: 1})
LOWERED, NOTHING, SZ, DONE, RAISED = range(5)


def hamiltonian() -> Any:
    """w[left link, new spin, old spin, right link]"""
    up, z = np.array([[0.0, 0.0], [1.0, 0.0]]), np.diag([-0.5, 0.5])
    w = np.zeros((5, 2, 2, 5))
    w[NOTHING, :, :, NOTHING] = w[DONE, :, :, DONE] = np.eye(2)
    for link, first, second in (LOWERED, up.T, up / 2), (SZ, z, z), (RAISED, up, up.T / 2):
        w[NOTHING, :, :, link], w[link, :, :, DONE] = first, second
    links, spins = [-2, 0, 0, 0, 2], [-1, 1]
    array = sr.U1Array.from_dense(w, [links, spins, spins, links], [False, False, True, True])
    return array.copy_with(blocks={key: x for key, x in array.blocks.items() if x.any()})


def end_of_chain(link: Any, holds: int) -> Any:
    """An environment is e[new bond, link, old bond]."""
    bond = sr.BlockIndex({0: 1})
    return sr.U1Array([bond, link, bond.conj()], 0, {(0, 0, 0): np.eye(5)[holds, None, 1:4, None]})


def random_state(left: Any, right: Any) -> Any:
    indices = [left.indices[0], SITE, SITE, right.indices[0]]
    return sr.U1Array.random(indices, charge=0, seed=0)


def lowest_state(apply: Callable[[Any], Any], start: Any) -> tuple[float, Any]:
    """By Lanczos's recurrence, on vectors that hold all blocks in turn."""
    basis = np.zeros((min(LANCZOS_STEPS, start.size), start.size))
    projected = np.zeros((len(basis), len(basis)))
    vector, norm, count = start, np.linalg.norm(start), 0
    while count < len(basis) and norm > 1e-7:
        np.divide(vector, norm, out=basis[count])
        vector = apply(basis[count])
        for n in range(count, max(count - 2, -1), -1):
            projected[count, n] = basis[n] @ vector
            vector -= projected[count, n] * basis[n]
        norm, count = np.linalg.norm(vector), count + 1
    energies, states = np.linalg.eigh(projected[:count, :count])
    return energies[0], states[:, 0] @ basis[:count]


def split(state: Any, bond: int) -> tuple[Any, Any]:
    """The isometries u[left bond, spin, new bond] and v[new bond, spin, right bond]."""
    u, _, v = state.fuse((0, 1), (2, 3)).svd_truncated(max_bond=bond, absorb=None)
    return u.unfuse_all(), v.unfuse_all()


def our_step(left: Any, w: Any, right: Any, start: Any, bond: int) -> tuple[float, Any, Any]:
    # symmray drops the charges that an array does not use, so the full indices are passed along.
    a, b = left.indices[0], right.indices[0]
    left = es.sparse.from_symmray(left, [a, LINK, a])
    right = es.sparse.from_symmray(right, [b, LINK, b])
    w = es.sparse.from_symmray(w, [LINK, SITE, SITE, LINK])
    state = es.sparse.from_symmray(start, [a, SITE, SITE, b])

    # The state's blocks are views of one vector, so that it is never built again.
    values = np.concatenate([block.ravel() for block in state.blocks.values()])
    blocks, end = {}, 0
    for key, block in state.blocks.items():
        blocks[key], end = values[end : end + block.size].reshape(block.shape), end + block.size
    state = es.sparse.block_tensor(state.sections, blocks, charges=state.charges)

    def apply(vector: Any) -> Any:
        values[:] = vector
        image = es.einsum("xwa,astb,wusv,vrtz,yzb->xury", left, state, w, w, right).blocks
        return np.concatenate([image[key].ravel() for key in blocks])

    energy, values[:] = lowest_state(apply, values.copy())
    u, v = split(state.to_symmray("U1", start.duals), bond)
    u_dual, v_dual = u.duals[2], v.duals[0]
    u = es.sparse.from_symmray(u, [a, SITE, u.indices[2]])
    v = es.sparse.from_symmray(v, [v.indices[0], SITE, b])
    left = es.einsum("xwa,xuy,wusv,asb->yvb", left, u, w, u)
    right = es.einsum("yzb,xry,vrtz,atb->xva", right, v, w, v)
    return (
        energy,
        left.to_symmray("U1", [not u_dual, True, u_dual]),
        right.to_symmray("U1", [not v_dual, False, v_dual]),
    )


def their_step(left: Any, w: Any, right: Any, start: Any, bond: int) -> tuple[float, Any, Any]:
    left, w, right, state = (array.to_packed() for array in (left, w, right, start))

    def apply(vector: Any) -> Any:
        x = sr.tensordot(left, state.copy_with(data=vector), ([2], [0]))
        x = sr.tensordot(x, w, ((1, 2), (0, 2)))
        x = sr.tensordot(x, w, ((4, 1), (0, 2)))
        return sr.tensordot(x, right, ((4, 1), (1, 2))).data

    energy, values = lowest_state(apply, state.data)
    u, v = split(state.copy_with(data=values), bond)
    left = sr.tensordot(sr.tensordot(left, u, ([2], [0])), w, ((1, 2), (0, 2)))
    right = sr.tensordot(sr.tensordot(right, v, ([2], [2])), w, ((1, 3), (3, 2)))
    return (
        energy,
        sr.tensordot(u.conj(), left, ((0, 1), (0, 2))).transpose((0, 2, 1)),
        sr.tensordot(v.conj(), right, ((2, 1), (0, 3))).transpose((0, 2, 1)),
    )


def main(bond: int = 400, sites: int = 40) -> None:
    w, threads = hamiltonian(), es.get_num_threads()
    left, right = end_of_chain(LINK.conj(), NOTHING), end_of_chain(LINK, DONE)
    for _ in range(sites // 2 - 1):
        _, left, right = our_step(left, w, right, random_state(left, right), bond)
    start = random_state(left, right)
    print(f"the state has shape {start.shape}, and {start.num_blocks} blocks")

    def ours() -> tuple[float, Any, Any]:
        es.set_num_threads(threads)  # symmray's pool sets it to 1, through threadpoolctl
        return our_step(left, w, right, start, bond)

    def theirs() -> tuple[float, Any, Any]:
        return their_step(left, w, right, start, bond)

    # The environments depend on the signs that an SVD picks, but their norms do not.
    got, wanted = ([energy, a.norm(), b.norm()] for energy, a, b in (ours(), theirs()))
    print(f"the energy of {sites // 2 * 2} sites is {got[0]:.10f}")
    require_agreement(np.abs(np.divide(got, wanted) - 1).max(), 1e-6)
    race(ours, "symmray", theirs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
