"""The triples correction of CCSD(T) for a chain of water molecules, beside PySCF's.

    python examples/triples.py [MOLECULES]

Both start from the same amplitudes and integrals. Each tensor below has six indices, and the
program runs in 16 MiB because none of them ever exists whole.
"""

import sys
from typing import Any

import numpy as np
from pyscf import cc, gto, scf

import einsmith as es
from timing import race, require_agreement

ENERGY = """
    w[i,j,k,a,b,c] = sum[f](ovvv[i,a,f,b] * t2[k,j,c,f]) - sum[m](ovoo[i,a,j,m] * t2[m,k,b,c])
    p[i,j,k,a,b,c] = (w[i,j,k,a,b,c] + w[i,k,j,a,c,b] + w[j,i,k,b,a,c]
                      + w[j,k,i,b,c,a] + w[k,i,j,c,a,b] + w[k,j,i,c,b,a])
    v[i,j,k,a,b,c] = (p[i,j,k,a,b,c] + ovov[i,a,j,b] * t1[k,c]
                      + ovov[i,a,k,c] * t1[j,b] + ovov[j,b,k,c] * t1[i,a])
    d[i,j,k,a,b,c] = low[i] + low[j] + low[k] - high[a] - high[b] - high[c]
    energy[] = sum[i,j,k,a,b,c]((4 * p[i,j,k,a,b,c] + p[i,j,k,b,c,a] + p[i,j,k,c,a,b])
                                * (v[i,j,k,a,b,c] - v[i,j,k,c,b,a]) / d[i,j,k,a,b,c]) / 3
"""
WATER = [("O", 0.0, 0.0), ("H", 0.757, 0.587), ("H", -0.757, 0.587)]


def main(molecules: int = 2) -> None:
    atoms = [(name, (3.0 * n, y, z)) for n in range(molecules) for name, y, z in WATER]
    field = scf.RHF(gto.M(atom=atoms, basis="cc-pvdz", verbose=0)).run(conv_tol=1e-12)
    solver = cc.CCSD(field).run()
    integrals, filled = solver.ao2mo(), solver.nocc
    print(f"{solver.nmo} orbitals, {filled} of them occupied")
    arguments = {
        "ovvv": integrals.get_ovvv(),
        "ovoo": np.asarray(integrals.ovoo),
        "ovov": np.asarray(integrals.ovov),
        "t1": solver.t1,
        "t2": solver.t2,
        "low": integrals.mo_energy[:filled],
        "high": integrals.mo_energy[filled:],
    }

    def ours() -> Any:
        return es.compute(ENERGY, arguments, memory_limit=16 << 20)

    def theirs() -> Any:
        return solver.ccsd_t(eris=integrals)

    print(f"the triples correction is {ours():.10f} hartree")
    require_agreement(abs(ours() - theirs()), 1e-8)
    race(ours, "PySCF", theirs)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
