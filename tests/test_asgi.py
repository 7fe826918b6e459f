"""The middleware's own logic. The other test_asgi files run it on real frameworks and servers."""

import asyncio

import pytest

from cancellab.recipes.asgi import CancelOnDisconnect, ClientGone, cancelling, interrupting

END = {"type": "http.response.body", "body": b""}


def serve(app, method="GET", chunks=(b"",), leave_after_s=0.01):
    async def run():
        messages = [{"type": "http.request", "body": chunk} for chunk in chunks]

        async def receive():
            if messages:
                return messages.pop(0)
            await asyncio.sleep(leave_after_s)
            return {"type": "http.disconnect"}

        await CancelOnDisconnect(app)({"type": "http", "method": method}, receive, lambda _: asyncio.sleep(0))

    asyncio.run(run())


@pytest.mark.parametrize(
    ("method", "answers_first", "finishes"), [("GET", 0, False), ("POST", 0, True), ("GET", 1, True)]
)
def test_only_an_unanswered_safe_request_is_cancelled(method, answers_first, finishes):
    finished = []

    async def app(scope, receive, send):
        if answers_first:
            await send(END)
        async with cancelling():
            await asyncio.sleep(0.2)
        finished.append(True)

    serve(app, method)
    assert bool(finished) == finishes


def test_the_body_arrives_whole_and_nothing_outside_a_block_is_cancelled():
    got = []

    async def app(scope, receive, send):
        got.extend([await receive() for _ in range(4)])
        await asyncio.sleep(0.02)
        got.append({"body": "cleaned up"})

    serve(app, chunks=(b"a", b"b", b"c"))
    assert [message.get("body") for message in got] == [b"a", b"b", b"c", None, "cleaned up"]


def test_the_apps_own_timeout_is_not_swallowed():
    async def app(scope, receive, send):
        async with cancelling():
            raise TimeoutError

    with pytest.raises(TimeoutError):
        serve(app, leave_after_s=60)


def test_an_error_from_the_server_reaches_the_app():
    async def receive():
        raise ConnectionResetError

    with pytest.raises(ConnectionResetError):
        asyncio.run(
            CancelOnDisconnect(lambda scope, receive, send: receive())({"type": "http", "method": "GET"}, receive, None)
        )


def test_interrupting_does_nothing_outside_the_middleware():
    with interrupting(pytest.fail):
        answer = 1
    assert answer == 1


def test_nested_blocks_end_together_and_leave_the_task_uncancelled():
    seen = []

    async def app(scope, receive, send):
        try:
            async with cancelling(), cancelling():
                await asyncio.sleep(5)
        except ClientGone:
            seen.append(asyncio.current_task().cancelling())

    serve(app)
    assert seen == [0]


def test_someone_elses_cancel_is_not_swallowed():
    async def app(scope, receive, send):
        async with cancelling():
            try:
                await asyncio.sleep(5)
            finally:
                asyncio.current_task().cancel()

    with pytest.raises(asyncio.CancelledError):
        serve(app)


def test_a_block_is_cancelled_once_the_task_that_it_awaits_is_done():
    steps = []

    async def app(scope, receive, send):
        task = asyncio.create_task(asyncio.sleep(0.1, "shared"))
        async with cancelling():
            steps.append(await task)
            await asyncio.sleep(5)
            steps.append("ran on")

    serve(app)
    assert steps == ["shared"]


def test_a_real_error_beside_client_gone_is_raised():
    async def app(scope, receive, send):
        await asyncio.sleep(0.05)
        raise ExceptionGroup("", [ClientGone(), KeyError()])

    with pytest.raises(ExceptionGroup) as raised:
        serve(app)
    assert [type(error) for error in raised.value.exceptions] == [KeyError]


def test_the_loops_own_task_factory_still_makes_every_task():
    made, started = [], []

    def factory(loop, coroutine):
        made.append(task := asyncio.Task(coroutine, loop=loop))
        return task

    async def app(scope, receive, send):
        started.append(asyncio.create_task(asyncio.sleep(0)))

    async def run():
        asyncio.get_running_loop().set_task_factory(factory)
        await CancelOnDisconnect(app)({"type": "http", "method": "GET"}, asyncio.Event().wait, None)

    asyncio.run(run())
    assert started[0] in made
