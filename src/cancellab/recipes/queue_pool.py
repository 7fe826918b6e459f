"""What the recipes on SQLAlchemy's QueuePool share."""

from sqlalchemy import exc
from sqlalchemy.pool import PoolProxiedConnection, QueuePool

from cancellab.recipes.core import UNLIMITED, Limits, ThreadedRecipe


def limits(pool: QueuePool) -> Limits:
    overflow = pool._max_overflow  # it has no public name
    return Limits(pool.size() + overflow if overflow >= 0 else UNLIMITED, pool.timeout(), exc.TimeoutError)


class QueuePoolRecipe(ThreadedRecipe[PoolProxiedConnection]):
    def __init__(self, pool: QueuePool, patience_s: float = 5) -> None:
        super().__init__(limits(pool), patience_s)
        self._pool = pool

    def checkout(self) -> PoolProxiedConnection:
        return self._pool.connect()

    def checkin(self, connection: PoolProxiedConnection, reusable: bool) -> None:
        if reusable:
            connection.close()
        else:
            connection.invalidate()
