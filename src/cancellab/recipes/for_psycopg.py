"""Cancel-safe queries on a psycopg_pool pool, async or in threads."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

import psycopg
from psycopg import AsyncConnection, Connection
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout, TooManyRequests

from cancellab.recipes.core import AsyncRecipe, Limits, ThreadedRecipe

# Another way to cancel, given the backend's pid. The default is the protocol's cancel request.
Route = Callable[[int], Awaitable[None]]


def pg_cancel_backend(control: AsyncConnection[Any]) -> Route:
    """Cancel over `control`, an autocommit connection outside the pool.

    For direct connections only: behind a pooler the pid may be another client's.
    """

    async def cancel(pid: int) -> None:
        await control.execute("SELECT pg_cancel_backend(%s)", [pid])

    return cancel


def _limits(pool: AsyncConnectionPool | ConnectionPool) -> Limits:
    return Limits(pool.max_size, pool.timeout, PoolTimeout, pool.max_waiting, TooManyRequests)


class AsyncCancelSafe(AsyncRecipe[AsyncConnection[Any]]):
    def __init__(self, pool: AsyncConnectionPool, route: Route | None = None, patience_s: float = 5) -> None:
        super().__init__(_limits(pool), patience_s)
        self._pool, self._route = pool, route

    async def checkout(self) -> AsyncConnection[Any]:
        return await self._pool.getconn()

    async def commit(self, connection: AsyncConnection[Any]) -> None:
        await connection.commit()

    async def checkin(self, connection: AsyncConnection[Any], reusable: bool) -> None:
        with suppress(psycopg.Error):  # the pool replaces a broken connection
            await (connection.rollback() if reusable else connection.close())
        await self._pool.putconn(connection)

    async def interrupt(self, connection: AsyncConnection[Any]) -> None:
        if self._route:
            await self._route(connection.info.backend_pid)
        else:
            await connection.cancel_safe(timeout=self.patience_s)

    def fileno(self, connection: AsyncConnection[Any]) -> int:
        return connection.fileno()


class ThreadedCancelSafe(ThreadedRecipe[Connection[Any]]):
    def __init__(self, pool: ConnectionPool, route: Route | None = None, patience_s: float = 5) -> None:
        super().__init__(_limits(pool), patience_s)
        self._pool, self._route = pool, route

    def checkout(self) -> Connection[Any]:
        return self._pool.getconn()

    def commit(self, connection: Connection[Any]) -> None:
        connection.commit()

    def checkin(self, connection: Connection[Any], reusable: bool) -> None:
        with suppress(psycopg.Error):  # the pool replaces a broken connection
            (connection.rollback if reusable else connection.close)()
        self._pool.putconn(connection)

    async def interrupt(self, connection: Connection[Any]) -> None:
        if self._route:
            await self._route(connection.info.backend_pid)
        else:
            await self.in_thread(lambda: connection.cancel_safe(timeout=self.patience_s))

    def fileno(self, connection: Connection[Any]) -> int:
        return connection.fileno()
