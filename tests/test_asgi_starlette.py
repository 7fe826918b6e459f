"""FastAPI and Starlette on uvicorn and PostgreSQL: which blocks a disconnect ends, and what else notices."""

import asyncio
import contextvars
import inspect
import runpy
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Annotated

import anyio
import psycopg
import pytest
from asgi_support import SLOW, Fixtures, printed, soon, until
from fastapi import BackgroundTasks, Depends, FastAPI, Request
from psycopg_pool import ConnectionPool
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.responses import PlainTextResponse, StreamingResponse
from starlette.routing import Route

from cancellab.recipes.asgi import CancelOnDisconnect, ClientGone, cancelling, interrupting

NOTE = "INSERT INTO asgi_notes VALUES ('saved')"
BRIEF = "SELECT pg_sleep(0.3)"


def in_thread(pool, sql=SLOW):
    with pool.connection() as connection, interrupting(lambda: connection.cancel_safe(timeout=5)):
        connection.execute(NOTE)
        connection.execute(sql)
    return "done"


async def in_task(database, sql=SLOW):
    async with await psycopg.AsyncConnection.connect(database.url) as connection, cancelling():
        await connection.execute(NOTE)
        await connection.execute(sql)
    return "done"


def make_api(reported):
    async def report(request, error):
        reported.append(error)
        return PlainTextResponse("failed", 500)

    return FastAPI(exception_handlers={Exception: report})


def behind_middleware(api):
    api.add_middleware(BaseHTTPMiddleware, dispatch=lambda request, call_next: call_next(request))
    return api


def added(api):
    api.add_middleware(CancelOnDisconnect)
    return api


def mounted(api):
    parent = Starlette(exception_handlers=api.exception_handlers)
    parent.mount("/", api)
    return parent


def in_a_task_of_its_own(api):
    async def middleware(scope, receive, send):
        task = asyncio.create_task(api(scope, receive, send))
        await task

    return middleware


WIRINGS = {
    "outermost": CancelOnDisconnect,
    "behind-middleware": lambda api: CancelOnDisconnect(behind_middleware(api)),
    "added": added,
    "added-first": lambda api: behind_middleware(added(api)),
    "mounted": lambda api: CancelOnDisconnect(behind_middleware(mounted(api))),
    "twice": lambda api: CancelOnDisconnect(added(api)),
    "own-task": lambda api: CancelOnDisconnect(in_a_task_of_its_own(api)),
    "awaited-from-outside": lambda api: in_a_task_of_its_own(CancelOnDisconnect(api)),
    "twice-around-middleware": lambda api: CancelOnDisconnect(behind_middleware(added(api))),
}


