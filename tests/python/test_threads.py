"""Threads, fork, the GIL and Ctrl-C. What could hang or crash has a process of its own."""

import os
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import einsmith as es
from support import assert_same, run_python, whole_numbers

# Hours of work on a few bytes: it ends only by being interrupted.
ENDLESS_CALLS = [
    'es.einsum("ij,jk", ramp(256, 2**30), ramp(256, 2**30).T)',
    'es.einsum("ij,ij", ramp(256, 2**40), ramp(256, 2**40))',
    'es.einsum("ij,jk", ramp(64, 2**34, "int64"), ramp(64, 2**34, "int64").T)',
]
RAMP = """
def ramp(rows, columns, dtype="float64"):
    return np.broadcast_to(np.arange(rows, dtype=dtype)[:, None], (rows, columns))
"""


def run_with_ramp(source, **env):
    return run_python(RAMP + textwrap.dedent(source), env)


def test_thread_count_can_be_set():
    before = es.get_num_threads()
    try:
        es.set_num_threads(5)
        assert es.get_num_threads() == es.info()["threads"] == 5
    finally:
        es.set_num_threads(before)


@pytest.mark.parametrize(
    ("env", "threads"),
    [({"EINSMITH_NUM_THREADS": "3", "OMP_NUM_THREADS": "5"}, 3), ({"OMP_NUM_THREADS": "5"}, 5)],
)
def test_thread_count_from_the_environment(env, threads, monkeypatch):
    monkeypatch.delenv("EINSMITH_NUM_THREADS", raising=False)
    assert int(run_python("print(es.get_num_threads())", env)) == threads


@pytest.mark.skipif(not os.path.isdir("/proc/self/task"), reason="reads Linux's /proc")
def test_long_call_starts_the_pool():
    source = """
        import os
        v, t = np.ones((32,) * 4), np.ones((12, 12, 32, 32))
        before = len(os.listdir("/proc/self/task"))
        assert np.all(es.einsum("abcd,ijcd->ijab", v, t) == 32 * 32)
        print(len(os.listdir("/proc/self/task")) - before)
    """
    assert int(run_python(source, {"EINSMITH_NUM_THREADS": "3"})) == 2


def test_concurrent_calls_and_a_shared_plan():
    shared = es.plan("ij,jk", (150, 130), (130, 170))

    def work(seed):
        a, b = whole_numbers((150, 130), seed=seed), whole_numbers((130, 170), seed=seed + 100)
        wanted = np.einsum("ij,jk", a, b)
        for rows in range(1, 150, 7):
            assert_same(es.einsum("ij,jk", a[:rows], b), wanted[:rows])
            assert_same(shared(a if rows % 2 else np.asfortranarray(a), b), wanted)

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(work, range(12)))


@pytest.mark.parametrize(
    ("subscripts", "shape"), [("ik,jk", (200, 700)), ("ik,jk", (4, 200_000)), ("ij,ij", (900, 900))]
)
def test_same_call_gives_the_same_bits(subscripts, shape):
    a = np.random.default_rng(0).standard_normal(shape, np.float32)
    with ThreadPoolExecutor(3) as pool:
        results = set(pool.map(lambda _: es.einsum(subscripts, a, a).tobytes(), range(12)))
    assert len(results) == 1


@pytest.mark.parametrize("busy", [False, True])
def test_forked_child_works(busy):
    source = f"""
        import os, signal, threading, warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads

        def check(size):
            a = np.ones((2, size, 10), np.float32)
            return np.array_equal(es.einsum("ijl,ikl->ijk", a, a), np.full((2, size, size), 10))

        def keep_busy():
            size = 300
            while not done.is_set():
                assert check(size := size % 600 + 1)

        done, other = threading.Event(), threading.Thread(target=keep_busy)
        assert check(50) and check(900)
        if {busy}:
            other.start()
        for n in range(20):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if check(50) and check(901 + n) else 1)
            print(os.waitpid(child, 0)[1])
        done.set()
        assert check(50) and check(900)
    """
    assert run_python(source, {"EINSMITH_NUM_THREADS": "3"}).split() == ["0"] * 20


@pytest.mark.parametrize("threads", ["1", "3"])
@pytest.mark.parametrize("call", ENDLESS_CALLS)
def test_other_threads_go_on_and_ctrl_c_stops_the_call(call, threads):
    """The signal comes from a Python thread, which can send it only if the GIL is released."""
    source = f"""
        import os, signal, threading
        signal.alarm(60)
        threading.Timer(0.3, os.kill, [os.getpid(), signal.SIGINT]).start()
        try:
            {call}
        except KeyboardInterrupt as error:
            print(*error.__notes__)
        assert np.all(es.einsum("ij,jk", np.ones((300, 300)), np.ones((300, 300))) == 300)
    """
    assert "interrupted" in run_with_ramp(source, EINSMITH_NUM_THREADS=threads)


def test_signal_handlers_run_during_a_call_and_may_call_einsmith():
    source = f"""
        import signal
        seen = []

        def handler(*_):
            seen.append(es.einsum("ij,jk->", np.ones((200, 200)), np.ones((200, 200))))
            if len(seen) == 3:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.2)

        signal.signal(signal.SIGALRM, handler)
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        try:
            {ENDLESS_CALLS[0]}
        except TimeoutError:
            print(*seen)
    """
    assert run_with_ramp(source).split() == ["8000000.0"] * 3


def test_exit_while_daemon_threads_are_in_calls():
    source = f"""
        import threading, time

        def short_calls():
            while True:
                es.einsum("ij,jk", np.ones((99, 99)), np.ones((99, 99)))

        class SlowShutdown:
            def __del__(self, sleep=time.sleep):
                sleep(0.3)

        threading.Thread(target=short_calls, daemon=True).start()
        threading.Thread(target=lambda: {ENDLESS_CALLS[0]}, daemon=True).start()
        time.sleep(0.3)
        time.slow_shutdown = SlowShutdown()
        print("done")
    """
    assert run_with_ramp(source) == "done\n"


def test_sixty_four_threads_give_the_same_values():
    x, w = whole_numbers((1500, 700)), whole_numbers((700, 900), seed=1)
    rows = "m[r] = max[c](x[r,c]); y[r,c] = x[r,c] - m[r] + sum[k](x[r,k])"
    before = es.get_num_threads()
    try:
        es.set_num_threads(64)
        assert_same(es.einsum("ij,jk", x, w), x @ w)
        assert_same(es.einsum("ij,jk,lk->", x, w, w), (x @ w @ w.T).sum())
        assert_same(es.einsum("ij,ij->j", x, x), (x * x).sum(0))
        assert_same(es.einsum("ij->ji", x, order="C"), x.T)
        assert_same(es.compute(rows, x=x), x - x.max(1)[:, None] + x.sum(1)[:, None])
    finally:
        es.set_num_threads(before)
