"""Queries that stop when their caller leaves: asyncpg.

pip install asyncpg "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import asyncpg

from cancellab.recipes.for_asyncpg import AsyncCancelSafe


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[AsyncCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""
    options = {"timeout": 5, **options}
    async with asyncpg.create_pool(url, min_size=0, max_size=size, **options) as pool, AsyncCancelSafe(pool) as safe:
        yield safe


async def query(db: AsyncCancelSafe, sql: str, *parameters: Any) -> list[Any]:
    """One transaction. Cancelling the awaiting task stops it and rolls it back, unless its COMMIT is under way."""

    async def work(connection: asyncpg.Connection) -> list[Any]:
        return list(await connection.fetch(sql, *parameters))

    return await db.run(work)


async def main() -> None:
    async with database(os.environ["DATABASE_URL"]) as db, asyncio.timeout(2):
        print(await query(db, "SELECT $1::text", "hello"))


if __name__ == "__main__":
    asyncio.run(main())
