"""Skip work that has not started, and cancel running work from outside the pool."""

import asyncio
import contextvars
import logging
import os
import socket
import threading
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, Self, TypeVar

C = TypeVar("C")  # a pooled connection
T = TypeVar("T")

# A cancel that arrives before its statement does nothing, so it is sent again.
RESEND_AFTER_S = 0.05
UNLIMITED = 10_000  # the size of a pool that has no limit

logger = logging.getLogger("cancellab.recipes")


@dataclass(frozen=True)
class Limits:
    """The pool's own, so that a recipe sheds load as the pool would."""

    size: int
    timeout_s: float | None = 30
    on_timeout: Callable[[str], Exception] = TimeoutError
    max_waiting: int = 0  # 0 is no limit
    on_too_many: Callable[[str], Exception] = RuntimeError


class Lease(Generic[C]):
    """Settles who returns a connection: the work that finished, or the caller who left first."""

    __slots__ = ("claim", "connection", "ended", "is_claimed")

    def __init__(self) -> None:
        self.connection: C | None = None
        self.ended: asyncio.Future[None] = asyncio.Future()
        claimed = threading.Lock()
        self.claim, self.is_claimed = partial(claimed.acquire, False), claimed.locked

    def end(self, _: object = None) -> None:
        if not self.ended.done():
            self.ended.set_result(None)


def shut_down(fileno: int) -> None:
    """Wake a driver that is waiting on this socket. Closing it under the driver would be unsafe."""
    with socket.socket(fileno=os.dup(fileno)) as duplicate:
        duplicate.shutdown(socket.SHUT_RDWR)


class Recipe(ABC, Generic[C]):
    """Runs `work(connection)` where the caller's cancellation cannot reach the driver.

    A cancelled caller is let go at once, and a background task winds the work up. The recipe commits
    after `work` returns, unless the caller has left. Not undone: what `work` commits itself, each
    statement under autocommit, and a COMMIT already under way.
    """

    def __init__(self, limits: Limits, patience_s: float) -> None:
        self.patience_s = patience_s
        # Callers queue here, where leaving is free, and not inside the pool.
        self._slots = asyncio.Semaphore(limits.size)
        self.limits, self._waiting = limits, 0
        self._winding_up: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def interrupt(self, connection: C, job: asyncio.Future[Any]) -> None:
        """Cancel the running statement. The cancel must be over before the connection can be used again."""

    @abstractmethod
    def sever(self, connection: C, job: asyncio.Future[Any]) -> None:
        """Make `job` stop waiting for a server that does not answer."""

    @abstractmethod
    def _start(self, work: Any, lease: Lease[C]) -> asyncio.Future[Any]: ...

    @abstractmethod
    def _start_giving_back(self, connection: C, reusable: bool) -> asyncio.Future[None]: ...

    async def close(self) -> None:
        """Wait for abandoned work to be wound up. The pool stays open."""
        if self._winding_up:
            await asyncio.wait(self._winding_up)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, work: Any) -> Any:
        await (self._queue_for_slot() if self._slots.locked() else self._slots.acquire())
        lease: Lease[C] = Lease()
        job = self._start(work, lease)
        try:
            await lease.ended  # being cancelled here leaves the job alone
        except asyncio.CancelledError:
            # No await follows, so a second cancellation has nowhere to land.
            task = asyncio.create_task(self._wind_up(job, lease, lease.claim()))
            self._winding_up.add(task)
            task.add_done_callback(self._winding_up.discard)
            raise
        self._slots.release()
        return job.result()

    async def _queue_for_slot(self) -> None:
        limits = self.limits
        if 0 < limits.max_waiting <= self._waiting:
            raise limits.on_too_many(f"{self._waiting} requests are already waiting for a connection")
        self._waiting += 1
        try:
            async with asyncio.timeout(limits.timeout_s):
                await self._slots.acquire()
        except TimeoutError:
            raise limits.on_timeout(f"no connection came free in {limits.timeout_s} s") from None
        finally:
            self._waiting -= 1

    async def _wind_up(self, job: asyncio.Future[Any], lease: Lease[C], claimed: bool) -> None:
        try:
            if claimed and lease.connection is not None:
                reusable = await self._cancel_until_done(job, lease.connection)
                reusable &= await self._outwait(job, lease, 0)
            else:  # it is connecting, and will skip the work; or it is committing
                reusable = await self._outwait(job, lease, self.patience_s)
            if claimed and lease.connection is not None:
                await self._outwait(self._start_giving_back(lease.connection, reusable), lease, self.patience_s)
        finally:
            self._slots.release()

    async def _cancel_until_done(self, job: asyncio.Future[Any], connection: C) -> bool:
        """False if a cancel may still arrive, and hit the next borrower."""
        all_taken = True
        with suppress(TimeoutError):
            async with asyncio.timeout(self.patience_s):
                while not job.done():
                    try:
                        await self.interrupt(connection, job)
                    except Exception as error:
                        logger.warning("cancel failed: %s", error)
                        all_taken = False
                    if not job.done():
                        await asyncio.wait([job], timeout=RESEND_AFTER_S)
                return all_taken
        return False

    async def _outwait(self, job: asyncio.Future[Any], lease: Lease[C], timeout_s: float) -> bool:
        """Wait for `job`, and sever its connection if it takes longer than this. False if it did."""
        in_time = job.done() or bool((await asyncio.wait([job], timeout=timeout_s))[0])
        if not in_time:
            logger.warning("abandoned work did not end within %s s: dropping its connection", self.patience_s)
            with suppress(Exception):
                if lease.connection is not None:
                    self.sever(lease.connection, job)
                elif isinstance(job, asyncio.Task):
                    job.cancel()
            await asyncio.wait([job])
        if not job.cancelled():
            job.exception()  # nobody is left to tell
        return in_time


