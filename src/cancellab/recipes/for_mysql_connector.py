"""Cancel-safe queries on mysql-connector's asyncio pool. Callers wait their turn, where the pool would refuse."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from mysql.connector.errors import InternalError

from cancellab.recipes.core import Limits
from cancellab.recipes.kill_query import KillQueryRecipe


def _has_unread(connection: Any) -> bool:
    return bool(connection.unread_result or connection._have_next_result)


async def _disconnect(connection: Any) -> None:
    """The pool reconnects it at the next checkout, unless it thinks that results are still to be read."""
    connection.unread_result = connection._have_next_result = False
    connection._cursors.clear()
    await connection.shutdown()


class AsyncCancelSafe(KillQueryRecipe):
    def __init__(
        self, pool: Any, connect: Callable[[], Awaitable[Any]], timeout_s: float = 30, patience_s: float = 5
    ) -> None:
        super().__init__(Limits(pool.pool_size, timeout_s), connect, patience_s)
        self._pool = pool

    async def checkout(self) -> Any:
        idle = self._pool._cnx_queue._queue
        taken = idle[0] if idle else None
        try:
            return await self._pool.get_connection()
        except BaseException:
            # The pool pings the connection that it takes, and forgets it if that is cancelled or fails.
            if taken is not None and taken not in idle:
                await _disconnect(taken)
                await self._pool.add_connection(taken)
            raise

    async def end(self, connection: Any, commit: bool) -> None:
        if not commit or connection.in_transaction:
            if _has_unread(connection):  # they would be read as the answer to our COMMIT
                raise InternalError("the work left results unread, so its transaction is rolled back")
            await (connection.commit() if commit else connection.rollback())

    async def checkin(self, connection: Any, reusable: bool) -> None:
        if not reusable or _has_unread(connection):
            await _disconnect(connection._cnx)
        with suppress(Exception):  # it goes back even if its reset fails
            await connection.close()

    def session_id(self, connection: Any) -> int:
        return int(connection.connection_id)

    async def send(self, control: Any, statement: str) -> None:
        await control.cmd_query(statement)

    async def drop(self, control: Any) -> None:
        await control.shutdown()
