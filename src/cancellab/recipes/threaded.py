"""Recipes for drivers that block.

The steps of a lease are written once, as coroutines. With a blocking driver they never suspend, so a thread
can run each straight through. That is why `checkout` and its kin are `async def` here too, and may block.
"""

import asyncio
import queue
import threading
from collections.abc import Callable, Coroutine
from contextlib import suppress
from contextvars import copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from cancellab.recipes.core import C, Recipe
from cancellab.recipes.lease import Lease

T = TypeVar("T")
Inbox = queue.SimpleQueue[tuple[Callable[[], Any], asyncio.Future[Any]] | None]


class Threads:
    """As many as are needed: in a bounded executor a cancel queues behind the queries that it should stop.

    They are daemons, unlike an executor's, so that one stuck on a silent server cannot keep the process alive.
    """

    def __init__(self) -> None:
        self._idle: list[Inbox] = []
        self._live: set[Inbox] = set()

    def run(self, function: Callable[[], T]) -> asyncio.Future[T]:
        done: asyncio.Future[T] = asyncio.get_running_loop().create_future()
        inbox = self._idle.pop() if self._idle else self._start()
        inbox.put((function, done))
        return done

    def retire(self) -> None:
        """Each ends after what it is doing."""
        for inbox in self._live:
            inbox.put(None)
        self._idle, self._live = [], set()

    def _start(self) -> Inbox:
        inbox = Inbox()
        threading.Thread(target=self._serve, args=(inbox,), name="cancel-safe", daemon=True).start()
        self._live.add(inbox)
        return inbox

    def _serve(self, inbox: Inbox) -> None:
        while order := inbox.get():
            function, done = order
            try:
                settle = partial(done.set_result, function())
            except Exception as error:
                settle = partial(done.set_exception, error)
            with suppress(RuntimeError):  # the loop has closed
                done.get_loop().call_soon_threadsafe(self._finished, inbox, done, settle)
            del order, function, done, settle

    def _finished(self, inbox: Inbox, done: asyncio.Future[Any], settle: Callable[[], None]) -> None:
        if inbox in self._live:
            self._idle.append(inbox)
        if not done.cancelled():
            settle()


def run_through(step: Coroutine[Any, Any, T]) -> T:
    try:
        step.send(None)
    except StopIteration as end:
        result: T = end.value
        return result
    raise RuntimeError("a step for a blocking driver tried to wait for the event loop")


class ThreadedRecipe(Recipe[C]):
    """`work` is a plain function, and runs in a thread."""

    work_is_awaited = False

    def __init__(self, patience_s: float) -> None:
        super().__init__(patience_s)
        self.threads = Threads()

    if TYPE_CHECKING:

        async def run(self, work: Callable[[C], T]) -> T: ...

    def spawn(self, step: Coroutine[Any, Any, None]) -> asyncio.Future[None]:
        return self.threads.run(partial(copy_context().run, run_through, step))

    def close_helpers(self) -> None:
        super().close_helpers()
        self.threads.retire()

    def _spawn_job(self, lease: Lease) -> asyncio.Future[None]:
        job = self.threads.run(partial(self._serve_in_thread, lease))
        job.add_done_callback(lambda _: self._job_ended(lease))
        return job

    def _serve_in_thread(self, lease: Lease) -> None:
        lease.context.run(run_through, self._serve(lease))
        if lease.connection is not None and lease.answered.get_loop().is_closed():  # no wind-up will come
            run_through(self.discard(lease.connection))
