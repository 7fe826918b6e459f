"""What a trial is lent: a subject, a locked row, the observer and a clock."""

import asyncio
import time
from collections.abc import AsyncIterator, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cancellab.experiments.base import Case
from cancellab.observer import Observer, Watch
from cancellab.plan import Trial
from cancellab.runner.outcomes import NotMeasured, Unsupported
from cancellab.runner.relay import Relay
from cancellab.runner.warm_up import warm_up
from cancellab.runner.witness import Witness
from cancellab.servers.engine import OTHER_ACCOUNT, Engine
from cancellab.servers.server import Server, Session
from cancellab.subjects.http_subject import HttpSubject
from cancellab.subjects.launcher import Launcher
from cancellab.subjects.subject import Event, Subject


@dataclass(frozen=True)
class Station:
    """What a batch's trials on one server share."""

    server: Server
    observer: Observer
    admin: Session


@dataclass(frozen=True)
class Request:
    name: str
    steps: list[dict[str, Any]]
    abort_at: dict[str, Any] | None = None

    def aborting_at(self, event: str, after_ms: float, of: str | None = None) -> "Request":
        """The subject aborts it, this long after reporting `event` of this request or another."""
        return replace(self, abort_at={"request": of or self.name, "event": event, "after_ms": after_ms})


@dataclass(frozen=True)
class RowLock:
    context: "TrialContext"
    holder: Session

    async def release(self) -> None:
        await self.holder.execute("ROLLBACK")

    async def release_at(self, offset_ms: float) -> None:
        await self.context.at(offset_ms)
        self.context.note("unlock")
        await self.release()


