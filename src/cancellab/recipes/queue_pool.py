"""What the recipes on SQLAlchemy's pools share."""

from typing import Any

from sqlalchemy import exc
from sqlalchemy.pool import NullPool, Pool, PoolProxiedConnection, QueuePool

from cancellab.recipes.slots import UNLIMITED, Limits
from cancellab.recipes.threaded import ThreadedRecipe


def check_kind(pool: Pool) -> None:
    if not isinstance(pool, QueuePool | NullPool):
        raise ValueError(f"the pool must be a QueuePool or a NullPool, not {type(pool).__name__}")


def size_of(pool: Pool) -> int:
    if isinstance(pool, QueuePool) and pool._max_overflow >= 0:  # it has no public name
        return pool.size() + pool._max_overflow
    return UNLIMITED


def limits_of(pool: Pool) -> Limits:
    return Limits(pool.timeout() if isinstance(pool, QueuePool) else None, exc.TimeoutError, pool_times_out=True)


def pin(lent: Any) -> None:
    """If the work closes it, the pool must not lend it again while our cancels can still reach it."""
    lent._counter += 1


def unpin_and_return(lent: Any) -> None:
    if lent.dbapi_connection is not None:
        lent._counter = 1
        # The pool's own rollback is not needed, and on a silent server nothing could end it.
        lent._close_special(transaction_reset=True)


class QueuePoolRecipe(ThreadedRecipe[PoolProxiedConnection]):
    def __init__(self, pool: Pool, patience_s: float = 5) -> None:
        check_kind(pool)
        super().__init__(patience_s)
        self._pool = pool

    def size(self) -> int:
        return size_of(self._pool)

    def limits(self) -> Limits:
        return limits_of(self._pool)

    async def checkout(self) -> PoolProxiedConnection:
        lent = self._pool.connect()
        pin(lent)
        return lent

    async def checkin(self, connection: PoolProxiedConnection) -> None:
        unpin_and_return(connection)

    async def discard(self, connection: PoolProxiedConnection) -> None:
        if connection.dbapi_connection is not None:
            connection.invalidate()