class TestEnded(Fixtures):
    @pytest.mark.parametrize("path", ["/async", "/def", "/dependency", "/async-stream", "/def-stream"])
    @pytest.mark.parametrize("wiring", WIRINGS)
    def test_a_disconnect_stops_the_query_cleans_up_and_reports_nothing(
        self, serve, database, pool, errors, wiring, path
    ):
        reported, cleaned = [], []

        def sync_resource():
            try:
                yield
            except ClientGone:
                cleaned.append("sync")
                raise

        async def async_resource():
            try:
                yield
            except ClientGone:
                await asyncio.sleep(0.01)
                cleaned.append("async")
                raise

        async def async_handler():
            return await in_task(database)

        async def async_body():
            yield await in_task(database)

        def def_body():
            yield in_thread(pool)

        api = make_api(reported)
        api.router.dependencies += [Depends(sync_resource), Depends(async_resource)]
        api.get("/async")(async_handler)
        api.get("/def")(lambda: in_thread(pool))
        api.get("/dependency", dependencies=[Depends(lambda: in_thread(pool))])(lambda: "done")
        api.get("/async-stream")(lambda: StreamingResponse(async_body()))
        api.get("/def-stream")(lambda: StreamingResponse(def_body()))
        site = serve(WIRINGS[wiring](api))
        site.abandon(path, database.running)
        site.settle()
        assert (database.running(), database.notes()) == (0, [])
        assert (reported, errors(), cleaned) == ([], [], ["async", "sync"])

    @pytest.mark.parametrize("how", ["to_thread", "gather", "wait_for", "group", "anyio", "awaited", "from_thread"])
    def test_children_that_the_handler_awaits_are_ended(self, serve, database, pool, errors, how):
        async def both():
            await asyncio.gather(in_task(database), asyncio.to_thread(in_thread, pool))

        async def handler(request):
            if how == "to_thread":
                await asyncio.to_thread(in_thread, pool)
            elif how == "gather":
                await both()
            elif how == "wait_for":
                await asyncio.wait_for(both(), 60)
            elif how == "awaited":
                await asyncio.create_task(both())
            elif how == "from_thread":
                await anyio.to_thread.run_sync(anyio.from_thread.run, both)
            elif how == "group":
                async with asyncio.TaskGroup() as group:
                    group.create_task(both())
            else:
                async with anyio.create_task_group() as group:
                    group.start_soon(both)

        site = serve(CancelOnDisconnect(Starlette(routes=[Route("/", handler)])))
        site.abandon("/", lambda: database.running() == (1 if how == "to_thread" else 2))
        site.settle()
        soon(lambda: not database.running())
        assert (database.notes(), errors()) == ([], [])

    def test_a_transaction_in_a_middleware_rolls_back(self, serve, database, pool):
        api = make_api([])
        api.get("/")(lambda: in_thread(pool))
        parent = mounted(api)

        async def transactional(request, call_next):
            async with await psycopg.AsyncConnection.connect(database.url) as connection:
                await connection.execute(NOTE)
                return await call_next(request)

        parent.add_middleware(BaseHTTPMiddleware, dispatch=transactional)
        site = serve(CancelOnDisconnect(parent))
        site.abandon("/", database.running)
        site.settle()
        assert database.notes() == []

    @pytest.mark.parametrize("wiring", ["outermost", "behind-middleware"])
    @pytest.mark.parametrize("kind", ["async", "def"])
    def test_a_stream_that_yields_inside_its_block_ends(self, serve, errors, wiring, kind):
        async def async_body():
            async with cancelling():
                while True:
                    yield "row"
                    await asyncio.sleep(0)

        def def_body():
            with interrupting(lambda: None):
                while True:
                    yield "row"

        api = make_api(reported := [])
        api.get("/")(lambda: StreamingResponse(async_body() if kind == "async" else def_body()))
        site = serve(WIRINGS[wiring](api))
        with site.client() as client:
            client.recv(1)
        site.settle()
        assert (reported, errors()) == ([], [])

    def test_the_handlers_own_error_is_reported(self, serve, database, pool):
        def handler():
            with pool.connection() as connection, interrupting(connection.cancel_safe):
                try:
                    connection.execute(SLOW)
                except psycopg.errors.QueryCanceled as error:
                    raise LookupError from error

        api = make_api(reported := [])
        api.get("/")(handler)
        site = serve(CancelOnDisconnect(api))
        site.abandon("/", database.running)
        site.settle()
        assert [type(error) for error in reported] == [LookupError]

    def test_is_disconnected_is_true_the_first_time_it_is_asked(self, serve):
        answers = []

        async def handler(request: Request):
            await until(lambda: site.disconnects)
            answers.append(await request.is_disconnected())

        api = make_api([])
        api.get("/")(handler)
        site = serve(CancelOnDisconnect(api))
        site.abandon("/", lambda: site.begun)
        site.settle()
        assert answers == [True]

    def test_client_gone_is_an_error_if_the_client_is_still_there(self, serve):
        def handler():
            raise ClientGone

        api = make_api(reported := [])
        api.get("/")(handler)
        with pytest.raises(urllib.error.HTTPError, match="500"):
            serve(CancelOnDisconnect(api)).get()
        assert len(reported) == 1

    @pytest.mark.parametrize("path", ["/search", "/report"])
    def test_the_printed_service(self, serve, database, errors, monkeypatch, tmp_path, path):
        monkeypatch.setenv("DATABASE_URL", database.url)
        site = serve(runpy.run_path(printed("FastAPI(", tmp_path))["app"], lifespan="on")
        site.abandon(f"{path}?seconds=30", database.running)
        soon(lambda: not database.running())
        assert (site.get(f"{path}?seconds=0"), errors()) == ('[["found"]]', [])


