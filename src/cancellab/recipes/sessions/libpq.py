"""What psycopg and psycopg2 share. libpq's transaction status is never stale."""

from abc import abstractmethod
from typing import Any

from cancellab.recipes.errors import RolledBack
from cancellab.recipes.sessions.base import Session, shut_down

IDLE, ACTIVE, IN_TRANSACTION, IN_ERROR, UNKNOWN = range(5)

FAILED_STATEMENT = "a statement failed and the work went on, but PostgreSQL cannot commit after that"
_CANNOT_COMMIT = {
    ACTIVE: "the work returned while a statement was still running",
    IN_ERROR: FAILED_STATEMENT,
    UNKNOWN: "the connection was lost before the commit",
}


class LibpqSession(Session):
    def __init__(self, connection: Any) -> None:
        self.connection = connection

    @abstractmethod
    def status(self) -> int: ...

    async def begin(self) -> None:
        self._lent_in_autocommit = self.connection.autocommit

    async def check(self) -> None:
        if reason := _CANNOT_COMMIT.get(self.status()):
            raise RolledBack(reason)

    def in_transaction(self) -> bool:
        return self.status() != IDLE

    def is_as_lent(self) -> bool:
        return self.status() == IDLE and self.connection.autocommit == self._lent_in_autocommit

    def sever(self) -> None:
        shut_down(self.connection.fileno())
