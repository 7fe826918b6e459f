"""Cancel a thread's statement from outside, until its block ends or patience does."""

import asyncio
import logging
import threading
import time
from collections.abc import Callable
from functools import cached_property
from typing import Any

from cancellab.recipes.asgi import connections
from cancellab.recipes.asgi.errors import is_cancelled_statement, is_lost_connection
from cancellab.recipes.resending import pauses

PATIENCE_S = 5.0

logger = logging.getLogger("cancellab.recipes")


class Interruption:
    def __init__(self, cancel: Callable[[], object], drop: Callable[[], object] | None) -> None:
        self._cancel, self._drop = cancel, drop
        self._sender: threading.Thread | None = None
        self._enough = threading.Event()
        self._in_doubt = False  # a cancel may still arrive
        self._spared = self._cut = self._dropped = False

    @property
    def stopped(self) -> bool:
        return self._sender is not None

    def stop(self) -> None:
        sender = threading.Thread(target=self._keep_cancelling, name="cancellab-interrupting", daemon=True)
        sender.start()
        self._sender = sender

    async def spare(self) -> None:
        self._spared = True
        self._enough.set()
        while self._sender and self._sender.is_alive():
            await asyncio.sleep(0.005)  # not in an executor: its threads may all be blocked

    def caused(self, error: BaseException) -> bool:
        return is_cancelled_statement(error) or (self._cut and is_lost_connection(error))

    def end(self) -> None:
        """In the block's own thread. Afterwards the connection is clear of cancels, or closed."""
        if self._sender is None:
            return
        self._enough.set()
        self._sender.join()
        if not self._in_doubt or self._dropped:
            return
        try:
            if self._drop:
                self._drop()
            else:
                connections.close(self._found_connection())
        except Exception as error:
            logger.error("could not drop a connection that a cancel may yet reach, so holding it back: %s", error)
            time.sleep(PATIENCE_S)

    def _keep_cancelling(self) -> None:
        deadline = time.monotonic() + PATIENCE_S
        for pause_s in pauses():
            if self._enough.is_set():
                if self._spared and self._in_doubt:  # the connection may be lent out again before the block ends
                    self._cut_off()
                return
            if time.monotonic() >= deadline:
                logger.warning("abandoned work did not end within %s s: dropping its connection", PATIENCE_S)
                return self._cut_off()
            if not self._send_one(deadline):
                self._in_doubt = True
            self._enough.wait(min(pause_s, deadline - time.monotonic()))

    def _send_one(self, deadline: float) -> bool:
        """Whether the server took it. In a thread of its own, since `cancel` may never return."""
        taken = threading.Event()

        def send() -> None:
            try:
                self._cancel()
                taken.set()
            except Exception as error:
                logger.warning("cancel failed: %s", error)

        attempt = threading.Thread(target=send, name="cancellab-cancel", daemon=True)
        attempt.start()
        attempt.join(deadline - time.monotonic())
        return taken.is_set()

    def _cut_off(self) -> None:
        self._in_doubt = self._cut = True
        try:
            if self._drop is None or self._connection is not None:
                connections.sever(self._found_connection())
            else:
                self._drop()
                self._dropped = True
        except Exception as error:
            logger.error("could not cut the connection: %s", error)

    def _found_connection(self) -> Any:
        if self._connection is None:
            raise LookupError("cannot tell which connection `cancel` is for; give `interrupting` a `drop`")
        return self._connection

    @cached_property
    def _connection(self) -> Any | None:
        """What `drop` refers to comes first: `cancel` may also refer to a connection that it sends through."""
        try:
            return connections.referred_to_by(self._drop or self._cancel)
        except Exception:  # the search looks at the app's own objects
            return None
