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
from typing import Any, Generic, Self, TypeVar

C = TypeVar("C")  # a pooled connection
T = TypeVar("T")

# A cancel that arrives before its statement does nothing, so it is sent again.
RESEND_AFTER_S = 0.05

logger = logging.getLogger("cancellab.recipes")


class Lease(Generic[C]):
    """Settles who returns a connection: the work that finished, or the caller who left first."""

    def __init__(self) -> None:
        self.connection: C | None = None
        self._claimed = threading.Lock()

    def claim(self) -> bool:
        return self._claimed.acquire(blocking=False)

    def is_claimed(self) -> bool:
        return self._claimed.locked()


@dataclass(frozen=True)
class Limits:
    """The pool's own, so that a recipe sheds load as the pool would."""

    size: int
    timeout_s: float | None = None
    on_timeout: Callable[[str], Exception] = TimeoutError
    max_waiting: int = 0  # 0 is no limit
    on_too_many: Callable[[str], Exception] = RuntimeError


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
        self._limits, self._waiting = limits, 0
        self._winding_up: set[asyncio.Task[None]] = set()

    @abstractmethod
    async def interrupt(self, connection: C) -> None:
        """Cancel the running statement, and return only once the server has taken the cancel."""

    @abstractmethod
    def fileno(self, connection: C) -> int: ...

    @abstractmethod
    def _start(self, work: Any, lease: Lease[C]) -> asyncio.Future[Any]: ...

    @abstractmethod
    async def _give_back(self, connection: C, reusable: bool) -> None: ...

    async def close(self) -> None:
        """Wait for abandoned work to be wound up. The pool stays open."""
        if self._winding_up:
            await asyncio.wait(self._winding_up)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _queue_for_slot(self) -> None:
        limits = self._limits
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

    async def _run(self, work: Any) -> Any:
        await (self._queue_for_slot() if self._slots.locked() else self._slots.acquire())
        lease: Lease[C] = Lease()
        job = self._start(work, lease)
        try:
            await asyncio.wait([job])  # being cancelled here leaves the job alone
        except asyncio.CancelledError:
            # No await follows, so a second cancellation has nowhere to land.
            task = asyncio.create_task(self._wind_up(job, lease, lease.claim()))
            self._winding_up.add(task)
            task.add_done_callback(self._winding_up.discard)
            raise
        self._slots.release()
        return job.result()

    async def _wind_up(self, job: asyncio.Future[Any], lease: Lease[C], claimed: bool) -> None:
        try:
            reusable = True
            if claimed and lease.connection is not None:
                reusable = await self._stop(job, lease.connection)
            await asyncio.gather(job, return_exceptions=True)
            if claimed and lease.connection is not None:
                await self._give_back(lease.connection, reusable)
        except Exception:
            logger.exception("could not return a connection after a cancel")
        finally:
            self._slots.release()

    async def _stop(self, job: asyncio.Future[Any], connection: C) -> bool:
        """Cancel until the job ends. False if a cancel may still arrive, and hit the next borrower."""
        reusable = True
        try:
            async with asyncio.timeout(self.patience_s):
                while not job.done():
                    try:
                        await self.interrupt(connection)
                    except Exception as error:
                        logger.warning("cancel failed: %s", error)
                        reusable = False
                    await asyncio.wait([job], timeout=RESEND_AFTER_S)
        except TimeoutError:
            logger.warning("abandoned work outlived %s s of cancels: dropping it", self.patience_s)
            # Shutting the socket down wakes a blocked driver; closing it under the driver is unsafe.
            with suppress(Exception), socket.socket(fileno=os.dup(self.fileno(connection))) as duplicate:
                duplicate.shutdown(socket.SHUT_RDWR)
            return False
        return reusable


class AsyncRecipe(Recipe[C]):
    """For a driver that is awaited."""

    @abstractmethod
    async def checkout(self) -> C: ...

    @abstractmethod
    async def commit(self, connection: C) -> None: ...

    @abstractmethod
    async def checkin(self, connection: C, reusable: bool) -> None:
        """Roll back and return the connection, or have the pool replace it."""

    async def run(self, work: Callable[[C], Awaitable[T]]) -> T:
        result: T = await self._run(work)
        return result

    def _start(self, work: Callable[[C], Awaitable[T]], lease: Lease[C]) -> asyncio.Future[T | None]:
        return asyncio.create_task(self._serve(work, lease))

    async def _serve(self, work: Callable[[C], Awaitable[T]], lease: Lease[C]) -> T | None:
        connection = lease.connection = await self.checkout()
        owned = False
        try:
            result = None if lease.is_claimed() else await work(connection)
            if owned := lease.claim():
                await self.commit(connection)
            return result
        finally:
            if owned or lease.claim():
                await self.checkin(connection, True)

    async def _give_back(self, connection: C, reusable: bool) -> None:
        await self.checkin(connection, reusable)


class ThreadedRecipe(Recipe[C]):
    """For a driver that blocks. `work` runs in a thread."""

    def __init__(self, limits: Limits, patience_s: float) -> None:
        super().__init__(limits, patience_s)
        # Two threads a slot: in a shared executor a cancel queues behind the queries it should stop.
        self._threads = ThreadPoolExecutor(2 * limits.size, thread_name_prefix="cancel-safe")

    @abstractmethod
    def checkout(self) -> C: ...

    @abstractmethod
    def commit(self, connection: C) -> None: ...

    @abstractmethod
    def checkin(self, connection: C, reusable: bool) -> None:
        """Roll back and return the connection, or have the pool replace it."""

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
        return self.in_thread(self._serve, work, lease)

    def _serve(self, work: Callable[[C], T], lease: Lease[C]) -> T | None:
        connection = lease.connection = self.checkout()
        owned = False
        try:
            result = None if lease.is_claimed() else work(connection)
            if owned := lease.claim():
                self.commit(connection)
            return result
        finally:
            if owned or lease.claim():
                self.checkin(connection, True)

    async def _give_back(self, connection: C, reusable: bool) -> None:
        await self.in_thread(self.checkin, connection, reusable)
