"""Cancel-safe queries on mysql-connector's asyncio pool. Callers wait their turn, where the pool would refuse."""

from collections.abc import Awaitable, Callable
from typing import Any

from cancellab.recipes.controls import Control, Controls
from cancellab.recipes.core import AsyncRecipe
from cancellab.recipes.sessions.mysql import MySQLControl, MySQLSession, watched_session
from cancellab.recipes.sessions.of_mysql_connector import ConnectorSession
from cancellab.recipes.slots import Limits


async def _disconnect(connection: Any) -> None:
    """The pool reconnects it at the next checkout, unless it thinks that results are still to be read."""
    connection.unread_result = connection._have_next_result = False
    connection._cursors.clear()
    try:
        await connection.shutdown()
    finally:
        connection._socket = None  # under uvloop, pinging a closed one raises an error that the pool does not expect


async def _stay_open() -> None:
    """If the work closes it, the pool must not lend it again while our cancels can still reach it."""


class AsyncCancelSafe(AsyncRecipe[Any]):
    """Sends KILL QUERY over a connection outside the pool, which `connect` opens."""

    controls: Controls

    def __init__(
        self, pool: Any, connect: Callable[[], Awaitable[Any]], timeout_s: float | None = 30, patience_s: float = 5
    ) -> None:
        super().__init__(patience_s)

        async def open_control() -> Control:
            return MySQLControl(ConnectorSession(await connect()))

        self._pool, self._limits = pool, Limits(timeout_s)
        self.controls = Controls(open_control)

    def size(self) -> int:
        return int(self._pool.pool_size)

    def limits(self) -> Limits:
        return self._limits

    async def checkout(self) -> Any:
        idle = self._pool._cnx_queue._queue
        taken = idle[0] if idle else None
        try:
            lent = await self._pool.get_connection()
        except BaseException:
            # The pool pings the connection that it takes, and forgets it if that is cancelled or fails.
            if taken is not None and taken not in idle:
                await self._put_back_closed(taken)
            raise
        lent.close = _stay_open
        return lent

    def session_of(self, connection: Any) -> MySQLSession:
        return watched_session(connection._cnx, ConnectorSession, self.controls)

    async def checkin(self, connection: Any) -> None:
        del connection.close
        await connection.close()

    async def discard(self, connection: Any) -> None:
        taken, connection._cnx = connection._cnx, None
        await self._put_back_closed(taken)

    async def _put_back_closed(self, taken: Any) -> None:
        try:
            await _disconnect(taken)
        finally:
            await self._pool.add_connection(taken)
