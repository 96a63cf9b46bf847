"""Replies, and how the outcomes of native jobs reach them."""

import enum
import os
import queue
import threading
import traceback
import weakref
from collections.abc import Callable, Generator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from einsmith._native import _reset_float_mode

if TYPE_CHECKING:
    from einsmith._native import _Job


class GpuError(enum.Enum):
    """Why a job failed."""

    UNRECOVERABLE = 0
    GPU_REF_STALE = 1
    LIBRARY_ERROR = 2
    OUT_OF_MEMORY = 3
    CONTEXT_POISONED = 4
    DRIVER = 5
    TIMEOUT = 6


class QueueError(RuntimeError):
    """A job's failure. If a direct call would have raised an exception, that is `__cause__`."""

    def __init__(self, kind: GpuError, message: str) -> None:
        super().__init__(kind, message)
        self.kind = kind

    def __str__(self) -> str:
        return str(self.args[1])


class Courier:
    """Makes calls in order, on a thread that ends when it has had nothing to do for a moment.

    It is no daemon, so the interpreter waits for pending work before it exits.
    """

    LINGER_SECONDS = 0.05

    def __init__(self) -> None:
        self.process = os.getpid()
        self._calls: queue.SimpleQueue[Callable[[], object]] = queue.SimpleQueue()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    def is_caller(self) -> bool:
        return self._thread is threading.current_thread()

    def add(self, call: Callable[[], object]) -> None:
        # Once exit has begun, a daemon could put it off for ever, and the main thread could start
        # a thread that nothing waits for.
        main, caller = threading.main_thread(), threading.current_thread()
        if main.is_alive() or not (caller.daemon or caller is main):
            with self._lock:
                if self._thread is not None or self._start():
                    self._calls.put(call)
                    return
        call()

    def flush(self) -> None:
        """Waits for the calls added so far, unless it is one of them."""
        if self._thread is not None and not self.is_caller():
            reached = threading.Event()
            self.add(reached.set)
            reached.wait()

    def _start(self) -> bool:
        thread = threading.Thread(target=self._serve, name="einsmith replies", daemon=False)
        try:
            thread.start()
        except RuntimeError:
            return False
        self._thread = thread
        return True

    def _serve(self) -> None:
        _reset_float_mode()  # else callbacks would compute in that of the first job's sender
        while True:
            try:
                self._calls.get(timeout=self.LINGER_SECONDS)()
            except queue.Empty:
                with self._lock:
                    if self._calls.empty():
                        if self.is_caller():
                            self._thread = None
                        return
            except BaseException:
                # Such as a callback's SystemExit; the other replies are still due.
                traceback.print_exc()


class Reply(Future[Any]):
    """A job's one reply: a future that can also be awaited, and cannot be cancelled.

    Its result is what a direct call would return, and its exception is a `QueueError`.
    """

    def __init__(self) -> None:
        super().__init__()
        self.set_running_or_notify_cancel()
        self._unused = threading.Lock()
        self._courier: Courier | None = None
        self._sender: weakref.ref[Sender] | None = None

    def result(self, timeout: float | None = None) -> Any:
        self._check_it_can_come()
        return super().result(timeout)

    def exception(self, timeout: float | None = None) -> BaseException | None:
        self._check_it_can_come()
        return super().exception(timeout)

    def __await__(self) -> Generator[Any, None, Any]:
        self._check_it_can_come()
        import asyncio  # only here, as it is slow to import

        return asyncio.wrap_future(self).__await__()

    def _check_it_can_come(self) -> None:
        if self._courier is None or self.done():
            return
        if self._courier.process != os.getpid():
            message = "the job was submitted before a fork, and its reply goes to the parent"
            raise QueueError(GpuError.CONTEXT_POISONED, message)
        if self._courier.is_caller():
            raise RuntimeError("a callback cannot wait for a later reply of its own queue")

    def _shared_sender(self) -> "Sender":
        sender = (self._sender() if self._sender else None) or Sender(self)
        self._sender = weakref.ref(sender)
        return sender

    def _drop(self) -> None:
        if self._unused.acquire(blocking=False):
            message = "the request was dropped before it ran"
            self.set_exception(QueueError(GpuError.UNRECOVERABLE, message))

    def _use(self, courier: Courier | None = None) -> None:
        if not self._unused.acquire(blocking=False):
            raise ValueError("the request, or its reply, has been used already")
        self._courier = courier

    def _fail(self, kind: GpuError, cause: BaseException) -> None:
        error = QueueError(kind, str(cause))
        if isinstance(cause, Exception):  # a cancelled job is no Ctrl-C
            error.__cause__ = cause
        self.set_exception(error)

    def _fail_mock(self) -> None:
        self.set_exception(QueueError(GpuError.UNRECOVERABLE, "TensorActor in mock mode"))

    def _refuse(self, cause: BaseException) -> None:
        """For what Python raised about the job."""
        if isinstance(cause, MemoryError):
            self._fail(GpuError.OUT_OF_MEMORY, cause)
        elif isinstance(cause, Exception):
            self._fail(GpuError.LIBRARY_ERROR, cause)
        else:
            self.set_exception(QueueError(GpuError.UNRECOVERABLE, "the job was interrupted"))
            raise cause

    def _collect(self, job: "_Job") -> None:
        """Waits for the job."""
        try:
            kind, value = job.outcome()
        except BaseException as error:
            self._refuse(error)
            return
        if kind is None:
            self.set_result(value)
        else:
            self._fail(GpuError(kind), value)


class Sender:
    """A request and its copies hold one. If they all go unused, it gives their reply."""

    def __init__(self, reply: Reply) -> None:
        self._reply = reply

    def __del__(self) -> None:
        self._reply._drop()
