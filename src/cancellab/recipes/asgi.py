"""Stop a request's work when its HTTP client disconnects."""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Iterator, MutableMapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from typing import Any

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[[Message, Receive, Send], Awaitable[None]]

SAFE_METHODS = ("GET", "HEAD", "OPTIONS")
RESEND_AFTER_S = 0.05
_BODIES = ("http.response.body", "http.response.pathsend", "http.response.zerocopysend")

logger = logging.getLogger("cancellab.recipes")


class ClientGone(Exception):
    """Ends a handler in the ordinary way, so that its clean-up runs. The middleware swallows it."""


class _Presence:
    def __init__(self) -> None:
        self.gone = False
        self._listeners: set[Callable[[], None]] = set()

    def leave(self) -> None:
        self.gone = True
        for listener in list(self._listeners):
            listener()

    @contextmanager
    def watched_by(self, listener: Callable[[], None]) -> Iterator[None]:
        self._listeners.add(listener)
        try:
            if self.gone:
                raise ClientGone
            yield
        finally:
            self._listeners.discard(listener)


_presence: ContextVar[_Presence | None] = ContextVar("presence", default=None)


class CancelOnDisconnect:
    """ASGI middleware that ends a handler's `cancelling` and `interrupting` blocks when its client leaves.

    Only those blocks: cancelled at an arbitrary await, frameworks skip their dependencies' clean-up.
    Only for `methods`: a handler that is part-way through a write had better finish it.
    And only until the response is complete, so a background task is left alone.
    """

    def __init__(self, app: App, methods: Collection[str] = SAFE_METHODS) -> None:
        self._app, self._methods = app, {method.upper() for method in methods}

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http" or scope["method"] not in self._methods:
            return await self._app(scope, receive, send)
        inbox: asyncio.Queue[Message | Exception] = asyncio.Queue(1)  # so that a large body is not read ahead
        presence, answered = _Presence(), False

        async def watch() -> None:
            last: Message | Exception
            try:
                while (last := await receive())["type"] != "http.disconnect":
                    await inbox.put(last)
                if not answered:  # servers also say "disconnect" once the response is complete
                    presence.leave()
            except Exception as error:
                last = error
            while True:
                await inbox.put(last)

        async def watched_receive() -> Message:
            if isinstance(message := await inbox.get(), Exception):
                raise message
            return message

        async def watched_send(message: Message) -> None:
            nonlocal answered
            answered = answered or (message["type"] in _BODIES and not message.get("more_body"))
            await send(message)

        token, watcher = _presence.set(presence), asyncio.create_task(watch())
        try:
            await self._app(scope, watched_receive, watched_send)
        except* ClientGone as gone:
            logger.debug("the client left", exc_info=gone)
        finally:
            watcher.cancel()
            _presence.reset(token)


@asynccontextmanager
async def cancelling() -> AsyncIterator[None]:
    """For an `async` handler: cancel the block if the client leaves, and raise ClientGone."""
    try:
        async with asyncio.timeout(None) as deadline:
            with (_presence.get() or _Presence()).watched_by(lambda: deadline.reschedule(0)):
                yield
    except TimeoutError:
        if deadline.expired():
            raise ClientGone from None
        raise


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

    with presence.watched_by(threading.Thread(target=keep_cancelling, daemon=True).start):
        try:
            yield
        finally:
            ended.set()
            with sending:
                if presence.gone:
                    raise ClientGone
