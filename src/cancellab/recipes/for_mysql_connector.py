"""Cancel-safe queries on mysql-connector's asyncio pool. Callers wait their turn, where the pool would refuse."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from cancellab.recipes.core import Limits
from cancellab.recipes.kill_query import KillQueryRecipe


class AsyncCancelSafe(KillQueryRecipe):
    def __init__(
        self, pool: Any, connect: Callable[[], Awaitable[Any]], timeout_s: float = 30, patience_s: float = 5
    ) -> None:
        super().__init__(Limits(pool.pool_size, timeout_s), connect, patience_s)
        self._pool = pool

    async def checkout(self) -> Any:
        return await self._pool.get_connection()

    async def end(self, connection: Any, commit: bool) -> None:
        if not commit or connection.in_transaction:
            await (connection.commit() if commit else connection.rollback())

    async def checkin(self, connection: Any, reusable: bool) -> None:
        if not reusable:
            await connection.shutdown()  # the pool reconnects it at the next checkout
        with suppress(Exception):  # it goes back even if its reset fails
            await connection.close()

    def session_id(self, connection: Any) -> int:
        return int(connection.connection_id)

    async def send(self, control: Any, statement: str) -> None:
        await control.cmd_query(statement)

    async def drop(self, control: Any) -> None:
        await control.shutdown()
