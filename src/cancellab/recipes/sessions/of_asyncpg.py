"""asyncpg."""

import asyncio
from typing import Any

from asyncpg import connect_utils

from cancellab.recipes.errors import RolledBack
from cancellab.recipes.sessions.base import Session
from cancellab.recipes.sessions.libpq import FAILED_STATEMENT


class AsyncpgSession(Session):
    def __init__(self, connection: Any, autocommit: bool) -> None:
        self.connection, self._autocommit = connection, autocommit
        self._protocol = connection._protocol  # a closed connection forgets it, and with it the key to cancel with

    async def begin(self) -> None:
        if not self._autocommit:
            await self.connection.transaction().start()  # the work's own transaction blocks become savepoints

    async def check(self) -> None:
        if self._protocol._is_cancelling() and not self.connection.is_closed():
            await self._protocol._wait_for_cancellation()  # after the work's own timeout, the status is stale till then
        if self.connection.is_closed():
            raise RolledBack("the connection was lost before the commit")

    def in_transaction(self) -> bool:
        return bool(self._protocol.is_in_transaction())

    async def commit(self) -> None:
        # Not through the transaction object, which hides that the server answered COMMIT with ROLLBACK.
        self.connection._top_xact = None
        if self.in_transaction() and await self.connection.execute("COMMIT") == "ROLLBACK":
            raise RolledBack(FAILED_STATEMENT)

    async def roll_back(self) -> None:
        self.connection._top_xact = None
        await self.connection.execute("ROLLBACK" if self.in_transaction() else "SELECT")  # waits for what is running
        if self.in_transaction():
            await self.connection.execute("ROLLBACK")

    def is_as_lent(self) -> bool:
        return True

    async def interrupt(self) -> None:
        # The public way, cancelling the task, sends one cancel and cannot send another if that one came too early.
        await connect_utils._cancel(
            loop=asyncio.get_running_loop(),
            addr=self.connection._addr,
            params=self.connection._params,
            backend_pid=self._protocol.backend_pid,
            backend_secret=self._protocol.backend_secret,
        )

    kill = interrupt

    def sever(self) -> None:
        self.connection._transport.abort()  # terminate() alone may overlook a close() that was broken off
        self.connection.terminate()
