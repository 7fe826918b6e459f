"""Queries that stop when their caller leaves: PyMySQL, in threads.

pip install "pymysql[rsa]" sqlalchemy "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, unquote_to_bytes, urlsplit

import pymysql
from sqlalchemy.pool import QueuePool

from cancellab.recipes.for_pymysql import ThreadedCancelSafe


def typed(value: str) -> Any:
    """As text, "0" and "false" would turn an option on."""
    return int(value) if value.isdecimal() else {"true": True, "false": False}.get(value.lower(), value)


def account(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    return {
        "host": parts.hostname,
        "port": parts.port or 3306,
        "user": unquote(parts.username or ""),
        "password": unquote_to_bytes(parts.password or ""),  # text would be sent in Latin-1
        "database": unquote(parts.path[1:]),
        **{name: typed(value) for name, value in parse_qsl(parts.query)},
    }


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[ThreadedCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""

    def connect() -> Any:
        return pymysql.connect(**{**account(url), "connect_timeout": 5, **options})

    pool = QueuePool(connect, pool_size=size, max_overflow=0)
    try:
        async with ThreadedCancelSafe(pool, connect) as safe:
            yield safe
    finally:
        pool.dispose()


async def query(db: ThreadedCancelSafe, sql: str, *parameters: Any) -> list[Any]:
    """One transaction. Cancelling the awaiting task stops it and rolls it back, unless its COMMIT is under way."""

    def work(connection: Any) -> list[Any]:
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            return list(cursor.fetchall()) if cursor.description else []

    return await db.run(work)


async def main() -> None:
    async with database(os.environ["DATABASE_URL"]) as db, asyncio.timeout(2):
        print(await query(db, "SELECT %s", "hello"))


if __name__ == "__main__":
    asyncio.run(main())
