"""The MP2 correlation energy of a chain of water molecules, beside PySCF's.

    python examples/mp2.py [MOLECULES]

Both start from the same two-electron integrals, in memory and without their symmetry.
"""

import sys
from typing import Any

from pyscf import gto, mp, scf

import einsmith as es
from timing import race, require_agreement

# The integrals over orbitals are made in four steps, whose order einsmith finds.
ENERGY = """
    g[i,a,j,b] = sum[p,q,r,s](eri[p,q,r,s] * occ[p,i] * vir[q,a] * occ[r,j] * vir[s,b])
    t[i,a,j,b] = g[i,a,j,b] / (low[i] + low[j] - high[a] - high[b])
    energy[] = sum[i,a,j,b](t[i,a,j,b] * (2 * g[i,a,j,b] - g[i,b,j,a]))
"""
WATER = [("O", 0.0, 0.0), ("H", 0.757, 0.587), ("H", -0.757, 0.587)]


def main(molecules: int = 4) -> None:
    atoms = [(name, (3.0 * n, y, z)) for n in range(molecules) for name, y, z in WATER]
    molecule = gto.M(atom=atoms, basis="cc-pvdz", verbose=0)
    field = scf.RHF(molecule).run()
    eri = field._eri = molecule.intor("int2e")
    filled = molecule.nelectron // 2
    print(f"{molecule.nao} orbitals, {filled} of them occupied")

    def ours() -> Any:
        orbitals, levels = field.mo_coeff, field.mo_energy
        occupied = {"occ": orbitals[:, :filled], "low": levels[:filled]}
        return es.compute(ENERGY, occupied, eri=eri, vir=orbitals[:, filled:], high=levels[filled:])

    def theirs() -> Any:
        return solver.kernel(eris=solver.ao2mo(), with_t2=False)[0]

    solver = mp.MP2(field)
    print(f"the correlation energy is {ours():.10f} hartree")
    require_agreement(abs(ours() - theirs()), 1e-8)
    race(ours, "PySCF", theirs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
