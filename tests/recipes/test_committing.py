"""Success means committed, and a connection goes back only when it is clean."""

import asyncio
from contextlib import closing, suppress

import pytest
from recipe_support import AWAITED, DUPLICATE, ON_MYSQL, ON_POSTGRES, insert, only, swallowing, until

from benchmarks.stacks import THREADED
from benchmarks.torture.bank import AT_THE_GATE, FAILS
from benchmarks.torture.scripts import Impatient, statements
from cancellab.recipes import RolledBack
from cancellab.servers.engine import execute


async def test_finished_work_commits_and_failed_work_does_not(lab):
    async with lab.open():
        session = await lab.run(insert(1), lab.session_id)
        with pytest.raises(Exception, match="nowhere"):
            await lab.run(insert(2), "SELECT * FROM nowhere")
        assert lab.auditor.leftovers_after(1) == []
        assert await lab.run(lab.session_id) == session
    assert lab.auditor.stored() == {1}


@only(ON_POSTGRES)
@pytest.mark.parametrize("autocommit", [False, True])
async def test_on_postgresql_work_that_swallows_a_failed_statement_raises(lab, autocommit):
    begin = ["BEGIN"] if autocommit else []
    async with lab.open(autocommit=autocommit):
        with pytest.raises(RolledBack, match="a statement failed"):
            await lab.run_script(swallowing(DUPLICATE, before=[*begin, insert(1)]))
        recovering = swallowing(DUPLICATE, before=[*begin, insert(2), "SAVEPOINT a"], after=["ROLLBACK TO a"])
        assert await lab.run_script(recovering) == "saved"
    assert lab.auditor.stored() == {2}


@only(ON_MYSQL)
async def test_on_mysql_work_may_go_on_after_an_error_that_undoes_one_statement(lab):
    async with lab.open():
        assert await lab.run_script(swallowing(DUPLICATE, before=[insert(1)], after=[insert(2)])) == "saved"
    assert lab.auditor.stored() == {1, 2}


@only(ON_MYSQL)
@pytest.mark.parametrize(("autocommit", "before"), [(False, []), (True, []), (True, ["BEGIN"])])
async def test_a_swallowed_failure_of_a_procedure_does_not_commit_its_first_half(lab, autocommit, before):
    call = f"/* a comment */ CALL transfer(1, 0, 1, 10, {FAILS})"
    async with lab.open(autocommit=autocommit):
        with pytest.raises(RolledBack, match="part-way"):
            await lab.run_script(swallowing(call, before=before, after=["SELECT 1"]))
        await lab.run("BEGIN", insert(2))
    assert (lab.auditor.stored(), lab.auditor.unbalanced()) == ({2}, [])


@only(ON_MYSQL)
@pytest.mark.parametrize("starts_again", [False, True])
async def test_a_swallowed_deadlock_raises_unless_the_work_starts_again(lab, starts_again):
    def lock(first, last):
        return f"UPDATE accounts SET balance = balance + 1 WHERE id BETWEEN {first} AND {last}"

    body = f"BEGIN {insert(1)}; {lock(0, 0)}; RETURN 1; END"
    lab.auditor.execute(f"CREATE FUNCTION IF NOT EXISTS write_and_lock() RETURNS int {body}")
    with closing(lab.auditor.engine.connect(lab.target)) as rival:
        execute(rival, "BEGIN")
        execute(rival, lock(100, 199))  # the server undoes the smaller transaction
        after = ["ROLLBACK", insert(1), insert(2)] if starts_again else [insert(2)]
        async with lab.open():
            # Answered with rows, which in some drivers do not say that a transaction is open.
            script = swallowing(lock(100, 100), before=["SELECT write_and_lock()"], after=after)
            task = asyncio.create_task(lab.run_script(script))
            await until(lambda: any("100 AND 100" in str(what) for *_, what in lab.auditor.sessions()))
            await asyncio.to_thread(execute, rival, lock(0, 0))
            [outcome] = await asyncio.gather(task, return_exceptions=True)
    assert outcome == "saved" if starts_again else isinstance(outcome, RolledBack)
    assert lab.auditor.stored() == ({1, 2} if starts_again else set())


