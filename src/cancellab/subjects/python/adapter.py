"""What an adapter provides: a pool, used as its driver's documentation shows."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager, AbstractContextManager
from dataclasses import dataclass
from typing import Any, ClassVar

Rows = Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Settings:
    """The `open` command. `target` has host, port, user, password, database and options."""

    target: dict[str, Any]
    pool_size: int
    mode: str
    factors: dict[str, Any]


@dataclass(frozen=True)
class Request:
    steps: list[dict[str, Any]]
    report: Callable[..., None]  # report(event, **detail), from any thread


class BaseAdapter(ABC):
    packages: ClassVar[tuple[str, ...]]  # whose versions to record; the driver first
    modes: ClassVar[tuple[str, ...]] = ("naive", "signal", "cancel-aware")
    factors: ClassVar[dict[str, Any]] = {}  # the values of each factor that it can take, or "any"

    recipe: Any = None  # set by `open` in cancel-aware mode
    route: str | None = None  # how that recipe cancels, in a few words

    @abstractmethod
    async def open(self, settings: Settings) -> None:
        """Make the pool, with no connection in it yet: warming up is the experiment's choice."""

    @abstractmethod
    async def serve(self, request: Request) -> Rows: ...

    @abstractmethod
    def error_code(self, error: BaseException) -> str | None:
        """The server's code for this error, if it came from the server."""

    @classmethod
    def library_versions(cls) -> dict[str, str]:
        """Versions that no package states, such as libpq's."""
        return {}

    def describe(self, error: BaseException) -> dict[str, Any]:
        return {"code": self.error_code(error), "error": f"{type(error).__name__}: {error}"}


class AsyncAdapter(BaseAdapter):
    @abstractmethod
    def connection(self) -> AbstractAsyncContextManager[Any]: ...

    @abstractmethod
    async def execute(self, connection: Any, sql: str) -> Rows: ...

    async def serve(self, request: Request) -> Rows:
        async def work(connection: Any) -> Rows:
            rows: Rows = []
            for step in request.steps:
                request.report("sent")
                try:
                    rows = await self.execute(connection, step["sql"])
                except BaseException as error:
                    request.report("raised", **self.describe(error))
                    raise
                request.report("returned", rows=rows)
            return rows

        if self.recipe:
            rows: Rows = await self.recipe.run(work)
            return rows
        async with self.connection() as connection:
            return await work(connection)


class ThreadedAdapter(BaseAdapter):
    @abstractmethod
    def connection(self) -> AbstractContextManager[Any]: ...

    def execute(self, connection: Any, sql: str) -> Rows:
        with connection.cursor() as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []

    async def serve(self, request: Request) -> Rows:
        def work(connection: Any) -> Rows:
            rows: Rows = []
            for step in request.steps:
                request.report("sent")
                try:
                    rows = self.execute(connection, step["sql"])
                except Exception as error:
                    request.report("raised", **self.describe(error))
                    raise
                request.report("returned", rows=rows)
            return rows

        def borrow_and_work() -> Rows:
            with self.connection() as connection:
                return work(connection)

        return await (self.recipe.run(work) if self.recipe else asyncio.to_thread(borrow_and_work))
