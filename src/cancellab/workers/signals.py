"""Signals that abort jobs, with a reason."""

import asyncio
import logging
import time
from collections.abc import Callable

from cancellab.workers.errors import Aborted

Listener = Callable[[], None]


class Signal:
    """Aborts once. A derived signal subscribes to its sources only while it has listeners itself,
    so a long-lived one gathers nothing from the jobs and signals that come and go.
    """

    def __init__(self) -> None:
        self._own: tuple[float, Exception] | None = None  # when it aborts, which may be yet to come, and why
        self._sources: tuple[Signal, ...] = ()
        self._listeners: dict[Listener, None] = {}
        self._timer: asyncio.TimerHandle | None = None

    @classmethod
    def any(cls, *sources: "Signal") -> "Signal":
        """Aborts with the reason of the first source to abort."""
        signal = cls()
        signal._sources = sources
        return signal

    @classmethod
    def timeout(cls, seconds: float) -> "Signal":
        """Aborts with TimeoutError, this long from now."""
        signal = cls()
        signal._own = time.monotonic() + seconds, TimeoutError(f"timed out after {seconds} s")
        return signal

    def abort(self, reason: object = None) -> None:
        """Call it in the event loop's thread; from another, through `loop.call_soon_threadsafe`."""
        if not self.aborted:
            error = reason if isinstance(reason, Exception) else Aborted(*([] if reason is None else [reason]))
            self._own = time.monotonic(), error
            self._notify()

    @property
    def aborted(self) -> bool:
        return self._first() is not None

    @property
    def reason(self) -> Exception | None:
        first = self._first()
        return first[1] if first else None

    @property
    def listener_count(self) -> int:
        return len(self._listeners)

    def add_listener(self, listener: Listener) -> None:
        """It is called at most once. Check `aborted` first: an earlier abort does not call it."""
        if not self._listeners:
            for source in self._sources:
                source.add_listener(self._notify)
            if self._own:
                self._timer = asyncio.get_running_loop().call_later(self._own[0] - time.monotonic(), self._expire)
        self._listeners[listener] = None

    def remove_listener(self, listener: Listener) -> None:
        self._listeners.pop(listener, None)
        if not self._listeners:
            for source in self._sources:
                source.remove_listener(self._notify)
            if self._timer:
                self._timer.cancel()

    def _first(self) -> tuple[float, Exception] | None:
        own = self._own if self._own and self._own[0] <= time.monotonic() else None
        found = filter(None, (own, *(source._first() for source in self._sources)))
        return min(found, key=lambda abort: abort[0], default=None)

    def _expire(self) -> None:
        assert self._own
        self._own = min(self._own[0], time.monotonic()), self._own[1]  # a timer may fire a hair early
        self._notify()

    def _notify(self) -> None:
        for listener in list(self._listeners):
            if listener in self._listeners:
                self.remove_listener(listener)
                try:
                    listener()
                except Exception:  # the other listeners must still hear of it
                    logging.getLogger("cancellab.workers").exception("an abort listener failed")
