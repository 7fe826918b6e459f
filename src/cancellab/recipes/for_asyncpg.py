"""Cancel-safe queries on an asyncpg pool."""

from asyncio import Future, Task
from contextlib import suppress
from typing import Any

from asyncpg import InterfaceError, Pool

from cancellab.recipes.core import AsyncRecipe, Limits


def cancel_once(job: Future[Any]) -> None:
    """asyncpg's only public way to cancel is to cancel its task. It then waits for the cancel before reuse."""
    if isinstance(job, Task) and not job.cancelling():
        job.cancel()


class AsyncCancelSafe(AsyncRecipe[Any]):
    def __init__(self, pool: Pool, timeout_s: float = 30, patience_s: float = 5) -> None:
        super().__init__(Limits(pool.get_max_size(), timeout_s), patience_s)
        self._pool = pool

    async def checkout(self) -> Any:
        # A timer for every query would cost a tenth of the throughput.
        return await self._pool.acquire(timeout=None if self._pool.get_idle_size() else self.limits.timeout_s)

    async def end(self, connection: Any, commit: bool) -> None:
        # After a cancel the status may be stale, and only a statement waits for the cancel to end.
        if not commit or connection.is_in_transaction():
            await connection.execute("COMMIT" if commit else "ROLLBACK")

    async def checkin(self, connection: Any, reusable: bool) -> None:
        if not reusable:
            with suppress(InterfaceError):  # a lost connection has already left the pool
                connection.terminate()
        await self._pool.release(connection)

    async def interrupt(self, connection: Any, job: Future[Any]) -> None:
        cancel_once(job)

    def sever(self, connection: Any, job: Future[Any]) -> None:
        job.cancel()
        connection.terminate()
