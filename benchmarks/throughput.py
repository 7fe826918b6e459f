"""What each recipe costs when nothing is cancelled, beside its bare driver."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from benchmarks.common import Result
from benchmarks.stacks import DIALECTS, Stack
from cancellab.servers.server import running
from cancellab.servers.target import choose

POOL_SIZE = 4
ROUNDS, ROUND_S = 31, 0.05
QUERY = "SELECT 1"
LEAST_SHARE, MOST_COST_US = 0.9, 10

Query = Callable[[], Awaitable[object]]


def run() -> Iterator[Result]:
    with running(map(choose, ("postgres", "mysql"))) as servers:
        for name, dialect in DIALECTS.items():
            for autocommit in (False, True):
                yield asyncio.run(measure(Stack(name, servers[dialect].target, POOL_SIZE, autocommit)))


async def measure(stack: Stack) -> Result:
    """Medians over interleaved rounds. The bare driver has a pool of its own, which no recipe has touched."""
    untouched = Stack(stack.name, stack.target, stack.size, stack.autocommit)

    def work(connection: Any) -> Any:
        return stack.execute(connection, QUERY)

    async def awaited() -> None:
        async with untouched.borrow() as connection:
            await work(connection)

    def blocking() -> None:
        with untouched.borrow() as connection:
            work(connection)

    async with stack, untouched:
        queries: list[Query] = [lambda: stack.safe.run(work)]
        # The bare driver, and the least that any recipe must add to it: a task or a thread of the work's own.
        if stack.threaded:
            queries += [lambda: asyncio.to_thread(blocking)] * 2
        else:
            queries += [awaited, lambda: asyncio.Task(awaited())]
        rounds = [[await _microseconds_each(query) for query in queries] for _ in range(ROUNDS + 1)][1:]
    share = statistics.median(bare / ours for ours, bare, _ in rounds)
    cost_us = statistics.median(ours - bare for ours, bare, _ in rounds)
    bare_us = statistics.median(bare for _, bare, _ in rounds)
    measured = f"{share:.0%} of the bare driver, {cost_us:+.0f} µs on its {bare_us:.0f} µs a query"
    if not stack.threaded:
        measured += f"; a task alone {statistics.median(task - bare for _, bare, task in rounds):+.0f} µs"
    what = f"{stack.name} {'in autocommit' if stack.autocommit else 'with a transaction'}: throughput"
    met = share >= LEAST_SHARE or cost_us < MOST_COST_US
    return Result(what, measured, f"{LEAST_SHARE:.0%}, or under {MOST_COST_US} µs", met)


async def _microseconds_each(query: Query) -> float:
    """With as many callers as the pool has connections."""

    async def caller() -> int:
        count = 0
        while time.perf_counter() < start + ROUND_S:
            await query()
            count += 1
        return count

    start = time.perf_counter()
    count = sum(await asyncio.gather(*(caller() for _ in range(POOL_SIZE))))
    return (time.perf_counter() - start) * 1e6 / count