@only(AWAITED)
@pytest.mark.parametrize("by_anyio", [False, True])
async def test_after_the_works_own_timeout_nothing_runs_on_and_the_next_write_is_stored(lab, by_anyio):
    impatient = Impatient("UPDATE gate SET visits = 7 WHERE id = 1", 0.1, by_anyio)
    async with lab.open(autocommit=True):
        for script in (statements(impatient), swallowing(impatient)):
            with suppress(TimeoutError, RolledBack):
                await lab.run_script(script)
            await lab.until_nothing_is_left()
        await lab.run(insert(1))
        assert await lab.run("SELECT 5") == [(5,)]
    assert lab.auditor.stored() == {1}


@only(AWAITED)
async def test_work_that_swallows_its_own_timeout_in_a_transaction_raises(lab):
    async with lab.open():
        with pytest.raises(RolledBack):
            await lab.run_script(swallowing(Impatient(AT_THE_GATE, 0.1), before=[insert(1)]))
    assert lab.auditor.stored() == set()


@only(THREADED)
async def test_work_that_raises_stop_iteration_keeps_no_slot(lab):
    async with lab.open() as stack:
        with pytest.raises(RuntimeError, match="StopIteration"):
            await stack.safe.run(lambda connection: next(iter(())))
        assert await lab.run("SELECT 1") == [(1,)]


@only(["aiomysql", "asyncmy", "mysql-connector"])
async def test_a_procedure_that_fails_after_its_first_result_is_not_a_success(lab):
    async def read_only_the_first(connection):
        cursor = connection.cursor()
        cursor = cursor if lab.name == "asyncmy" else await cursor
        await cursor.execute("CALL late_failure()")
        return await cursor.fetchone()

    lab.auditor.execute("DROP PROCEDURE IF EXISTS late_failure")
    lab.auditor.execute(
        f"CREATE PROCEDURE late_failure() BEGIN START TRANSACTION; {insert(1)}; SELECT 1 UNION SELECT 2;"
        f" DO SLEEP(0.05); {DUPLICATE}; COMMIT; END"
    )
    async with lab.open(autocommit=True) as stack:
        with pytest.raises(Exception, match="Duplicate"):
            await stack.safe.run(read_only_the_first)
        assert await lab.run("BEGIN", insert(2), "SELECT 6") == [(6,)]
    assert lab.auditor.stored() == {2}


@only(["mysql-connector"])
async def test_rows_left_unread_cost_neither_the_commit_nor_the_connection(lab):
    async def half_read(connection):
        cursor = await connection.cursor()
        await cursor.execute("SELECT id FROM accounts ORDER BY id")
        return await cursor.fetchone()

    async with lab.open():
        session = await lab.run(lab.session_id)
        assert await lab.run(insert(1), half_read) == (0,)
        assert await lab.run(lab.session_id) == session
    assert lab.auditor.stored() == {1}


@only(["psycopg"])
async def test_a_stream_that_is_dropped_part_way_does_not_pass_for_a_commit(lab):
    async def first_row(connection):
        async for row in connection.cursor().stream("SELECT repeat('x', 99999), pg_sleep(0.1) FROM accounts"):
            return row

    async with lab.open():
        with pytest.raises(RolledBack):
            await lab.run(insert(1), first_row)
        await lab.until_nothing_is_left()
        await lab.run(insert(2))
    assert lab.auditor.stored() == {2}


@only(ON_MYSQL)
@pytest.mark.parametrize("stopped_after", ["SET autocommit = 0", "LOCK TABLES accounts WRITE, gate READ"])
async def test_work_that_is_stopped_leaves_no_mode_or_table_lock_behind(lab, stopped_after):
    async with lab.open(autocommit=True):
        lab.auditor.open_gate()
        with pytest.raises(Exception, match="nowhere"):
            await lab.run(stopped_after, "SELECT * FROM nowhere")
        assert await lab.run(insert(1), "SELECT @@autocommit") == [(1,)]


@only(["pymysql", "psycopg2", "mysql-connector", "sqlalchemy-psycopg"])
async def test_work_that_closes_its_connection_does_not_hand_it_to_another_borrower(lab):
    async with lab.open():
        with suppress(RolledBack):
            await lab.run(insert(1), lambda connection: connection.close())
            assert lab.auditor.stored() == {1}
        await lab.run(insert(2))
        assert 2 in lab.auditor.stored()
        assert lab.auditor.leftovers_after(1) == []


