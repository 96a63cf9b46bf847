"""Requests, replies and `Queue`."""

import asyncio
import concurrent.futures
import copy
import dataclasses
import threading
import weakref

import numpy as np
import pytest
import torch

import einsmith as es
from einsmith import GpuError, OperandSpec
from support import assert_same, run_python, whole_numbers

SECONDS_TO_HANG = 120

# A job of 2**40 terms, which runs until it is cancelled.
ENDLESS = """
huge = np.lib.stride_tricks.as_strided(np.zeros(2**21, "float32"), (2**20, 2**20), (4, 4))
endless = es.plan("ij,ij", huge, huge), huge, huge
"""


@pytest.fixture(scope="module")
def endless():
    names = {"np": np, "es": es}
    exec(ENDLESS, names)
    return names["endless"]


def addition(x, total):
    return es.ReductionRequest((x, "i"), (total, "i"), 1, 1, "add")


def kind_of(reply):
    error = reply.exception(SECONDS_TO_HANG)
    return error and error.kind


def test_a_request_refuses_a_plain_future():
    x = (np.zeros(2), "i")
    with pytest.raises(TypeError, match=r"must be an einsmith\.Reply, not Future"):
        es.PermutationRequest(x, x, 1, reply=concurrent.futures.Future())


def test_requests_have_their_fields_tags_and_defaults():
    single, wide = (np.zeros(2, "float32"), "i"), (torch.zeros(2, dtype=torch.complex128), "i")
    trinary = es.ElementwiseTrinaryRequest(wide, wide, wide, wide, 1, 1, 1, "add", "mul")
    fields = "a b c d alpha beta gamma op_a op_b op_c op_ab op_abc compute alignment reply"
    assert set(vars(trinary)) == set(fields.split())
    for request, tags, compute in [
        (trinary, ("ewtri", "c128"), "MIN_F64"),
        (
            es.ElementwiseBinaryRequest(single, single, single, 1, 1, "add"),
            ("ewbin", "f32"),
            "MIN_F32",
        ),
        (es.PermutationRequest(single, (np.zeros(2), "i"), 1), ("permute", "f32"), "MIN_F64"),
        (addition(np.zeros(2), np.zeros(2)), ("reduce", "f64"), "MIN_F64"),
        (es.ContractRequest(single, single, single, 1, 0), ("contract", "f32"), "MIN_F32"),
    ]:
        assert (request.op_tag(), request.dtype_tag(), request.compute.name) == (*tags, compute)
        assert (request.alignment, request.op_a) == (16, es.Operator.IDENTITY)
        request.dispatch()
        assert request.reply.exception(0) is None
        with pytest.raises(ValueError, match="used already"):
            es.Queue().submit(request)


@pytest.mark.parametrize("duplicate", [copy.copy, dataclasses.replace])
def test_a_request_that_is_dropped_replies_once_its_copies_are_gone(duplicate):
    request = addition(np.ones(2), np.zeros(2))
    reply, other = request.reply, duplicate(request)
    del request
    assert not reply.done()
    del other
    assert reply.exception(0).kind == GpuError.UNRECOVERABLE
    assert "dropped" in str(reply.exception(0))


@pytest.mark.parametrize("dtype", ["float64", ">f8"])
def test_each_job_sees_what_the_earlier_ones_wrote(dtype):
    a, t, v = whole_numbers((90, 90)), np.zeros((90, 90), dtype), np.ones(90, dtype)
    a_ij, t_ij = (a, "ij"), (t, "ij")
    program = es.plan("y[i] = s * x[i]; m[] = max[i](y[i]); return y, m", {"x": v, "s": 1.0})
    with es.Queue(capacity=2) as queue:
        queue.submit(es.PermutationRequest((a, "ji"), t_ij, 2, op_a="abs"))
        queue.submit(es.ElementwiseBinaryRequest(a_ij, t_ij, t_ij, 3, 2, "add", op_c="neg"))
        queue.submit(
            es.ElementwiseTrinaryRequest(a_ij, a_ij, t_ij, t_ij, 2, 5, 3, "mul", "max", op_b="relu")
        )
        written = queue.submit(es.ContractRequest((a, "ik"), (a, "kj"), t_ij, 2, 3, op_b="relu"))
        queue.submit(es.ReductionRequest(t_ij, (v, "i"), 2, 3, "min", op_c="neg"))
        queue.submit(es.plan("ij,j->i", a, v), a, v, out=v)
        dot = queue.submit(es.plan("i,i", v, v), v, v)
        both = queue.submit(program, x=v, s=2.0)
        scaled = queue.submit(es.plan("i,i", v, v, strip_exponent=True), v, v)
    relu = np.maximum(a, 0)
    wanted = 2 * a @ relu + 3 * np.maximum(10 * a * relu, 3 * (3 * a - 4 * abs(a.T)))
    assert written.result(0) is t
    np.testing.assert_array_equal(t, wanted)
    vector = a @ (2 * wanted.min(1) - 3)
    assert_same(dot.result(0), vector @ vector)
    assert_same(both.result(0)[0], 2 * vector)
    assert both.result(0)[1] == 2 * vector.max()
    assert scaled.result(0)[0] * 10 ** scaled.result(0)[1] == pytest.approx(vector @ vector)


