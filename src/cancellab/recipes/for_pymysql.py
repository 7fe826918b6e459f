"""Cancel-safe queries on PyMySQL connections in SQLAlchemy's QueuePool."""

from collections.abc import Callable
from typing import Any

from sqlalchemy.pool import Pool, PoolProxiedConnection

from cancellab.recipes.controls import Control, Controls
from cancellab.recipes.queue_pool import QueuePoolRecipe
from cancellab.recipes.sessions.mysql import MySQLSession, watched_session
from cancellab.recipes.sessions.of_pymysql import PyMySQLControl, PyMySQLSession


class ThreadedCancelSafe(QueuePoolRecipe):
    """Sends KILL QUERY over a connection outside the pool, which `connect` opens now and when another is needed."""

    controls: Controls

    def __init__(self, pool: Pool, connect: Callable[[], Any], patience_s: float = 5) -> None:
        super().__init__(pool, patience_s)

        async def open_control() -> Control:
            return PyMySQLControl(await self.threads.run(connect), self.threads)

        self.controls = Controls(open_control, PyMySQLControl(connect(), self.threads))

    def session_of(self, connection: PoolProxiedConnection) -> MySQLSession:
        return watched_session(connection.dbapi_connection, PyMySQLSession, self.controls)
