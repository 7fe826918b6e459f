"""Cancel-safe queries on an aiomysql or asyncmy pool: the two have the same interface."""

from collections.abc import Awaitable, Callable
from typing import Any

from cancellab.recipes.controls import Controls
from cancellab.recipes.core import AsyncRecipe
from cancellab.recipes.sessions.mysql import MySQLSession, watched_session
from cancellab.recipes.sessions.of_pymysql import async_controls, async_session
from cancellab.recipes.slots import UNLIMITED, Limits


class AsyncCancelSafe(AsyncRecipe[Any]):
    """Sends KILL QUERY over a connection outside the pool, which `connect` opens."""

    controls: Controls

    def __init__(
        self, pool: Any, connect: Callable[[], Awaitable[Any]], timeout_s: float | None = 30, patience_s: float = 5
    ) -> None:
        super().__init__(patience_s)
        self._pool, self._limits = pool, Limits(timeout_s)
        self._release_starts_a_task = type(pool).__module__ == "aiomysql.pool"
        self.controls = async_controls(connect)

    def size(self) -> int:
        return self._pool.maxsize or UNLIMITED

    def limits(self) -> Limits:
        return self._limits

    async def checkout(self) -> Any:
        return await self._pool.acquire()

    def session_of(self, connection: Any) -> MySQLSession:
        return watched_session(connection, async_session, self.controls)

    async def checkin(self, connection: Any) -> None:
        pool = self._pool
        if self._release_starts_a_task and not (pool._cond._waiters or pool._closing or connection.closed):
            pool._used.remove(connection)  # all that release() would do, when there is nobody for its task to wake
            pool._free.append(connection)
        else:
            pool.release(connection)

    async def discard(self, connection: Any) -> None:
        connection.close()
        connection._connected = False  # which is what asyncmy's pool reads, and before 0.3 close() did not set
        self._pool.release(connection)
        async with self._pool._cond:  # aiomysql wakes no borrower for a closed connection, though it makes room
            self._pool._cond.notify()
