"""How the time of `Plan.run` on a local cluster divides between work and overhead.

python benchmarks/cluster.py
"""

import os
import time

import numpy as np
from distributed import Client, get_task_stream

import einsmith as es

NETWORK = "abi,bcj,cdk,dal,ij,kl->"


def main() -> None:
    workers = len(os.sched_getaffinity(0))
    print(f"{workers} workers of one thread; shares are of their whole time")
    print(f"{'slices':>8}{'in process, s':>15}{'cluster, s':>12}{'work':>7}{'overhead':>10}")
    with Client(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        for size in 32, 96, 160:
            rng = np.random.default_rng(0)
            arrays = [rng.random((size,) * len(term)) for term in NETWORK[:-2].split(",")]
            plan = es.plan(NETWORK, *arrays, slices="a")
            wanted = plan(*arrays)
            plan.run(*arrays, client=client)
            start = time.perf_counter()
            plan(*arrays)
            here = time.perf_counter() - start
            with get_task_stream(client) as stream:
                start = time.perf_counter()
                got = plan.run(*arrays, client=client)
                there = time.perf_counter() - start
            assert np.isclose(got, wanted)
            spans = (
                span
                for task in stream.data
                if task["key"].startswith("run_part")
                for span in task["startstops"]
            )
            work = (
                sum(s["stop"] - s["start"] for s in spans if s["action"] == "compute")
                / workers
                / there
            )
            print(f"{plan.num_slices:8}{here:15.3f}{there:12.3f}{work:7.0%}{1 - work:10.0%}")


if __name__ == "__main__":
    main()