def test_replies_can_be_awaited_and_are_futures():
    x = torch.arange(4.0)
    square = es.plan("i,i->i", x, x)

    async def main(queue):
        with pytest.raises(es.QueueError, match="2 operands"):
            await queue.submit(square, x)
        return await asyncio.gather(*(queue.submit(square, x, x + n) for n in range(20)))

    with es.Queue() as queue:
        assert [y.tolist() for y in asyncio.run(main(queue))] == [
            (x * (x + n)).tolist() for n in range(20)
        ]
        replies = [queue.submit(square, x, x) for _ in range(5)]
        assert not replies[-1].cancel()
        assert concurrent.futures.wait(replies, SECONDS_TO_HANG).done == set(replies)


def test_an_error_reaches_its_own_reply_only():
    x, total = np.ones(2), np.zeros(2)
    vast = np.lib.stride_tricks.as_strided(x, (2**25, 2**25), (2**28, 8))
    needs_a_temporary = es.PermutationRequest((vast, "ij"), (vast, "ji"), 1)
    too_long = es.PermutationRequest(OperandSpec(x, [2], [2], "i"), (total, "i"), 1)
    failures = [
        (addition(np.ones((2, 2)), total), GpuError.UNRECOVERABLE, ValueError, "but 1 mode"),
        (addition(np.ones(3), total), GpuError.LIBRARY_ERROR, ValueError, "extent 3 in A"),
        (addition(x.astype(object), total), GpuError.LIBRARY_ERROR, TypeError, "object"),
        (addition(np.ones(3)[1:], total), GpuError.LIBRARY_ERROR, ValueError, "alignment is 16"),
        (too_long, GpuError.LIBRARY_ERROR, ValueError, "outruns"),
        (needs_a_temporary, GpuError.OUT_OF_MEMORY, MemoryError, "workspace"),
    ]
    with es.Queue() as queue:
        for request, kind, cause, message in failures:
            bad, good = queue.submit(request), queue.submit(addition(x, total))
            with pytest.raises(es.QueueError, match=message) as raised:
                bad.result()
            assert (raised.value.kind, type(raised.value.__cause__)) == (kind, cause)
            assert good.result() is total
        with pytest.raises(TypeError, match="a request or a plan"):
            queue.submit(print)
    assert total.tolist() == [6, 6]


@pytest.mark.parametrize("device", [None, "cuda:99"])
def test_without_a_usable_device_no_data_is_touched(device):
    x, total = np.ones(2), np.zeros(2)
    queue, mocked, dispatched = es.Queue(device=device), addition(x, total), addition(x, total)
    mocked.fail_mock()
    dispatched.dispatch(queue.context)
    queued = queue.submit(addition(x, total)), queue.submit(es.plan("i->i", x), x, out=total)
    for reply in (mocked.reply, dispatched.reply, *queued):
        assert kind_of(reply) == GpuError.UNRECOVERABLE
        assert str(reply.exception()) == "TensorActor in mock mode"
    assert not total.any()


def test_bad_settings():
    with pytest.raises(ValueError, match="capacity is 0"):
        es.Queue(0)
    with pytest.raises(ValueError, match="'gpu'"):
        es.Queue(device="gpu")


