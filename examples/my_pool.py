"""An adapter for a home-made pool: a queue of psycopg connections."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg

from cancellab.adapter import AsyncAdapter, Rows, Settings


class Adapter(AsyncAdapter):
    server = "postgres"
    packages = ("psycopg",)

    async def open(self, settings: Settings) -> None:
        self.idle: asyncio.Queue[Any] = asyncio.Queue()
        arguments = settings.account("dbname") | settings.target["options"]
        for _ in range(settings.pool_size):
            self.idle.put_nowait(await psycopg.AsyncConnection.connect(**arguments, autocommit=True))

    @asynccontextmanager
    async def connection(self) -> AsyncIterator[Any]:
        connection = await self.idle.get()
        try:
            yield connection
        finally:
            self.idle.put_nowait(connection)

    async def execute(self, connection: Any, sql: str) -> Rows:
        cursor = await connection.execute(sql)
        return await cursor.fetchall() if cursor.description else []
