"""Cancel-safe queries on a psycopg_pool pool, async or in threads. Needs psycopg 3.2 or newer."""

from asyncio import Future
from collections.abc import Awaitable, Callable
from typing import Any

from psycopg import AsyncConnection, Connection
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout, TooManyRequests

from cancellab.recipes.core import AsyncRecipe, Limits, ThreadedRecipe, shut_down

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

    async def end(self, connection: AsyncConnection[Any], commit: bool) -> None:
        await (connection.commit() if commit else connection.rollback())

    async def checkin(self, connection: AsyncConnection[Any], reusable: bool) -> None:
        if not reusable:
            await connection.close()
        await self._pool.putconn(connection)

    async def interrupt(self, connection: AsyncConnection[Any], job: Future[Any]) -> None:
        await (self._route(connection.info.backend_pid) if self._route else connection.cancel_safe())

    def sever(self, connection: AsyncConnection[Any], job: Future[Any]) -> None:
        shut_down(connection.fileno())


class ThreadedCancelSafe(ThreadedRecipe[Connection[Any]]):
    def __init__(self, pool: ConnectionPool, route: Route | None = None, patience_s: float = 5) -> None:
        super().__init__(_limits(pool), patience_s)
        self._pool, self._route = pool, route

    def checkout(self) -> Connection[Any]:
        return self._pool.getconn()

    def end(self, connection: Connection[Any], commit: bool) -> None:
        (connection.commit if commit else connection.rollback)()

    def checkin(self, connection: Connection[Any], reusable: bool) -> None:
        if not reusable:
            connection.close()
        self._pool.putconn(connection)

    async def interrupt(self, connection: Connection[Any], job: Future[Any]) -> None:
        if self._route:
            await self._route(connection.info.backend_pid)
        else:
            await self.in_thread(lambda: connection.cancel_safe(timeout=self.patience_s))

    def sever(self, connection: Connection[Any], job: Future[Any]) -> None:
        shut_down(connection.fileno())
