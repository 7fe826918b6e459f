"""Queries that stop when their caller leaves: aiomysql.

pip install "aiomysql[rsa]" "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import unquote, unquote_to_bytes, urlsplit

import aiomysql

from cancellab.recipes.for_aiomysql import AsyncCancelSafe


def account(url: str) -> dict[str, Any]:
    parts = urlsplit(url)
    if parts.query:
        raise ValueError("give options, such as those for TLS, to database() and not in the URL")
    return {
        "host": parts.hostname,
        "port": parts.port or 3306,
        "user": unquote(parts.username or ""),
        "password": unquote_to_bytes(parts.password or "").decode("latin1"),  # the driver encodes it back
        "db": unquote(parts.path[1:]),
    }


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[AsyncCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""
    options = {**account(url), "connect_timeout": 5, **options}
    async with (
        aiomysql.create_pool(minsize=0, maxsize=size, **options) as pool,
        AsyncCancelSafe(pool, lambda: aiomysql.connect(**options)) as safe,
    ):
        yield safe


async def query(db: AsyncCancelSafe, sql: str, *parameters: Any) -> list[Any]:
    """One transaction. Cancelling the awaiting task stops it and rolls it back, unless its COMMIT is under way."""

    async def work(connection: Any) -> list[Any]:
        async with connection.cursor() as cursor:
            await cursor.execute(sql, parameters or None)
            return list(await cursor.fetchall())

    return await db.run(work)


async def main() -> None:
    async with database(os.environ["DATABASE_URL"]) as db, asyncio.timeout(2):
        print(await query(db, "SELECT %s", "hello"))


if __name__ == "__main__":
    asyncio.run(main())
