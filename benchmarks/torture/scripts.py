"""Work that is written once, as a generator of steps, and run on any stack."""

import asyncio
import time
from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any

import anyio

from benchmarks.stacks import Stack

Script = Generator[Any, Any, Any]  # yields SQL or one of the steps below, and is sent each one's result


@dataclass(frozen=True)
class Impatient:
    """A locking read under the work's own timeout. A thread has none, so there the server refuses to wait."""

    sql: str
    seconds: float
    by_anyio: bool = False


@dataclass(frozen=True)
class Nested:
    script: Script


@dataclass(frozen=True)
class Pause:
    seconds: float


def statements(*steps: Any) -> Script:
    """Returns the last step's result."""
    result = None
    for step in steps:
        result = yield step
    return result


async def run(stack: Stack, script: Script) -> Any:
    loop = asyncio.get_running_loop()

    def take_blocking(connection: Any, step: Any) -> Any:
        match step:
            case Impatient(sql):
                return stack.execute(connection, f"{sql} NOWAIT")
            case Nested(inner):
                return asyncio.run_coroutine_threadsafe(run(stack, inner), loop).result()
            case Pause(seconds):
                return time.sleep(seconds)
        return step(connection) if callable(step) else stack.execute(connection, step)

    async def take(connection: Any, step: Any) -> Any:
        match step:
            case Impatient(sql, seconds, by_anyio=True):
                with anyio.fail_after(seconds):
                    return await stack.execute(connection, sql)
            case Impatient(sql, seconds):
                async with asyncio.timeout(seconds):
                    return await stack.execute(connection, sql)
            case Nested(inner):
                return await run(stack, inner)
            case Pause(seconds):
                return await asyncio.sleep(seconds)
        return await (step(connection) if callable(step) else stack.execute(connection, step))

    def blocking(connection: Any) -> Any:
        resume: Callable[[Any], Any] = script.send
        value = None
        while not isinstance(step := _advance(resume, value), StopIteration):
            try:
                resume, value = script.send, take_blocking(connection, step)
            except Exception as error:
                resume, value = script.throw, error
        if step.value is StopIteration:  # which a generator cannot raise
            raise StopIteration
        return step.value

    async def awaited(connection: Any) -> Any:
        resume: Callable[[Any], Any] = script.send
        value = None
        while not isinstance(step := _advance(resume, value), StopIteration):
            try:
                resume, value = script.send, await take(connection, step)
            except Exception as error:
                resume, value = script.throw, error
        if step.value is StopIteration:
            raise StopIteration
        return step.value

    return await stack.safe.run(blocking if stack.threaded else awaited)


def _advance(resume: Callable[[Any], Any], value: Any) -> Any:
    try:
        return resume(value)
    except StopIteration as end:
        return end