def test_a_full_queue_holds_its_arrays_and_makes_the_sender_wait(endless):
    queue, x, total = es.Queue(capacity=1), np.ones(2), np.zeros(2)
    running = queue.submit(*endless)
    waiting, alive = queue.submit(addition(x, total)), weakref.ref(x)
    del x
    with concurrent.futures.ThreadPoolExecutor() as pool:
        try:
            sender = pool.submit(queue.submit, addition(np.ones(2), total))
            for future in sender, running:
                with pytest.raises(TimeoutError):
                    future.result(0.1)
            assert alive() is not None
        finally:
            queue.cancel()
    assert "unspecified" in str(running.exception(0))
    assert "cancelled" in str(waiting.exception(0))
    assert "closed" in str(sender.result().exception())
    assert not total.any()
    assert alive() is None


def test_a_callback_may_post_to_and_close_its_own_queue():
    queue, x, total = es.Queue(capacity=1), np.ones(2), np.zeros(2)
    later, finished = [], threading.Event()

    def callback(_):
        later.extend(queue.submit(addition(x, total)) for _ in range(5))
        for wait in queue.synchronize, later[0].result:
            with pytest.raises(RuntimeError, match="its own queue"):
                wait()
        queue.close()
        finished.set()

    request = addition(x, total)
    request.reply.add_done_callback(callback)
    queue.submit(request)
    assert finished.wait(SECONDS_TO_HANG)
    assert [kind_of(reply) for reply in later] == [None] * 5
    assert total.tolist() == [6, 6]


@pytest.mark.parametrize("shut", [es.Queue.close, es.Queue.cancel])
def test_many_senders_lose_no_reply(shut):
    queue, total, heard = es.Queue(capacity=4), np.zeros(1), []

    def send(sender):
        replies = []
        for n in range(200):
            if (sender, n) == (0, 100):
                shut(queue)
            replies.append(queue.submit(addition(np.ones(1 if n % 7 else 3), total)))
            replies[-1].add_done_callback(heard.append)
        return replies

    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        sent = list(pool.map(send, range(6)))
    queue.synchronize()
    assert len(heard) == len(set(heard)) == 1200
    for replies in sent:
        kinds = [kind_of(reply) for reply in replies]
        ran = 200 - kinds.count(GpuError.UNRECOVERABLE)
        assert kinds[:ran] == [None if n % 7 else GpuError.LIBRARY_ERROR for n in range(ran)]
    assert total[0] == sum(kind_of(reply) is None for reply in heard) > 50


def test_waiting_heeds_ctrl_c():
    waits = """
import os, signal, threading
queue = es.Queue(capacity=1)
reply, _ = queue.submit(*endless), queue.submit(*endless)
late = es.PermutationRequest((np.ones(1), "i"), (np.ones(1), "i"), 1)
def leave():
    with queue:
        pass
for wait in reply.result, queue.synchronize, lambda: queue.submit(late), leave:
    threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
    try:
        wait()
    except KeyboardInterrupt:
        print("stopped")
print(late.reply.exception(), reply.exception().kind.name)
"""
    last = "the request was dropped before it ran UNRECOVERABLE\n"
    assert run_python(ENDLESS + waits) == "stopped\n" * 4 + last


def test_exit_waits_for_pending_work_but_not_for_a_daemon():
    output = run_python("""
        import atexit, threading
        a, total = np.ones((400, 400)), np.zeros((400, 400))
        def request(c):
            return es.ContractRequest((a, "ik"), (a, "kj"), (c, "ij"), 1, 1)
        def feed(queue=es.Queue(2), c=total.copy()):
            while True:
                queue.submit(request(c))
        def at_exit():
            es.Queue().submit(request(total)).add_done_callback(lambda _: print(total[0, 0]))
        threading.Thread(target=feed, daemon=True).start()
        atexit.register(at_exit)
        queue = es.Queue()
        for _ in range(20):
            queue.submit(request(total))
        del queue
    """)
    assert output == "8400.0\n"


def test_a_forked_child_finds_it_empty():
    forks = """
import os, warnings
warnings.simplefilter("ignore", DeprecationWarning)
queue, x = es.Queue(), np.arange(3.0)
reply = queue.submit(*endless)
if os.fork() == 0:
    try:
        reply.result()
    except es.QueueError as error:
        print(error.kind.name, queue.submit(es.plan("i,i", x, x), x, x).result())
else:
    print(os.wait()[1])
    queue.cancel()
"""
    assert run_python(ENDLESS + forks) == "CONTEXT_POISONED 5.0\n0\n"
