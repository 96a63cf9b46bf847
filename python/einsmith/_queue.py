"""The queue of requests and plans."""

import operator
import os
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from einsmith._native import Plan, _plan_job, _Queue
from einsmith._replies import Courier, Reply
from einsmith._requests import DispatchContext, TensorDispatch

if TYPE_CHECKING:
    from einsmith._native import _Job


class Queue:
    """Runs requests and plans in the background, one at a time, in the order of their submission.

    Each gets exactly one `Reply`, and its arrays are kept alive until then. Any thread may call it,
    and so may a reply's callback. Leaving a `with` block closes it.

    capacity: how many jobs may wait behind the one that runs.
    device: where the jobs' arrays are. If it is not there, every job is answered as by `fail_mock`.
    """

    def __init__(self, capacity: int = 256, device: str | None = "cpu") -> None:
        if operator.index(capacity) < 1:
            raise ValueError(f"Queue: capacity is {capacity}, and must be 1 or more")
        self.context = DispatchContext(device)
        self._jobs = _Queue(min(operator.index(capacity), sys.maxsize), device or "cpu")
        self._last_courier = Courier()

    def submit(self, work: TensorDispatch | Plan, /, *operands: Any, **named: Any) -> Reply:
        """Takes a request, or a plan and the arguments of its call. Waits for room."""
        if isinstance(work, Plan):
            return self._post(Reply(), partial(_plan_job, work, *operands, **named))
        if not isinstance(work, TensorDispatch):
            raise TypeError(f"Queue: submit takes a request or a plan, not {type(work).__name__}")
        if operands or named:
            raise TypeError("Queue: a request holds its arguments, and submit takes no others")
        return self._post(work.reply, work._job)

    def synchronize(self) -> None:
        """Waits until all that has been submitted has had its reply."""
        if self._courier.is_caller():
            raise RuntimeError("a callback cannot wait for the replies of its own queue")
        self._jobs.synchronize()
        self._courier.flush()

    def close(self) -> None:
        """Fails whatever is submitted from now on, and waits for the rest."""
        self._jobs.close()
        self._courier.flush()

    def cancel(self) -> None:
        """As `close`, but also fails the jobs that wait, and interrupts the one that runs."""
        self._jobs.cancel()
        self._courier.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, trace: object) -> None:
        try:
            if not isinstance(error, KeyboardInterrupt):
                self.close()
                return
        except KeyboardInterrupt:
            self.cancel()
            raise
        self.cancel()

    @property
    def _courier(self) -> Courier:
        if self._last_courier.process != os.getpid():
            self._last_courier = Courier()
        return self._last_courier

    def _post(self, reply: Reply, read_job: Callable[[], "_Job"]) -> Reply:
        courier = self._courier
        reply._use(courier)
        if not self.context.has_usable_device():
            reply._fail_mock()
            return reply
        try:
            job = read_job()
            if job.has_copies:  # they must hold what the earlier jobs write
                self._jobs.synchronize()
                job = read_job()
        except BaseException as error:
            reply._refuse(error)
            return reply
        try:
            job.post(self._jobs)
            if job.has_copies:  # and the later jobs must see what this one writes
                self._jobs.synchronize()
                job.outcome()
        finally:
            # By way of `self`, so that a queue is not destroyed, and waited for, while it has work.
            courier.add(partial(self._deliver, job, reply))
        return reply

    def _deliver(self, job: "_Job", reply: Reply) -> None:
        reply._collect(job)
