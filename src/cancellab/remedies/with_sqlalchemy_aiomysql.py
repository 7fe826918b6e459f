"""Queries that stop when their caller leaves: SQLAlchemy's async engine over aiomysql.

pip install "sqlalchemy[asyncio]" "aiomysql[rsa]" "git+URL#subdirectory=packaging/recipes"
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from sqlalchemy import make_url
from sqlalchemy.ext.asyncio import AsyncConnection, create_async_engine

from cancellab.recipes.for_sqlalchemy import AsyncCancelSafe


@asynccontextmanager
async def database(url: str, size: int = 10, **options: Any) -> AsyncIterator[AsyncCancelSafe]:
    """Once, for the life of the service. `options` go to the driver's `connect`."""
    address = make_url(url).set(drivername="mysql+aiomysql")
    password = (address.password or "").encode().decode("latin1")  # the driver encodes it back
    options = {"password": password, "connect_timeout": 5, **options}
    engine = create_async_engine(address, connect_args=options, pool_size=size, max_overflow=0)
    control = create_async_engine(address, connect_args=options, pool_size=1, max_overflow=0, pool_pre_ping=True)
    try:
        async with AsyncCancelSafe(engine, control) as safe:
            yield safe
    finally:
        await engine.dispose()
        await control.dispose()


async def query(db: AsyncCancelSafe, sql: str, *parameters: Any) -> list[Any]:
    """One transaction. Cancelling the awaiting task stops it and rolls it back, unless its COMMIT is under way."""

    async def work(connection: AsyncConnection) -> list[Any]:  # or connection.execute(select(...))
        result = await connection.exec_driver_sql(sql, parameters, {"no_parameters": not parameters})
        return list(result) if result.returns_rows else []

    return await db.run(work)


async def main() -> None:
    async with database(os.environ["DATABASE_URL"]) as db, asyncio.timeout(2):
        print(await query(db, "SELECT %s", "hello"))


if __name__ == "__main__":
    asyncio.run(main())