class AsyncRecipe(Recipe[C]):
    """For a driver that is awaited."""

    @abstractmethod
    async def checkout(self) -> C: ...

    @abstractmethod
    async def end(self, connection: C, commit: bool) -> None:
        """Commit or roll back, if a transaction may be open."""

    @abstractmethod
    async def checkin(self, connection: C, reusable: bool) -> None:
        """Return the connection, or have the pool replace it."""

    def sever(self, connection: C, job: asyncio.Future[Any]) -> None:
        job.cancel()

    async def run(self, work: Callable[[C], Awaitable[T]]) -> T:
        result: T = await self._run(work)
        return result

    def _start(self, work: Callable[[C], Awaitable[T]], lease: Lease[C]) -> asyncio.Future[T | None]:
        return asyncio.create_task(self._serve(work, lease))

    def _start_giving_back(self, connection: C, reusable: bool) -> asyncio.Future[None]:
        return asyncio.create_task(self._give_back(connection, reusable))

    async def _serve(self, work: Callable[[C], Awaitable[T]], lease: Lease[C]) -> T | None:
        try:
            connection = lease.connection = await self.checkout()
            owned = False
            try:
                result = None if lease.is_claimed() else await work(connection)
                if owned := lease.claim():
                    await self.end(connection, True)
            except BaseException as error:
                if owned or lease.claim():
                    await self._give_back(connection, isinstance(error, Exception))
                raise
            if owned:
                await self.checkin(connection, True)
            return result
        finally:
            lease.end()

    async def _give_back(self, connection: C, reusable: bool) -> None:
        clean = False
        try:
            with suppress(Exception):
                if reusable:
                    await self.end(connection, False)
                    clean = True
        finally:
            await self.checkin(connection, clean)


class ThreadedRecipe(Recipe[C]):
    """For a driver that blocks. `work` runs in a thread."""

    def __init__(self, limits: Limits, patience_s: float) -> None:
        super().__init__(limits, patience_s)
        # Two threads a slot: in a shared executor a cancel queues behind the queries it should stop.
        self._threads = ThreadPoolExecutor(2 * limits.size, thread_name_prefix="cancel-safe")

    @abstractmethod
    def checkout(self) -> C: ...

    @abstractmethod
    def end(self, connection: C, commit: bool) -> None:
        """Commit or roll back, if a transaction may be open."""

    @abstractmethod
    def checkin(self, connection: C, reusable: bool) -> None:
        """Return the connection, or have the pool replace it."""

    async def run(self, work: Callable[[C], T]) -> T:
        result: T = await self._run(work)
        return result

    async def close(self) -> None:
        await super().close()
        self._threads.shutdown(wait=False)

    def in_thread(self, function: Callable[..., T], *arguments: Any) -> asyncio.Future[T]:
        context = contextvars.copy_context()
        return asyncio.get_running_loop().run_in_executor(self._threads, context.run, function, *arguments)

    def _start(self, work: Callable[[C], T], lease: Lease[C]) -> asyncio.Future[T | None]:
        job = self.in_thread(self._serve, work, lease)
        job.add_done_callback(lease.end)
        return job

    def _start_giving_back(self, connection: C, reusable: bool) -> asyncio.Future[None]:
        return self.in_thread(self._give_back, connection, reusable)

    def _serve(self, work: Callable[[C], T], lease: Lease[C]) -> T | None:
        connection = lease.connection = self.checkout()
        owned = False
        try:
            result = None if lease.is_claimed() else work(connection)
            if owned := lease.claim():
                self.end(connection, True)
        except BaseException as error:
            if owned or lease.claim():
                self._give_back(connection, isinstance(error, Exception))
            raise
        if owned:
            self.checkin(connection, True)
        return result

    def _give_back(self, connection: C, reusable: bool) -> None:
        clean = False
        with suppress(Exception):
            if reusable:
                self.end(connection, False)
                clean = True
        self.checkin(connection, clean)
