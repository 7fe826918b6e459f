"""Stop a request's work when its HTTP client disconnects."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, MutableMapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
RESEND_AFTER_S = 0.05

logger = logging.getLogger("cancellab.recipes")


class ClientGone(Exception):
    """Raised in a `def` handler by `interrupting`."""


class _Presence:
    def __init__(self) -> None:
        self.gone = False
        self.listeners: set[Callable[[], None]] = set()


_presence: ContextVar[_Presence | None] = ContextVar("presence", default=None)


class CancelOnDisconnect:
    """ASGI middleware that cancels the handler's task. Make it the outermost.

    Only `methods` are cancelled: a handler that is part-way through a write had better finish it.
    What runs after the response, such as a background task, is left alone. So is an app that is already
    listening for the disconnect, as Django is: it is told, and cancels its own handler in its own way.
    """

    def __init__(self, app: App, methods: Collection[str] = SAFE_METHODS) -> None:
        self._app, self._methods = app, {method.upper() for method in methods}
        # Cancelled from outside, Django leaves its view running and never returns the ORM's connection.
        self._always_listens = type(app).__module__.startswith("django.")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] not in self._methods:
            return await self._app(scope, receive, send)
        inbox: asyncio.Queue[Message] = asyncio.Queue(1)  # so that a large body is not read ahead
        presence, answered, listening = _Presence(), False, int(self._always_listens)

        async def watch() -> None:
            while (message := await receive())["type"] != "http.disconnect":
                await inbox.put(message)
            if not answered:  # servers also say "disconnect" once the response is complete
                presence.gone = True
                threads = list(presence.listeners)
                for listener in threads:
                    listener()
                if not (listening or threads):  # a thread cannot be cancelled, and its clean-up must wait for it
                    deadline.reschedule(0)
            while True:
                await inbox.put(message)

        async def watched_receive() -> Message:
            nonlocal listening
            listening += 1
            try:
                return await inbox.get()
            finally:
                listening -= 1

        async def watched_send(message: Message) -> None:
            nonlocal answered
            answered = answered or (message["type"] == "http.response.body" and not message.get("more_body"))
            await send(message)

        token = _presence.set(presence)
        try:
            async with asyncio.timeout(None) as deadline:
                watcher = asyncio.create_task(watch())
                try:
                    await self._app(scope, watched_receive, watched_send)
                finally:
                    watcher.cancel()
        except (TimeoutError, ClientGone):
            if not presence.gone:
                raise
        finally:
            _presence.reset(token)


@contextmanager
def interrupting(cancel: Callable[[], object]) -> Iterator[None]:
    """For a `def` handler: call `cancel`, such as a connection's `cancel_safe`, if the client leaves during the block.

    Raises ClientGone if it has left, so a transaction around the block rolls back. The block ends only when
    no cancel is on its way, so give `cancel` a timeout.
    """
    presence = _presence.get() or _Presence()
    ended, sending = threading.Event(), threading.Lock()

    def keep_cancelling() -> None:
        while True:  # a cancel that arrives before its statement does nothing
            with sending:
                try:
                    if not ended.is_set():
                        cancel()
                except Exception as error:
                    logger.warning("cancel failed: %s", error)
            if ended.wait(RESEND_AFTER_S):
                return

    listener = threading.Thread(target=keep_cancelling, daemon=True).start
    presence.listeners.add(listener)
    try:
        if presence.gone:
            raise ClientGone
        yield
    finally:
        presence.listeners.discard(listener)
        ended.set()
        with sending:
            if presence.gone:
                raise ClientGone
