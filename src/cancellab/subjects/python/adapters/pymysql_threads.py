"""PyMySQL in threads. It has no pool of its own, so it sits in SQLAlchemy's QueuePool."""

from contextlib import AbstractContextManager, closing
from typing import Any

import pymysql
from sqlalchemy.pool import QueuePool

from cancellab.recipes.for_pymysql import ThreadedCancelSafe
from cancellab.subjects.python.adapter import Settings, ThreadedAdapter


class Adapter(ThreadedAdapter):
    packages = ("pymysql", "sqlalchemy")

    async def open(self, settings: Settings) -> None:
        target = settings.target
        account = {key: target[key] for key in ("host", "port", "user", "database")}

        def connect() -> Any:
            password = target["password"].encode()  # as text, PyMySQL would send it in Latin-1
            return pymysql.connect(**account, password=password, autocommit=True, **target["options"])

        self.pool = QueuePool(connect, pool_size=settings.pool_size, max_overflow=0)
        if settings.mode == "cancel-aware":
            self.recipe, self.route = ThreadedCancelSafe(self.pool, connect), "KILL QUERY"

    def connection(self) -> AbstractContextManager[Any]:
        return closing(self.pool.connect())

    def error_code(self, error: BaseException) -> str | None:
        return str(error.args[0]) if isinstance(error, pymysql.MySQLError) and error.args else None
