"""Callers queue here, where leaving is free, and not inside the pool."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass

from cancellab.recipes.lease import STARTING, Lease

UNLIMITED = 10_000  # the size of a pool that has no limit
LOOK_EVERY_S = 0.1


@dataclass(frozen=True)
class Limits:
    """The pool's own, so that a recipe sheds load as the pool would."""

    timeout_s: float | None = 30
    on_timeout: Callable[[str], Exception] = TimeoutError
    pool_times_out: bool = False  # its checkout keeps `timeout_s` by itself
    max_waiting: int = 0  # 0 is no limit
    on_too_many: Callable[[str], Exception] = RuntimeError


class Slots:
    """As many as the pool has connections. Its size and limits are read anew each time, since they can change."""

    def __init__(
        self,
        size: Callable[[], int],
        limits: Callable[[], Limits],
        start: Callable[[Lease], None],
        refuse: Callable[[Lease, Exception], None],
    ) -> None:
        self._size, self._limits, self._start, self._refuse = size, limits, start, refuse
        self.holders: set[Lease] = set()
        self.queue: OrderedDict[Lease, None] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None

    def ask(self, lease: Lease, nested: bool) -> None:
        if self.queue:
            self._admit()
        if len(self.holders) < self._size():
            self.holders.add(lease)
            self._start(lease)
        else:
            self._enqueue(lease, nested)
        if not self._timer:
            self._look_again(self._limits().timeout_s)

    def release(self, lease: Lease) -> None:
        self.holders.discard(lease)
        if self.queue:
            self.queue.pop(lease, None)
            self._admit()

    def _enqueue(self, lease: Lease, nested: bool) -> None:
        limits = self._limits()
        if 0 < limits.max_waiting <= len(self.queue):
            raise limits.on_too_many(f"{len(self.queue)} requests are already waiting for a connection")
        if nested and all(self._waits_for_a_slot(holder, lease) for holder in self.holders):
            raise limits.on_timeout("no connection can come free: each is held by work that waits in a nested run")
        lease.had_to_queue = True
        self.queue[lease] = None
        if nested:  # it frees two connections when it ends
            self.queue.move_to_end(lease, last=False)

    def _waits_for_a_slot(self, lease: Lease, newcomer: Lease) -> bool:
        inner = lease.waits_for
        if inner is None or lease.left or inner.answered.done():
            return False
        return inner is newcomer or inner in self.queue or self._waits_for_a_slot(inner, newcomer)

    def _admit(self) -> None:
        while self.queue and len(self.holders) < self._size():
            lease = self.queue.popitem(last=False)[0]
            if not lease.answered.done():
                self.holders.add(lease)
                self._start(lease)

    def _look_again(self, within_s: float | None) -> None:
        """One timer serves all callers: one for each would cost a tenth of the throughput."""
        delay_s = LOOK_EVERY_S if within_s is None else min(max(within_s, 0.001), LOOK_EVERY_S)
        self._timer = asyncio.get_running_loop().call_later(delay_s, self._look)

    def _look(self) -> None:
        """Notice a pool that has grown, and callers who have waited too long, here and in the pool together."""
        self._timer = None
        self._admit()
        limits = self._limits()
        next_due_s = LOOK_EVERY_S
        if limits.timeout_s is not None:
            next_due_s = limits.timeout_s
            now = time.monotonic()
            for lease in [*self.queue, *(holder for holder in self.holders if _is_checking_out(holder, limits))]:
                remaining_s = lease.asked_at + limits.timeout_s - now
                if remaining_s > 0:
                    next_due_s = min(next_due_s, remaining_s)
                else:
                    self._refuse(lease, limits.on_timeout(f"no connection came free in {limits.timeout_s} s"))
        if self.holders or self.queue:
            self._look_again(next_due_s)


def _is_checking_out(lease: Lease, limits: Limits) -> bool:
    ours_to_time = lease.had_to_queue or not limits.pool_times_out
    return ours_to_time and lease.phase == STARTING and lease.connection is None and not lease.left
