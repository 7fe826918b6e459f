"""Cancel-safe queries on PyMySQL connections in SQLAlchemy's QueuePool."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.constants import SERVER_STATUS
from sqlalchemy import exc
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from cancellab.recipes.core import Limits, ThreadedRecipe


class ThreadedCancelSafe(ThreadedRecipe[PoolProxiedConnection]):
    """Sends KILL QUERY over one connection outside the pool, which `connect` opens now and if it is lost.

    `connect` must reach the same server as the pool, and should set a `read_timeout`.
    At most `pool.size()` queries run at once: the pool's overflow is not used.
    """

    def __init__(self, pool: QueuePool, connect: Callable[[], Any], patience_s: float = 5) -> None:
        super().__init__(Limits(pool.size(), pool.timeout(), exc.TimeoutError), patience_s)
        self._pool, self._connect = pool, connect
        self._control = connect()
        self._control_lock = threading.Lock()

    def checkout(self) -> PoolProxiedConnection:
        return self._pool.connect()

    def commit(self, connection: PoolProxiedConnection) -> None:
        in_transaction = connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS
        if in_transaction or not connection.get_autocommit():
            connection.commit()

    def checkin(self, connection: PoolProxiedConnection, reusable: bool) -> None:
        if reusable:
            connection.close()  # the pool rolls it back
        else:
            connection.invalidate()

    async def interrupt(self, connection: PoolProxiedConnection) -> None:
        # The id came with the handshake, so knowing it costs no round trip.
        await self.in_thread(self._kill, f"KILL QUERY {connection.thread_id():d}")

    def _kill(self, statement: str) -> None:
        with self._control_lock:
            try:
                self._control.ping()  # servers close idle connections
            except pymysql.MySQLError:
                self._control = self._connect()
            self._control.query(statement)

    def fileno(self, connection: PoolProxiedConnection) -> int:
        return int(connection._sock.fileno())  # PyMySQL has no public way to its socket

    async def close(self) -> None:
        await super().close()
        with suppress(pymysql.MySQLError):
            self._control.close()
