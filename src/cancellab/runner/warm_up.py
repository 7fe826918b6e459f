"""Open and use every connection of a pool, the same way for every driver."""

from __future__ import annotations

import asyncio
from typing import TYPE_CHECKING

from cancellab.runner.outcomes import Invalid

if TYPE_CHECKING:
    from cancellab.runner.context import TrialContext
    from cancellab.subjects.subject import Subject

# While a whole batch is starting, a short timeout under test can fire before the pool is full.
ATTEMPTS = 5


async def warm_up(context: TrialContext, subject: Subject, pool_size: int) -> None:
    for attempt in range(ATTEMPTS):
        names = [f"w{len(context.subjects)}.{attempt}.{i}" for i in range(pool_size)]
        if pool_size == 1:
            subject.send(context.submit(context.trivial(names[0], "warm-up")))
        else:
            await _fill(context, subject, names)
        errors = [settled["error"] for settled in await subject.settled(names) if settled["outcome"] != "resolved"]
        if not errors:
            return
    raise Invalid(f"warming up failed: {errors[0]}")


async def _fill(context: TrialContext, subject: Subject, names: list[str]) -> None:
    """Hold a lock until the server shows every one of these requests waiting for it, or one has failed."""
    lock = await context.lock_row()
    subject.send(context.submit(*(context.locking(name, "warm-up") for name in names)))
    full = asyncio.create_task(context.watch.until(lambda active: active >= set(names)))
    try:
        await subject.any_settled(names, full)
    finally:
        full.cancel()
    await lock.release()
