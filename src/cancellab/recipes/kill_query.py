"""KILL QUERY for MySQL's async drivers, over one connection outside the pool."""

import asyncio
from abc import abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, Self

from cancellab.recipes.core import AsyncRecipe, Limits


class KillQueryRecipe(AsyncRecipe[Any]):
    """`connect` opens that connection, to the pool's own server. `async with` opens it ahead of the first cancel."""

    def __init__(self, limits: Limits, connect: Callable[[], Awaitable[Any]], patience_s: float) -> None:
        super().__init__(limits, patience_s)
        self._connect = connect
        self._control: Any = None
        self._control_lock = asyncio.Lock()

    @abstractmethod
    def session_id(self, connection: Any) -> int:
        """It came with the handshake, so knowing it costs no round trip."""

    @abstractmethod
    async def send(self, control: Any, statement: str) -> None: ...

    @abstractmethod
    async def drop(self, control: Any) -> None:
        """Close without waiting for the server."""

    async def __aenter__(self) -> Self:
        self._control = await self._connect()
        return self

    async def interrupt(self, connection: Any, job: asyncio.Future[Any]) -> None:
        statement = f"KILL QUERY {self.session_id(connection):d}"
        async with self._control_lock:
            try:
                self._control = self._control or await self._connect()
                await self.send(self._control, statement)
            except BaseException:
                await self._drop_control()  # the cancel that is sent again opens another
                raise

    async def close(self) -> None:
        await super().close()
        await self._drop_control()

    async def _drop_control(self) -> None:
        control, self._control = self._control, None
        if control:
            with suppress(Exception):
                await self.drop(control)
