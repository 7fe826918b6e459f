"""Every recipe, on its adapter's pool of one, inside a transaction."""

import asyncio
import secrets
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing

import anyio
import pytest
from psycopg_pool import AsyncConnectionPool, PoolTimeout, TooManyRequests

from benchmarks.adapters import close_adapter, open_adapter
from cancellab.paths import PACKAGE
from cancellab.recipes.for_psycopg import AsyncCancelSafe
from cancellab.runner.relay import Relay
from cancellab.servers.engine import execute
from cancellab.servers.server import ENGINES
from cancellab.subjects.catalog import PYTHON_DRIVERS, SUBJECTS
from cancellab.subjects.python.adapter import AsyncAdapter


class Bench:
    def __init__(self, name, target, connection):
        self.name, self.target, self.connection = name, target, connection
        self.engine = ENGINES[target.dialect]
        self.table = f"recipe_{secrets.token_hex(4)}"
        self.insert = f"INSERT INTO {self.table} VALUES (1)"
        self.sleep = f"/* {self.table} */ SELECT {self.engine.sleep(30_000)}"
        self.session = f"SELECT {self.engine.session_id}"

    @asynccontextmanager
    async def recipe(self, target=None):
        self.adapter = await open_adapter(self.name, target or self.target, 1)
        yield self.adapter.recipe
        await close_adapter(self.adapter)

    def work(self, *steps):
        """Each step is SQL, or an event to wait for."""
        adapter = self.adapter

        def blocking(connection):
            adapter.execute(connection, "BEGIN")
            return [s.wait(30) if isinstance(s, threading.Event) else adapter.execute(connection, s) for s in steps]

        async def awaited(connection):
            await adapter.begin(connection)
            return [
                await (
                    asyncio.to_thread(s.wait, 30) if isinstance(s, threading.Event) else adapter.execute(connection, s)
                )
                for s in steps
            ]

        return awaited if isinstance(adapter, AsyncAdapter) else blocking

    def rows(self):
        return len(execute(self.connection, f"SELECT * FROM {self.table}"))

    async def until_sleeping(self, expected=True):
        sql = self.engine.prepare_poll(self.connection, f"/* {self.table}")
        async with asyncio.timeout(10):
            while bool(execute(self.connection, sql)[0][0]) != expected:
                await asyncio.sleep(0.005)


@pytest.fixture(params=PYTHON_DRIVERS)
def bench(request, targets):
    target = targets[SUBJECTS[request.param].dialect]
    engine = ENGINES[target.dialect]
    with closing(engine.connect(target)) as connection:
        made = Bench(request.param, target, connection)
        execute(connection, f"CREATE TABLE {made.table} (id int)")
        yield made
        engine.end_sessions(connection, f"/* {made.table}")
        execute(connection, f"DROP TABLE {made.table}")


def in_event_loop(test):
    def run(bench):
        asyncio.run(asyncio.wait_for(test(bench), 20))

    return run


@in_event_loop
async def test_finished_work_commits_and_failed_work_does_not(bench):
    async with bench.recipe() as safe:
        await safe.run(bench.work(bench.insert))
        with pytest.raises(Exception, match="nowhere"):
            await safe.run(bench.work(bench.insert, "SELECT * FROM nowhere"))
        await safe.run(bench.work("SELECT 1"))
    assert bench.rows() == 1


@in_event_loop
async def test_cancelled_work_stops_rolls_back_and_keeps_its_connection(bench):
    async with bench.recipe() as safe:
        session = await safe.run(bench.work(bench.session))
        running = asyncio.create_task(safe.run(bench.work(bench.insert, bench.sleep)))
        queued = asyncio.create_task(safe.run(bench.work(bench.insert, "COMMIT")))
        await bench.until_sleeping()
        while not (running.done() and queued.done()):  # again and again, as anyio does
            queued.cancel()
            running.cancel()
            await asyncio.sleep(0)
        assert running.cancelled()
        kept = await safe.run(bench.work(bench.session)) == session
        assert kept == (bench.name != "sqlalchemy-asyncpg")
    assert bench.rows() == 0


