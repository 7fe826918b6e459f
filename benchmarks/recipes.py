"""Each recipe: how soon the server stops, what 20 waves leave on it, and what it costs when nothing is cancelled."""

import asyncio
import statistics
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any

from benchmarks.adapters import close_adapter, open_adapter
from benchmarks.common import Result, timed_run
from cancellab.servers.server import Server, running
from cancellab.servers.target import choose
from cancellab.subjects.catalog import PYTHON_DRIVERS, SUBJECTS
from cancellab.subjects.python.adapter import AsyncAdapter

RECIPES = ("--mode=cancel-aware", *(f"--subject={name}" for name in PYTHON_DRIVERS))
POOL_SIZE = 4
ROUNDS, ROUND_S = 15, 0.1
QUERY = "SELECT 1"

Query = Callable[[], Awaitable[object]]


def run() -> Iterator[Result]:
    for cell in timed_run("stop", *RECIPES, "--repeats=9")[1].studies["stop"].cells:
        median = statistics.median(cell.values("server_stop_ms"))
        met = cell.verdicts == {"stopped": 9} and median <= 5
        yield Result(f"{cell.subject}: server stops", f"{median:.1f} ms at the median", "5 ms", met)
    for cell in timed_run("starvation", *RECIPES, "--repeats=1", "--set=waves=20")[1].studies["starvation"].cells:
        peak = max(cell.values("peak_active"))
        yield Result(f"{cell.subject}: most on the server in 20 waves", f"{peak}", f"{POOL_SIZE}", peak <= POOL_SIZE)
    with running(map(choose, ("postgres", "mysql"))) as servers:
        for name in PYTHON_DRIVERS:
            ours, articles, bare = asyncio.run(_throughput(name, servers[str(SUBJECTS[name].dialect)]))
            measured = f"{ours:.0%} of the bare {bare:,.0f} a second ({(1 / ours - 1) * 1e6 / bare:+.0f} µs a query)"
            measured += f"; the article's recipe {articles:.0%}"
            yield Result(f"{name}: throughput", measured, "90%", ours >= 0.9)


async def _throughput(name: str, server: Server) -> tuple[float, float, float]:
    """The median ratios to the bare driver over interleaved rounds, on one pool, and the bare rate."""
    adapter = await open_adapter(name, server.target, POOL_SIZE)

    def ours() -> Awaitable[object]:
        result: Awaitable[object] = adapter.recipe.run(lambda connection: adapter.execute(connection, QUERY))
        return result

    # Until a caller leaves, the article's recipe is the bare driver plus a query for the session's id.
    queries = ours, _bare(adapter, f"SELECT {server.engine.session_id}", QUERY), _bare(adapter, QUERY)
    rounds = [[await _rate(query) for query in queries] for _ in range(ROUNDS + 1)][1:]
    await close_adapter(adapter)
    ratios = [statistics.median(rates[index] / rates[2] for rates in rounds) for index in (0, 1)]
    return ratios[0], ratios[1], statistics.median(rates[2] for rates in rounds)


def _bare(adapter: Any, *statements: str) -> Query:
    borrow = adapter.engine.begin if hasattr(adapter, "engine") else adapter.connection  # a recipe commits too

    async def awaited() -> None:
        async with borrow() as connection:
            for statement in statements:
                await adapter.execute(connection, statement)

    def blocking() -> None:
        with adapter.connection() as connection:
            for statement in statements:
                adapter.execute(connection, statement)

    return awaited if isinstance(adapter, AsyncAdapter) else lambda: asyncio.to_thread(blocking)


async def _rate(query: Query) -> float:
    """Queries a second from as many callers as the pool has connections."""

    async def caller() -> int:
        count = 0
        while time.perf_counter() < start + ROUND_S:
            await query()
            count += 1
        return count

    start = time.perf_counter()
    return sum(await asyncio.gather(*(caller() for _ in range(POOL_SIZE)))) / (time.perf_counter() - start)
