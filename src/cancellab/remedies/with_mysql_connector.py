"""Queries that stop when their caller leaves: mysql-connector's asyncio API.

pip install mysql-connector-python cryptography "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from mysql.connector import aio

from cancellab.recipes.for_mysql_connector import AsyncCancelSafe


def typed(value: str) -> Any:
    """As text, "0" and "false" would turn an option on."""
    return int(value) if value.isdecimal() else {"true": True, "false": False}.get(value.lower(), value)


def account(url: str) -> dict[str, Any]:
    """For a server without TLS, this driver needs `?ssl_disabled=true`."""
    parts = urlsplit(url)
    return {
        "host": parts.hostname,
        "port": parts.port or 3306,
        "user": unquote(parts.username or ""),
        "password": unquote(parts.password or ""),
        "database": unquote(parts.path[1:]),
        **{name: typed(value) for name, value in parse_qsl(parts.query)},
    }


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[AsyncCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""
    options = {**account(url), "connection_timeout": 5, **options}
    pool = aio.MySQLConnectionPool(pool_name="service", pool_size=size, **options)
    try:
        await pool.initialize_pool()
        async with AsyncCancelSafe(pool, lambda: aio.connect(**options)) as safe:
            yield safe
    finally:
        await pool.close_pool()


async def query(db: AsyncCancelSafe, sql: str, *parameters: Any) -> list[Any]:
    """One transaction. Cancelling the awaiting task stops it and rolls it back, unless its COMMIT is under way."""

    async def work(connection: Any) -> list[Any]:
        async with await connection.cursor() as cursor:
            await cursor.execute(sql, parameters)
            return list(await cursor.fetchall()) if cursor.description else []

    return await db.run(work)


async def main() -> None:
    async with database(os.environ["DATABASE_URL"]) as db, asyncio.timeout(2):
        print(await query(db, "SELECT %s", "hello"))


if __name__ == "__main__":
    asyncio.run(main())
