"""Cancel-safe queries on SQLAlchemy's async engine, over psycopg, asyncpg, aiomysql or asyncmy."""

from asyncio import Future
from typing import Any, cast

from sqlalchemy.ext.asyncio import AsyncConnection, AsyncEngine
from sqlalchemy.pool import QueuePool

from cancellab.recipes import queue_pool
from cancellab.recipes.core import AsyncRecipe, shut_down

DRIVERS = ("psycopg", "asyncpg", "aiomysql", "asyncmy")


class AsyncCancelSafe(AsyncRecipe[AsyncConnection]):
    """On MySQL, `control` is a second engine for the same server, used only for KILL QUERY.

    Over asyncpg a cancel costs the connection: SQLAlchemy discards one whose task was cancelled.
    """

    def __init__(self, engine: AsyncEngine, control: AsyncEngine | None = None, patience_s: float = 5) -> None:
        if engine.driver not in DRIVERS:
            raise ValueError(f"the driver must be one of {', '.join(DRIVERS)}, not {engine.driver}")
        if engine.dialect.name != "postgresql" and control in (None, engine):
            raise ValueError("on MySQL, pass a second engine as `control`: KILL QUERY cannot wait for this pool")
        super().__init__(queue_pool.limits(cast(QueuePool, engine.pool)), patience_s)
        self._engine, self._control = engine, control

    async def checkout(self) -> AsyncConnection:
        return await self._engine.connect()

    async def end(self, connection: AsyncConnection, commit: bool) -> None:
        await (connection.commit() if commit else connection.rollback())

    async def checkin(self, connection: AsyncConnection, reusable: bool) -> None:
        if not reusable:
            await connection.invalidate()
        await connection.close()

    async def interrupt(self, connection: AsyncConnection, job: Future[Any]) -> None:
        if self._engine.driver == "asyncpg":
            from cancellab.recipes.for_asyncpg import cancel_once

            cancel_once(job)
        elif self._engine.driver == "psycopg":
            await _driver(connection).cancel_safe()
        elif self._control:
            statement = f"KILL QUERY {_driver(connection).thread_id():d}"
            async with self._control.connect() as control:
                await control.exec_driver_sql(statement)

    def sever(self, connection: AsyncConnection, job: Future[Any]) -> None:
        if self._engine.driver == "psycopg":
            shut_down(_driver(connection).fileno())
        else:
            job.cancel()


def _driver(connection: AsyncConnection) -> Any:
    assert connection.sync_connection
    return connection.sync_connection.connection.driver_connection