@only(["pymysql", "aiomysql", "asyncmy"])
@pytest.mark.filterwarnings("ignore:The 'reconnect' argument")
async def test_work_may_reconnect_first_but_not_in_the_middle(lab):
    def reconnect(connection):
        for session, *_ in lab.auditor.sessions():
            lab.auditor.end_session(session)
        return connection.ping(reconnect=True)

    async with lab.open():
        await lab.run(reconnect, insert(1))
        with pytest.raises(RolledBack, match="reconnected"):
            await lab.run(insert(2), reconnect, insert(3))
    assert lab.auditor.stored() == {1}


@only(["asyncpg"])
async def test_on_asyncpg_the_works_own_transaction_block_is_a_savepoint(lab):
    async def tries_a_duplicate(connection):
        with suppress(Exception):
            async with connection.transaction():
                await connection.execute(DUPLICATE)

    async with lab.open():
        await lab.run(insert(1), tries_a_duplicate, insert(2))
    assert lab.auditor.stored() == {1, 2}


@only(["asyncpg"])
async def test_on_asyncpg_work_that_rolls_back_by_itself_is_still_in_a_transaction(lab):
    async with lab.open():
        roll_back = lambda connection: connection.execute("ROLLBACK")  # noqa: E731
        (await lab.start_until_at_the_gate(roll_back, insert(1), AT_THE_GATE)).cancel()
        await lab.run(roll_back, insert(2))
    assert lab.auditor.stored() == {2}


@only(["asyncpg"])
async def test_on_asyncpg_a_transaction_block_keeps_its_isolation_level_and_readonly(lab):
    async def in_a_block(connection):
        async with connection.transaction(isolation="serializable", readonly=True):
            return await connection.fetchrow(
                "SELECT current_setting('transaction_isolation'), current_setting('transaction_read_only')"
            )

    def script():
        settings = yield in_a_block
        yield insert(1)
        return tuple(settings)

    async with lab.open():
        assert await lab.run_script(script()) == ("serializable", "on")
    assert lab.auditor.stored() == {1}


@only(["psycopg", "psycopg-sync", "aiomysql", "mysql-connector"])
async def test_work_that_switches_autocommit_on_does_not_do_so_for_the_next_borrower(lab):
    async with lab.open():
        await lab.run("SET autocommit = 1" if lab.name in ON_MYSQL else lambda own: own.set_autocommit(True))
        with pytest.raises(Exception, match="nowhere"):
            await lab.run(insert(1), "SELECT * FROM nowhere")
    assert lab.auditor.stored() == set()


@only(["psycopg", "psycopg-sync"])
async def test_closing_a_connection_whose_pool_would_take_it_back_loses_nothing(lab):
    async with lab.open() as stack:
        stack.pool.close_returns = True
        await lab.run(insert(1), lambda connection: connection.close(), insert(2))
    assert lab.auditor.stored() == {1, 2}


@pytest.mark.parametrize(
    ("name", "way"), [("mysql-connector", "callproc"), ("mysql-connector", "prepared"), ("aiomysql", "second")]
)
async def test_a_procedure_is_known_for_one_however_it_is_called(lab, way):
    async def call(connection):
        cursor = await (connection.cursor(prepared=True) if way == "prepared" else connection.cursor())
        if way == "callproc":
            await cursor.callproc("transfer", (1, 0, 1, 10, FAILS))
        else:
            await cursor.execute(("DO 1; " if way == "second" else "") + f"CALL transfer(1, 0, 1, 10, {FAILS})")
            await cursor.close()

    async with lab.open():
        with pytest.raises(RolledBack):
            await lab.run_script(swallowing(call))
    assert lab.auditor.unbalanced() == []


@only(["psycopg-sync"])
async def test_async_work_is_refused_by_a_threaded_recipe(lab):
    async with lab.open() as stack:
        with pytest.raises(TypeError, match="plain function"):
            await stack.safe.run(lambda connection: asyncio.sleep(0))


@only(["psycopg"])
async def test_an_exception_that_counts_as_false_is_raised_all_the_same(lab):
    class EmptyError(Exception):
        def __len__(self):
            return 0

    async def work(connection):
        raise EmptyError

    async with lab.open():
        with pytest.raises(EmptyError):
            await lab.run(work)