class TestLeftAlone(Fixtures):
    @pytest.mark.parametrize("wiring", ["outermost", "behind-middleware"])
    @pytest.mark.parametrize("path", ["/plain", "/idle-stream", "/busy-stream"])
    def test_background_tasks_run_after_the_client_left(self, serve, database, pool, errors, wiring, path):
        waiting = threading.Event()

        async def plain(tasks: BackgroundTasks):
            tasks.add_task(in_thread, pool, "SELECT 1")
            tasks.add_task(in_task, database, "SELECT 1")
            waiting.set()
            await until(lambda: site.disconnects)

        async def body():
            waiting.set()
            yield await (in_task(database) if path == "/busy-stream" else asyncio.sleep(30))

        def stream(tasks: BackgroundTasks):
            tasks.add_task(in_thread, pool, "SELECT 1")
            return StreamingResponse(body(), background=BackgroundTask(both, tasks))

        async def both(tasks):
            await tasks()
            await in_task(database, "SELECT 1")

        api = make_api([])
        api.get(path)(plain if path == "/plain" else stream)
        site = serve(WIRINGS[wiring](api))
        site.abandon(path, database.running if path == "/busy-stream" else waiting.is_set)
        site.settle()
        assert (database.notes(), errors()) == (["saved"] * 2, [])

    @pytest.mark.parametrize("cancel", ["taken", "in doubt"])
    def test_a_stream_left_at_a_yield_does_not_cancel_the_next_borrower(self, serve, database, cancel):
        pids, kept, sent = [], [], threading.Event()

        def connected():
            with pool.connection() as connection:
                pids.append(connection.execute("SELECT pg_backend_pid()").fetchone())
                yield connection

        def send_cancel(connection):
            connection.cancel_safe()
            sent.set()
            if cancel == "in doubt":
                raise TimeoutError

        def body(connection):
            with interrupting(lambda: send_cancel(connection)):
                yield "row"
                sent.wait(5)
                while True:
                    yield "row"

        def handler(connection: Annotated[object, Depends(connected)]):
            kept.append(body(connection))  # so that it does not depend on when garbage is collected
            return StreamingResponse(kept[0])

        api = make_api([])
        api.get("/")(handler)
        with ConnectionPool(database.url, min_size=1) as pool:
            site = serve(CancelOnDisconnect(api))
            with site.client() as client:
                client.recv(1)
                soon(lambda: inspect.getgeneratorstate(kept[0]) == inspect.GEN_RUNNING)
            site.settle()
            with pool.connection() as connection:
                pid = connection.execute("SELECT pg_backend_pid() FROM pg_sleep(0.5)").fetchone()
        assert (pid in pids) == (cancel == "taken")

    def test_a_dependencys_block_is_not_cancelled_under_a_background_task(self, serve, database, pool, errors):
        cancels = []

        def connected():
            with pool.connection() as connection, interrupting(lambda: cancels.append(connection.cancel_safe())):
                yield connection

        def handler(connection: Annotated[object, Depends(connected)], tasks: BackgroundTasks):
            tasks.add_task(connection.execute, f"{BRIEF}; {NOTE}")
            begun.set()
            soon(lambda: cancels)

        api, begun = make_api([]), threading.Event()
        api.get("/")(handler)
        site = serve(CancelOnDisconnect(api))
        site.abandon("/", begun.is_set)
        site.settle()
        assert (database.notes(), errors()) == (["saved"], [])

    @pytest.mark.parametrize("kind", ["task", "thread"])
    @pytest.mark.parametrize("how", ["create_task", "ensure_future", "shield", "gather", "context", "group", "anyio"])
    def test_a_task_that_the_handler_starts_runs_on(self, serve, database, pool, errors, how, kind):
        kept = {}

        @asynccontextmanager
        async def lifespan(api):
            async with asyncio.TaskGroup() as kept["group"], anyio.create_task_group() as kept["anyio"]:
                yield

        async def work():
            await (in_task(database, BRIEF) if kind == "task" else asyncio.to_thread(in_thread, pool, BRIEF))

        async def handler(request):
            if how == "anyio":
                kept["anyio"].start_soon(work)
            elif how == "group":
                kept["group"].create_task(work())
            elif how == "context":
                kept["task"] = asyncio.create_task(work(), context=contextvars.copy_context())
            else:
                kept["task"] = getattr(asyncio, how)(work())
            async with cancelling():
                await asyncio.sleep(30)

        site = serve(CancelOnDisconnect(Starlette(routes=[Route("/", handler)], lifespan=lifespan)), lifespan="on")
        site.abandon("/", database.running)
        assert (soon(database.notes), errors()) == (["saved"], [])

    @pytest.mark.parametrize("leaver", ["first", "second"])
    @pytest.mark.parametrize("how", ["bare", "shield", "block", "block-shield", "block-wait_for", "gather", "group"])
    def test_a_shared_task_serves_the_client_who_stays(self, serve, database, errors, how, leaver):
        cache, joined = {}, []

        async def load():
            async with await psycopg.AsyncConnection.connect(database.url) as connection, cancelling():
                await until(lambda: site.disconnects)
                await connection.execute("SELECT pg_sleep(0.05)")
            return "shared"

        async def handler(request):
            joined.append(request)
            if how == "group" and not cache:
                async with asyncio.TaskGroup() as group:
                    cache["key"] = group.create_task(load())
            task = cache["key"] = cache.get("key") or asyncio.create_task(load())
            if how in ("bare", "shield", "group"):
                return PlainTextResponse(await (asyncio.shield(task) if how == "shield" else task))
            async with cancelling():
                waits = {"block-shield": asyncio.shield, "gather": asyncio.gather, "block": lambda task: task}
                await (waits[how](task) if how in waits else asyncio.wait_for(task, 60))
            return PlainTextResponse(task.result())

        site = serve(CancelOnDisconnect(Starlette(routes=[Route("/", handler)])))
        with ThreadPoolExecutor() as threads:
            if leaver == "second":
                answer = threads.submit(site.get)
                soon(lambda: joined)
            with site.client():
                if leaver == "first":
                    soon(lambda: joined)
                    answer = threads.submit(site.get)
                soon(lambda: len(joined) == 2)
            assert answer.result() == "shared"
        site.settle()
        assert errors() == []

    @pytest.mark.parametrize("how", ["shield", "gather", "wait_for"])
    def test_a_shared_future_serves_a_request_that_is_not_watched(self, serve, errors, how):
        futures, joined = [], threading.Event()

        async def first(request):
            futures.append(asyncio.get_running_loop().create_future())
            async with cancelling():
                await futures[0]

        async def second(request):
            waiting = asyncio.wait_for(futures[0], 60) if how == "wait_for" else getattr(asyncio, how)(futures[0])
            waiting = asyncio.ensure_future(waiting)
            await asyncio.sleep(0)
            joined.set()
            await until(lambda: site.disconnects)
            futures[0].set_result(None)
            await waiting
            return PlainTextResponse("shared")

        api = Starlette(routes=[Route("/first", first), Route("/second", second, methods=["POST"])])
        site = serve(CancelOnDisconnect(api))
        with ThreadPoolExecutor() as threads:
            with site.client("/first"):
                soon(lambda: futures)
                answer = threads.submit(site.get, "/second", data=b"")
                soon(joined.is_set)
            assert answer.result() == "shared"
        site.settle()
        assert errors() == []
