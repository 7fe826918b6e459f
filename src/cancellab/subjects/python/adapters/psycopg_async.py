"""psycopg 3, async, in psycopg_pool."""

from contextlib import AbstractAsyncContextManager
from typing import Any

from psycopg_pool import AsyncConnectionPool

from cancellab.recipes.for_psycopg import AsyncCancelSafe
from cancellab.subjects.python.adapter import AsyncAdapter, Rows, Settings
from cancellab.subjects.python.adapters.psycopg_common import PsycopgAdapter, connect_arguments


class Adapter(PsycopgAdapter, AsyncAdapter):
    async def open(self, settings: Settings) -> None:
        self.pool = AsyncConnectionPool(
            kwargs=connect_arguments(settings), min_size=0, max_size=settings.pool_size, open=False
        )
        await self.pool.open()
        if settings.mode == "cancel-aware":
            self.recipe = AsyncCancelSafe(self.pool, await self.cancel_route(settings))

    def connection(self) -> AbstractAsyncContextManager[Any]:
        return self.pool.connection()

    async def execute(self, connection: Any, sql: str) -> Rows:
        cursor = await connection.execute(sql)
        return await cursor.fetchall() if cursor.description else []
