"""Queries that stop when their caller leaves: psycopg 3, in threads.

pip install "psycopg[binary,pool]>=3.2" "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from psycopg import Connection
from psycopg_pool import ConnectionPool

from cancellab.recipes.for_psycopg import ThreadedCancelSafe


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[ThreadedCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""
    with ConnectionPool(url, kwargs={"connect_timeout": 5, **options}, min_size=0, max_size=size, open=False) as pool:
        async with ThreadedCancelSafe(pool) as safe:
            yield safe


async def query(db: ThreadedCancelSafe, sql: str, *parameters: Any) -> list[Any]:
    """One transaction. Cancelling the awaiting task stops it and rolls it back, unless its COMMIT is under way."""

    def work(connection: Connection[Any]) -> list[Any]:
        cursor = connection.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else []

    return await db.run(work)


async def main() -> None:
    async with database(os.environ["DATABASE_URL"]) as db, asyncio.timeout(2):
        print(await query(db, "SELECT %s", "hello"))


if __name__ == "__main__":
    asyncio.run(main())
