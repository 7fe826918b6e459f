"""psycopg 3, async, in psycopg_pool."""

import asyncio
from contextlib import AbstractAsyncContextManager
from typing import Any

from psycopg_pool import AsyncConnectionPool

from cancellab.recipes.for_psycopg import AsyncCancelSafe
from cancellab.subjects.python.adapter import AsyncAdapter, Request, Rows, Settings
from cancellab.subjects.python.adapters.psycopg_common import PsycopgAdapter, connect_arguments

MORE_THAN_A_SOCKET_HOLDS = 16 << 20


class Adapter(PsycopgAdapter, AsyncAdapter):
    factors = PsycopgAdapter.factors | {
        "block": ("await", "execute", "fetch", "sync", "exit"),
        "stream": (True,),
        "acquire_timeout_ms": "any",
    }

    async def open(self, settings: Settings) -> None:
        self.block = settings.factors.get("block")
        self.pool = AsyncConnectionPool(
            kwargs=connect_arguments(settings),
            min_size=0,
            max_size=settings.pool_size,
            timeout=settings.seconds("acquire_timeout_ms", 30),
            open=False,
        )
        await self.pool.open()
        if settings.mode == "cancel-aware":
            self.recipe = AsyncCancelSafe(self.pool, await self.cancel_route(settings))

    def connection(self) -> AbstractAsyncContextManager[Any]:
        return self.pool.connection()

    def transaction(self, connection: Any) -> Any:
        return connection.transaction()

    async def stream(self, connection: Any, sql: str) -> Rows:
        return [row async for row in connection.cursor().stream(sql)]

    async def execute(self, connection: Any, sql: str) -> Rows:
        cursor = await connection.execute(sql)
        return await cursor.fetchall() if cursor.description else []

    async def serve(self, request: Request) -> Rows:
        if not self.block or len(request.steps) == 1:
            return await super().serve(request)
        # All steps in one conn.pipeline() block, which waits at the place that the case names.
        async with self.pool.connection() as connection, connection.pipeline() as pipeline:
            request.report("sent")
            for step in request.steps:
                cursor = await connection.execute(step["sql"])
            if self.block == "await":
                await asyncio.Event().wait()
            elif self.block == "execute":
                await connection.execute("SELECT length(%b)", [bytes(MORE_THAN_A_SOCKET_HOLDS)])
            elif self.block == "fetch":
                await cursor.fetchall()
            elif self.block == "sync":
                await pipeline.sync()
        return await cursor.fetchall()
