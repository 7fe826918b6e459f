"""Queries that stop when their caller leaves: psycopg2, in threads.

pip install psycopg2-binary sqlalchemy "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg2
from sqlalchemy.pool import QueuePool

from cancellab.recipes.for_psycopg2 import ThreadedCancelSafe


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[ThreadedCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""
    options = {"connect_timeout": 5, **options}
    pool = QueuePool(lambda: psycopg2.connect(url, **options), pool_size=size, max_overflow=0)
    try:
        async with ThreadedCancelSafe(pool) as safe:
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