class TrialContext:
    def __init__(self, trial: Trial, station: Station | None, launcher: Launcher, table: str) -> None:
        self.trial, self.station_if_any = trial, station
        self.case: Case = trial.cell.case
        self.table = table
        self.events: list[Event] = []
        self.subjects: list[Subject] = []
        self.ready = asyncio.Event()  # set up, and waiting for the rest of the batch
        self.start_ns: asyncio.Future[int] = asyncio.Future()
        self.subject_gone = asyncio.Event()
        self.has_table = False
        self.target = station.server.target if station else None  # where subjects connect
        self._launcher = launcher
        self._holder: Session | None = None
        self._background: list[asyncio.Task[None]] = []
        self._resources = AsyncExitStack()

    @property
    def station(self) -> Station:
        assert self.station_if_any, "this trial has no server"
        return self.station_if_any

    @property
    def engine(self) -> Engine:
        return self.station.server.engine

    @cached_property
    def watch(self) -> Watch:
        return self.station.observer.watch()

    # Setting up

    async def subject(self, pool_size: int, warm: bool = True, **more_factors: Any) -> Subject:
        """A fresh subject with its pool open, and warm if the parameters say so."""
        cell = self.trial.cell
        await self._through_pooler(pool_size)
        subject = (HttpSubject if cell.subject.kind == "http" else Subject)(self.events.append)
        self.subjects.append(subject)
        self._resources.push_async_callback(subject.close)
        hello = await subject.start(self._launcher)
        subject.crash.add_done_callback(lambda crash: None if crash.cancelled() else self.subject_gone.set())
        if cell.mode not in hello["modes"]:
            raise Unsupported(f"{cell.subject.name} has no option for mode {cell.mode}")
        factors = {**self.case.subject_factors, **more_factors}
        for factor, value in factors.items():
            if (able := hello["factors"].get(factor, ())) != "any" and value not in able:
                raise Unsupported(f"{cell.subject.name} cannot take {factor} = {value}")
        settings = {"pool_size": pool_size, "mode": cell.mode, "factors": factors}
        subject.send({"do": "open", "target": self.target.for_subjects() if self.target else {}, **settings})
        opened = await subject.event("opened")
        if cell.mode == "cancel-aware" and not opened["route"]:
            raise Unsupported(f"{cell.subject.name} has no way to cancel in this set-up")
        if cell.subject.kind == "workers":
            self._resources.callback(subject.kill_children)
        elif cell.parameters.warm_up and warm:
            await warm_up(self, subject, min(pool_size, self.case.factors.get("server_pool", pool_size)))
        return subject

    async def _through_pooler(self, pool_size: int) -> None:
        """On the pgbouncer server, start this trial's own, as large as the subject's pool unless the case says."""
        if self.target and not self.target.pooled and (pooler := self.station.server.pooler):
            factors = self.case.factors
            running = pooler.in_front_of(
                self.target, factors.get("pool_mode", "transaction"), factors.get("server_pool", pool_size)
            )
            self.target = await asyncio.to_thread(running.__enter__)
            self._resources.push_async_callback(asyncio.to_thread, running.__exit__, None, None, None)

    async def through_relay(self, round_trip_ms: float) -> Relay:
        """Subjects opened from now on reach the server through a relay."""
        await self._through_pooler(1)
        assert self.target
        if self.target.socket_file:  # a server may trust the socket's peer, and anyone can reach the relay's port
            raise NotMeasured("it needs a relay, which cancellab does not put in front of a Unix socket")
        relay = Relay(self.target, round_trip_ms)
        self.target = await relay.start()
        self._resources.push_async_callback(relay.close)
        return relay

    async def witness(self) -> Witness:
        witness = Witness(self.events.append)
        await witness.start()
        self._resources.callback(witness.close)
        return witness

    def other_account(self) -> Session:
        server = self.station.server
        if not server.throwaway:
            raise NotMeasured("it needs a second account, which cancellab makes only on its own servers")
        session = Session(replace(server, target=replace(server.target, user=OTHER_ACCOUNT)))
        self._resources.push_async_callback(session.close)
        return session

    async def make_table(self) -> None:
        """This trial's own table, with one row, whose id is 1."""
        if not self.has_table:
            self.has_table = True  # first, so that an interruption cannot leave the table behind
            try:
                await self.station.admin.execute(f"CREATE TABLE {self.table} (id int PRIMARY KEY)")
            except self.engine.errors:
                self.has_table = False
                raise
            await self.station.admin.execute(f"INSERT INTO {self.table} VALUES (1)")

    async def read_table(self) -> None:
        """Record which rows the server has committed."""
        self.note("table", ids=[row[0] for row in await self.station.admin.execute(f"SELECT id FROM {self.table}")])

    async def lock_row(self) -> RowLock:
        await self.make_table()
        if not self._holder:
            self._holder = Session(self.station.server)
            self._resources.push_async_callback(self._holder.close)
        await self._holder.execute("BEGIN")
        await self._holder.execute(f"SELECT id FROM {self.table} WHERE id = 1 FOR UPDATE")
        return RowLock(self, self._holder)

    # Requests. Each answers with a nonce of its own in its first column.

    def sleep_sql(self, duration_ms: int) -> str:
        return f"SELECT {{nonce}}, {self.engine.sleep(duration_ms)}"

    @property
    def locking_sql(self) -> str:
        return f"SELECT {{nonce}} FROM {self.table} WHERE id = 1 FOR UPDATE"

    def trivial(self, name: str, role: str | None = None) -> Request:
        return self.request(name, role, "SELECT {nonce}")

    def sleeping(self, name: str, duration_ms: int, role: str | None = None) -> Request:
        return self.request(name, role, self.sleep_sql(duration_ms), length_ms=duration_ms)

    def locking(self, name: str, role: str | None = None) -> Request:
        return self.request(name, role, self.locking_sql)

    def request(self, name: str, role: str | None, *templates: str, **facts: Any) -> Request:
        """A step for each template, and `facts` for the judge.

        BEGIN and COMMIT go the driver's own way, and `PAUSE ms` sends nothing.
        """
        nonce = self._plan(name, role, **facts)
        kind = "stream" if facts.get("streamed") else "statement"
        steps = [
            {"do": template.lower()}
            if template in ("BEGIN", "COMMIT")
            else {"do": "pause", "ms": int(template[6:])}
            if template.startswith("PAUSE ")
            else {"do": kind, "sql": self.watch.tagged(name, template.format(nonce=f"'{nonce}' AS nonce"))}
            for template in templates
        ]
        return Request(name, steps)

    def job(self, name: str, role: str | None, **step: Any) -> Request:
        """For a worker pool."""
        return Request(name, [{"do": "job", "name": name, "nonce": self._plan(name, role, kind=step["kind"]), **step}])

    def _plan(self, name: str, role: str | None, **facts: Any) -> str:
        nonce = f"{name}:{self.table[-8:]}"
        self.note("planned", request=name, role=role or name, nonce=nonce, **facts)
        return nonce

    def submit(self, *requests: Request) -> dict[str, Any]:
        return {"do": "submit", "requests": [vars(request) for request in requests]}

    def abort(self, *requests: Request) -> dict[str, Any]:
        return {"do": "abort", "requests": [request.name for request in requests]}

    # Time, in milliseconds from this trial's start

    async def begin(self) -> None:
        """Wait until the whole batch is set up, and then for this trial's turn."""
        self.ready.set()
        await asyncio.shield(self.start_ns)
        await self.at(0)
        self.note("begin")

    def elapsed_ms(self) -> float:
        return (time.monotonic_ns() - self.start_ns.result()) / 1e6

    async def at(self, offset_ms: float) -> None:
        await asyncio.sleep((offset_ms - self.elapsed_ms()) / 1000)

    @asynccontextmanager
    async def giving_up_at(self, offset_ms: float) -> AsyncIterator[None]:
        """Leave the block at that time. What had not happened by then is a result, not an error."""
        with suppress(TimeoutError):
            async with asyncio.timeout((offset_ms - self.elapsed_ms()) / 1000):
                yield

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        """Run `work` beside the timeline, until the trial ends."""
        self._background.append(asyncio.create_task(work))

    def note(self, event: str, **detail: Any) -> None:
        self.events.append({"t_ns": time.monotonic_ns(), "event": event, **detail})

    # Ending

    def finish(self) -> None:
        """End background work, and raise what went wrong out of the timeline's sight."""
        for task in self._background:
            if not task.cancel():
                task.result()
        for subject in self.subjects:
            subject.check()

    async def close(self) -> None:
        for task in self._background:
            task.cancel()
        await self._resources.aclose()
