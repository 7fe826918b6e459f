"""Cancel-safe queries on PyMySQL connections in SQLAlchemy's QueuePool."""

import threading
from asyncio import Future
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import pymysql
from pymysql.constants import SERVER_STATUS
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from cancellab.recipes.core import shut_down
from cancellab.recipes.queue_pool import QueuePoolRecipe


class ThreadedCancelSafe(QueuePoolRecipe):
    """Sends KILL QUERY over one connection outside the pool, which `connect` opens now and if it is lost.

    `connect` must reach the same server as the pool.
    """

    def __init__(self, pool: QueuePool, connect: Callable[[], Any], patience_s: float = 5) -> None:
        super().__init__(pool, patience_s)
        self._connect = connect
        self._control = self._connect_control()
        self._control_lock = threading.Lock()

    def _connect_control(self) -> Any:
        control = self._connect()
        control._read_timeout = control._write_timeout = self.patience_s  # settable only at connect otherwise
        return control

    def end(self, connection: PoolProxiedConnection, commit: bool) -> None:
        if connection.server_status & SERVER_STATUS.SERVER_STATUS_IN_TRANS or not connection.get_autocommit():
            (connection.commit if commit else connection.rollback)()

    async def interrupt(self, connection: PoolProxiedConnection, job: Future[Any]) -> None:
        # The id came with the handshake, so knowing it costs no round trip.
        await self.in_thread(self._kill, f"KILL QUERY {connection.thread_id():d}")

    def _kill(self, statement: str) -> None:
        with self._control_lock:
            try:
                self._control.ping()  # servers close idle connections
            except pymysql.MySQLError:
                self._control = self._connect_control()
            self._control.query(statement)

    def sever(self, connection: PoolProxiedConnection, job: Future[Any]) -> None:
        shut_down(connection._sock.fileno())  # PyMySQL has no public way to its socket

    async def close(self) -> None:
        await super().close()
        with suppress(pymysql.MySQLError):
            self._control.close()
