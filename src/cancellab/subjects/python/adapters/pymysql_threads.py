"""PyMySQL in threads. It has no pool of its own, so it sits in SQLAlchemy's QueuePool."""

from contextlib import AbstractContextManager, closing
from typing import Any

import pymysql
from sqlalchemy.pool import QueuePool

from cancellab.recipes.for_pymysql import ThreadedCancelSafe
from cancellab.subjects.python.adapter import Rows, Settings, ThreadedAdapter


class Adapter(ThreadedAdapter):
    packages = ("pymysql", "sqlalchemy")
    factors = {"stream": (True,), "acquire_timeout_ms": "any", "query_timeout_ms": "any"}  # noqa: RUF012

    async def open(self, settings: Settings) -> None:
        # As text, PyMySQL would send the password in Latin-1.
        account = settings.account() | {"password": settings.target["password"].encode()}

        def connect() -> Any:
            return pymysql.connect(
                **account,
                autocommit=True,
                read_timeout=settings.seconds("query_timeout_ms"),
                **settings.target["options"],
            )

        self.pool = QueuePool(
            connect, pool_size=settings.pool_size, max_overflow=0, timeout=settings.seconds("acquire_timeout_ms", 30)
        )
        if settings.mode == "cancel-aware":
            self.recipe, self.route = ThreadedCancelSafe(self.pool, connect), "KILL QUERY"

    def connection(self) -> AbstractContextManager[Any]:
        return closing(self.pool.connect())

    def stream(self, connection: Any, sql: str) -> Rows:
        with connection.cursor(pymysql.cursors.SSCursor) as cursor:
            cursor.execute(sql)
            return list(cursor)