@in_event_loop
async def test_a_statement_that_starts_after_the_cancel_is_cancelled_too(bench):
    async with bench.recipe() as safe:
        await safe.run(bench.work("SELECT 1"))
        gate = threading.Event()
        task = asyncio.create_task(safe.run(bench.work(gate, bench.sleep)))
        await asyncio.sleep(0.1)
        task.cancel()
        await asyncio.sleep(0.1)
        gate.set()
        assert await asyncio.wait_for(safe.run(bench.work("SELECT 1")), 3) == [[(1,)]]
        await bench.until_sleeping(False)


@in_event_loop
async def test_work_stops_under_an_anyio_scope(bench):
    async with bench.recipe() as safe:
        async with anyio.create_task_group() as group:
            group.start_soon(safe.run, bench.work(bench.insert, bench.sleep))
            await bench.until_sleeping()
            group.cancel_scope.cancel()
        await bench.until_sleeping(False)
    assert bench.rows() == 0


@in_event_loop
async def test_when_cancels_fail_the_connection_is_replaced(bench):
    async def refuse(connection, job):
        raise ConnectionRefusedError

    async with bench.recipe() as safe:
        session = await safe.run(bench.work(bench.session))
        safe.interrupt, safe.patience_s = refuse, 0.2
        task = asyncio.create_task(safe.run(bench.work(bench.sleep)))
        await bench.until_sleeping()
        task.cancel()
        assert await safe.run(bench.work(bench.session)) != session


def test_a_silent_connection_is_given_up_and_replaced(bench):
    """The relay has a loop of its own, since some recipes connect without awaiting."""
    relay, relay_loop = Relay(bench.target, 0), asyncio.new_event_loop()
    target = relay_loop.run_until_complete(relay.start())
    threading.Thread(target=relay_loop.run_forever, daemon=True).start()

    async def scenario():
        async with bench.recipe(target) as safe:
            session = await safe.run(bench.work(bench.session))
            safe.patience_s = 0.3
            task = asyncio.create_task(safe.run(bench.work(bench.sleep)))
            await bench.until_sleeping()
            relay_loop.call_soon_threadsafe(relay.stall, "query")
            await asyncio.sleep(0.05)
            task.cancel()
            assert await safe.run(bench.work(bench.session)) != session

    try:
        asyncio.run(asyncio.wait_for(scenario(), 8))
    finally:
        asyncio.run_coroutine_threadsafe(relay.close(), relay_loop).result()
        relay_loop.call_soon_threadsafe(relay_loop.stop)


def test_mysql_connectors_pool_survives_unread_results_and_a_silent_checkout(targets):
    async def half_read(connection):
        cursor = await connection.cursor()
        await cursor.execute("SELECT 1 UNION SELECT 2 UNION SELECT 3")
        return await cursor.fetchone()

    async def scenario():
        relay = Relay(targets["mysql"], 0)
        adapter = await open_adapter("mysql-connector", await relay.start(), 1)
        safe, safe.patience_s = adapter.recipe, 0.2

        def query(sql):
            return safe.run(lambda connection: adapter.execute(connection, sql))

        await query("CREATE PROCEDURE two_results() SELECT 5")
        assert await query("CALL two_results()") == [(5,)]
        assert await query("SELECT 6") == [(6,)]
        assert await safe.run(half_read) == (1,)
        await query("DROP PROCEDURE two_results")
        relay.stall("query")
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(query("SELECT 7"), 0.1)
        assert await query("SELECT 8") == [(8,)]
        await close_adapter(adapter)
        await relay.close()

    asyncio.run(asyncio.wait_for(scenario(), 10))


def test_the_pools_own_limits_still_shed_load(targets):
    async def scenario():
        pool = AsyncConnectionPool(targets["postgres"].url, min_size=1, timeout=1, max_waiting=1, open=False)
        pool.kwargs = {"password": targets["postgres"].password}
        async with pool, AsyncCancelSafe(pool) as safe:
            await pool.wait()
            calls = [safe.run(lambda connection: connection.execute("SELECT pg_sleep(1.5)")) for _ in range(3)]
            return await asyncio.gather(*calls, return_exceptions=True)

    assert [type(result) for result in asyncio.run(scenario())[1:]] == [PoolTimeout, TooManyRequests]


def test_the_recipes_import_nothing_of_the_notebook_stack():
    script = "import sys; print(*sys.modules)"
    for path in (PACKAGE / "recipes").glob("for_*.py"):
        script = f"import cancellab.recipes.{path.stem}; {script}"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "pyarrow", "pydantic", "papermill", "matplotlib"} & set(loaded)
