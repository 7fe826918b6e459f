"""The recipes as a user would paste them, on pools that use transactions."""

import asyncio
import secrets
import subprocess
import sys
import threading
from contextlib import asynccontextmanager, closing

import pymysql
import pytest
import sqlalchemy
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout
from sqlalchemy.pool import QueuePool

from cancellab.recipes import for_psycopg, for_pymysql
from cancellab.servers.engine import execute
from cancellab.servers.server import ENGINES

DIALECTS = {"psycopg": "postgres", "psycopg-sync": "postgres", "pymysql": "mysql"}


@asynccontextmanager
async def open_recipe(kind, target, timeout=30, **options):
    account = {"host": target.host, "port": target.port, "user": target.user, "password": target.password}
    if kind == "psycopg":
        async with (
            AsyncConnectionPool(kwargs=account, min_size=1, open=False, timeout=timeout) as pool,
            for_psycopg.AsyncCancelSafe(pool, **options) as safe,
        ):
            yield safe
    elif kind == "psycopg-sync":
        with ConnectionPool(kwargs=account, min_size=1, open=False, timeout=timeout) as pool:
            async with for_psycopg.ThreadedCancelSafe(pool, **options) as safe:
                yield safe
    else:

        def connect():
            return pymysql.connect(**account, database=target.database)

        pool = QueuePool(connect, pool_size=1, max_overflow=0, timeout=timeout)
        async with for_pymysql.ThreadedCancelSafe(pool, connect, **options) as safe:
            yield safe
        pool.dispose()


class Bench:
    def __init__(self, kind, target, connection):
        self.kind, self.target, self.connection = kind, target, connection
        self.table = f"recipe_{secrets.token_hex(4)}"
        self.insert = f"INSERT INTO {self.table} VALUES (1)"
        self.sleep = f"/* {self.table} */ SELECT {ENGINES[target.dialect].sleep(30_000)}"
        self.session = "SELECT pg_backend_pid()" if target.dialect == "postgres" else "SELECT CONNECTION_ID()"

    def recipe(self, **options):
        return open_recipe(self.kind, self.target, **options)

    def work(self, *steps):
        """Each step is SQL, or an event to wait for."""

        def blocking(connection):
            return [step.wait(30) if isinstance(step, threading.Event) else execute(connection, step) for step in steps]

        async def awaited(connection):
            results = []
            for step in steps:
                if isinstance(step, threading.Event):
                    results.append(await asyncio.to_thread(step.wait, 30))
                else:
                    cursor = await connection.execute(step)
                    results.append(await cursor.fetchall() if cursor.description else [])
            return results

        return awaited if self.kind == "psycopg" else blocking

    def rows(self):
        return len(execute(self.connection, f"SELECT * FROM {self.table}"))

    async def until_sleeping(self, expected=True):
        sql = ENGINES[self.target.dialect].prepare_poll(self.connection, f"/* {self.table}")
        async with asyncio.timeout(10):
            while bool(execute(self.connection, sql)[0][0]) != expected:
                await asyncio.sleep(0.005)


@pytest.fixture(params=DIALECTS)
def bench(request, targets):
    target = targets[DIALECTS[request.param]]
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
        assert await safe.run(bench.work(bench.session)) == session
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
async def test_when_cancels_fail_the_connection_is_replaced(bench):
    async def refuse(connection):
        raise ConnectionRefusedError

    async with bench.recipe(patience_s=0.2) as safe:
        session = await safe.run(bench.work(bench.session))
        safe.interrupt = refuse
        task = asyncio.create_task(safe.run(bench.work(bench.sleep)))
        await bench.until_sleeping()
        task.cancel()
        assert await safe.run(bench.work(bench.session)) != session


@in_event_loop
async def test_the_pools_timeout_still_sheds_load(bench):
    async with bench.recipe(timeout=0.5) as safe:
        holder = asyncio.create_task(safe.run(bench.work(bench.sleep)))
        await bench.until_sleeping()
        with pytest.raises((PoolTimeout, sqlalchemy.exc.TimeoutError)):
            await safe.run(bench.work("SELECT 1"))
        holder.cancel()
        await asyncio.wait([holder])


def test_the_recipes_import_nothing_of_the_notebook_stack():
    script = "import sys, cancellab.recipes.for_psycopg, cancellab.recipes.for_pymysql; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"pandas", "pyarrow", "pydantic", "papermill", "matplotlib"} & set(loaded)
