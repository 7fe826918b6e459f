"""Cancel-safe queries on an aiomysql or asyncmy pool: the two have the same interface."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from cancellab.recipes.core import UNLIMITED, Limits
from cancellab.recipes.kill_query import KillQueryRecipe


class AsyncCancelSafe(KillQueryRecipe):
    def __init__(
        self, pool: Any, connect: Callable[[], Awaitable[Any]], timeout_s: float = 30, patience_s: float = 5
    ) -> None:
        super().__init__(Limits(pool.maxsize or UNLIMITED, timeout_s), connect, patience_s)
        self._pool = pool

    async def checkout(self) -> Any:
        if self._pool.freesize:  # a timer for every query would cost a tenth of the throughput
            return await self._pool.acquire()
        async with asyncio.timeout(self.limits.timeout_s):
            return await self._pool.acquire()

    async def end(self, connection: Any, commit: bool) -> None:
        if connection.get_transaction_status() or not connection.get_autocommit():
            await (connection.commit() if commit else connection.rollback())

    async def checkin(self, connection: Any, reusable: bool) -> None:
        if not reusable:
            connection.close()
        await self._pool.release(connection)

    def session_id(self, connection: Any) -> int:
        return int(connection.thread_id())

    async def send(self, control: Any, statement: str) -> None:
        await control.query(statement)

    async def drop(self, control: Any) -> None:
        control.close()
