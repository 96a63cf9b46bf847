"""The target is chosen once in a process, so each has a process of its own."""

import sys

import pytest

from support import GENERATING, HERE, TARGETS, run_process

# A target gets the same seeds on every host.
SEED_ORDER = ["avx2", "portable4", "portable8", "portable16", "avx512", "neon"]


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("target", TARGETS)
def test_random_expressions_equal_numpy(target, threads):
    count = 1000 if target in GENERATING else 400
    first_seed = 10_000 * SEED_ORDER.index(target) + 1000 * threads
    env = {"EINSMITH_TARGET": target, "EINSMITH_NUM_THREADS": str(threads)}
    done = run_process(sys.executable, HERE / "random_cases.py", first_seed, count, env=env)
    assert done.returncode == 0, f"{done.stdout[:5000]}\nthe last lines:\n{done.stderr[-40:]}"
    assert done.stdout == f"{target}: {count} of {count} cases are right\n"


@pytest.mark.parametrize("target", TARGETS)
def test_odd_forms_of_known_patterns_equal_numpy(target):
    count = 500 if target in GENERATING else 40
    first_seed = 10_000 * SEED_ORDER.index(target)
    env = {"EINSMITH_TARGET": target, "EINSMITH_NUM_THREADS": "3"}
    done = run_process(sys.executable, HERE / "random_patterns.py", first_seed, count, env=env)
    assert done.returncode == 0, f"{done.stdout[:5000]}\nthe last lines:\n{done.stderr[-40:]}"
    assert done.stdout == f"{target}: {count} of {count} cases are right\n"


@pytest.mark.parametrize(("fusion", "threads"), [(1, 1), (1, 3), (0, 2)])
@pytest.mark.parametrize("target", TARGETS)
def test_random_programs_equal_numpy(target, fusion, threads):
    count = 200 if target in GENERATING else 60
    first_seed = 10_000 * SEED_ORDER.index(target) + 1000 * threads
    env = {
        "EINSMITH_TARGET": target,
        "EINSMITH_NUM_THREADS": str(threads),
        "EINSMITH_FUSION": str(fusion),
    }
    done = run_process(sys.executable, HERE / "random_programs.py", first_seed, count, env=env)
    assert done.returncode == 0, f"{done.stdout[:5000]}\nthe last lines:\n{done.stderr[-40:]}"
    assert done.stdout == f"{target}: {count} of {count} cases are right\n"
