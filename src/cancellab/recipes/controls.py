"""Connections outside the pool that carry cancel statements, each only to the server that it is proven to reach.

One address may lead to several servers, and a restarted server hands out the same session ids again.
"""

import asyncio
import time
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from contextlib import suppress

from cancellab.recipes.errors import NotSent

MOST_KEPT = 8
MOST_OPENED_FOR_ONE_CANCEL = 3
TRUSTED_FOR_S = 1.0  # after that it may have been dropped while idle, perhaps without a word
ANSWER_WITHIN_S = 0.5


class Control(ABC):
    server: str | None = None  # as `ask_server` last gave it
    used_at = float("-inf")

    @abstractmethod
    async def ask_server(self) -> str:
        """Text that no other server gives, nor this one after a restart."""

    @abstractmethod
    async def send(self, statement: str) -> None: ...

    @abstractmethod
    def close(self) -> None:
        """Without waiting for the server."""


class Controls:
    def __init__(self, connect: Callable[[], Awaitable[Control]], *opened: Control) -> None:
        self._connect = connect
        self._kept = list(opened)
        self._turn = asyncio.Lock()

    async def open(self) -> None:
        if not self._kept:
            self._kept.append(await self._connect())

    async def send(self, server: str, statement: str) -> None:
        async with self._turn:
            control = await self._reaching(server)
            try:
                await self._send_over(control, statement)
            except NotSent:
                raise
            except Exception:
                with suppress(Exception):
                    await self._send_over(await self._reaching(server), statement)
                raise  # even so, the first may still arrive

    def close(self) -> None:
        for control in list(self._kept):
            self._drop(control)
        self._turn = asyncio.Lock()  # a lock belongs to one event loop

    async def _send_over(self, control: Control, statement: str) -> None:
        try:
            await control.send(statement)
        except BaseException as error:
            if not isinstance(error, NotSent):
                self._drop(control)
            raise
        control.used_at = time.monotonic()

    async def _reaching(self, server: str) -> Control:
        for control in list(self._kept):
            if control.server == server and time.monotonic() - control.used_at < TRUSTED_FOR_S:
                return control
            if control.server in (server, None):
                with suppress(Exception):
                    async with asyncio.timeout(ANSWER_WITHIN_S):
                        if await self._ask(control) == server:
                            return control
        for _ in range(MOST_OPENED_FOR_ONE_CANCEL):
            try:
                control = await self._connect()
                self._kept.append(control)
                if await self._ask(control) == server:
                    return control
            except Exception as error:
                raise NotSent(f"no control connection could be opened: {error}") from error
            if sum(kept.server == control.server for kept in self._kept) > 1:
                self._drop(control)
            elif len(self._kept) > MOST_KEPT:
                self._drop(self._kept[0])
        raise NotSent("no control connection reached the server that runs the statement")

    async def _ask(self, control: Control) -> str:
        try:
            control.server = await control.ask_server()
        except BaseException:
            self._drop(control)
            raise
        return control.server

    def _drop(self, control: Control) -> None:
        with suppress(ValueError):
            self._kept.remove(control)
        with suppress(Exception):
            control.close()
