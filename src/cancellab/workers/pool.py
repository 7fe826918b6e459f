"""The pool: which job runs where, and what an abort does in each of a job's states."""

import asyncio
import itertools
import os
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, Self, TypeVar

from cancellab.workers import child
from cancellab.workers.errors import Aborted, PoolClosed, WorkerDied
from cancellab.workers.process import ProcessWorker
from cancellab.workers.signals import Signal
from cancellab.workers.stop import Outcome
from cancellab.workers.worker import ThreadWorker, Worker

T = TypeVar("T")


@dataclass
class Stats:
    """Each job counts in exactly one of the first four."""

    completed: int = 0
    failed: int = 0
    aborted: int = 0
    timed_out: int = 0
    dropped: int = 0  # aborted or timed out before it started
    terminated: int = 0  # workers killed after the grace period


@dataclass(eq=False)
class _Job:
    id: int
    packed: Any
    signal: Signal | None
    outcome: asyncio.Future[Outcome] = field(default_factory=asyncio.Future)
    settled: bool = False
    requeues: int = 0
    worker: Worker | None = None
    grace: asyncio.TimerHandle | None = None


class Pool:
    """Runs up to `size` jobs at once. Use it with `async with`.

    A process that ignores an abort for `grace_s` is killed, and one of `spares` ready ones takes its place.
    A thread cannot be killed: it keeps its place until its job ends, and closing waits for it.
    """

    def __init__(
        self,
        size: int | None = None,
        kind: Literal["process", "thread"] = "process",
        grace_s: float = 1,
        spares: int = 1,
    ) -> None:
        if kind not in ("process", "thread"):
            raise ValueError(f"kind must be 'process' or 'thread', not {kind!r}")
        if (size is not None and size < 1) or spares < 0 or not grace_s >= 0:
            raise ValueError("size must be at least 1, and spares and grace_s at least 0")
        if child.importing_main:
            raise RuntimeError("each worker imports the main module: make the pool under `if __name__ == '__main__':`")
        self.size, self.grace_s, self.stats = size or os.cpu_count() or 1, grace_s, Stats()
        self._make_worker = ProcessWorker if kind == "process" else ThreadWorker
        self._worker_count = self.size + (spares if kind == "process" else 0)
        self._ids = itertools.count(1)
        self._queue: OrderedDict[_Job, None] = OrderedDict()
        self._idle: list[Worker] = []
        self._running: dict[Worker, _Job] = {}
        self._lives: dict[Worker, asyncio.Task[str]] = {}
        self._changed = asyncio.Event()
        self._start_failure: str | None = None
        self._closed = False

    async def __aenter__(self) -> Self:
        """Wait until every worker is ready."""
        try:
            self._replenish()
            while not all(worker.was_ready for worker in self._lives):
                self._changed.clear()
                await self._changed.wait()
            if self._start_failure:
                raise WorkerDied(self._start_failure)
        except BaseException:
            await self.close()
            raise
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def run(self, function: Callable[..., T], /, *arguments: Any, signal: Signal | None = None) -> T:
        """Run `function(*arguments)` in a worker. Cancelling this, or `signal`, aborts the job.

        The caller is let go at once, with the signal's reason. The worker's place is free only when it has stopped.
        """
        if self._closed:
            raise PoolClosed("the pool is closed")
        job = _Job(next(self._ids), self._make_worker.pack(partial(function, *arguments)), signal)
        abort = partial(self._abort, job)
        try:
            if signal:
                signal.add_listener(abort)
            self._queue[job] = None
            self._replenish()
            abort() if signal and signal.aborted else self._dispatch()
            returned, value = await job.outcome
        finally:
            if signal:
                signal.remove_listener(abort)
            abort()  # does nothing if the job has settled
        if not returned:
            raise value
        result: T = value
        return result

    async def close(self) -> None:
        """Abort what is left, give it the grace period, and end every worker."""
        self._closed = True
        for job in [*self._queue, *self._running.values()]:
            self._abort(job, PoolClosed("the pool was closed"))
        for worker in self._lives.keys() - self._running.keys():
            worker.retire()
        try:
            if self._lives:
                await asyncio.wait(self._lives.values())
        finally:
            for worker in self._lives:
                worker.retire()

    # What workers report

    def worker_ready(self, worker: Worker) -> None:
        worker.was_ready = True
        self._changed.set()
        self._make_idle(worker)

    def job_ended(self, worker: Worker, outcome: Outcome) -> None:
        self._vacate(worker, outcome)
        self._make_idle(worker)

    def _worker_gone(self, worker: Worker, life: asyncio.Task[str]) -> None:
        del self._lives[worker]
        if life.cancelled():  # the event loop is being shut down
            return
        cause = repr(life.exception()) if life.exception() else life.result()
        if worker in self._idle:
            self._idle.remove(worker)
        if (job := self._running.get(worker)) and self._deserves_another_worker(job, worker):
            del self._running[worker]
            job.requeues += 1
            job.worker, self._queue[job] = None, None
            self._queue.move_to_end(job, last=False)
        elif job:
            self._vacate(worker, (False, WorkerDied(f"the job's worker died: {cause}")))
        self._changed.set()
        self._dispatch()
        if worker.was_ready:
            self._replenish()
        elif not self._closed:  # trying again at once could spin; the next job tries
            self._could_not_start(f"a worker died as it started: {cause}")

    # Bookkeeping

    def _replenish(self) -> None:
        while not self._closed and len(self._lives) < self._worker_count:
            try:
                worker = self._make_worker(self)
            except OSError as error:
                return self._could_not_start(f"a worker could not be started: {error}")
            life = self._lives[worker] = asyncio.create_task(worker.live())
            life.add_done_callback(partial(self._worker_gone, worker))

    def _deserves_another_worker(self, job: _Job, dead: Worker) -> bool:
        """If this one died idle, before the job reached it. So may all at once, but not their successors too."""
        return not job.settled and dead.last_reached_by != job.id and job.requeues < self._worker_count

    def _could_not_start(self, cause: str) -> None:
        self._start_failure = cause
        while self._queue and not self._lives:
            self._settle(self._queue.popitem(last=False)[0], (False, WorkerDied(cause)))

    def _make_idle(self, worker: Worker) -> None:
        if self._closed:
            worker.retire()
        else:
            self._idle.append(worker)
            self._dispatch()

    def _dispatch(self) -> None:
        while self._queue and self._idle and len(self._running) < self.size:
            job = next(iter(self._queue))
            if self._unwanted(job):
                self._abort(job)
                continue
            del self._queue[job]
            job.worker = self._idle.pop()
            self._running[job.worker] = job
            job.worker.start(job.id, job.packed)

    @staticmethod
    def _unwanted(job: _Job) -> bool:
        """True from the very instant of the abort: a cancelled task only gets to say so a turn later."""
        return job.outcome.cancelled() or bool(job.signal and job.signal.aborted)

    def _vacate(self, worker: Worker, outcome: Outcome) -> None:
        job = self._running.pop(worker)
        job.worker = None
        if job.grace:
            job.grace.cancel()
        self._abort(job) if self._unwanted(job) else self._settle(job, outcome)

    def _settle(self, job: _Job, outcome: Outcome, counter: str | None = None) -> None:
        """Only the first outcome counts, so a result that races an abort is discarded."""
        if not job.settled:
            job.settled = True
            counter = counter or ("completed" if outcome[0] else "failed")
            setattr(self.stats, counter, getattr(self.stats, counter) + 1)
            if not job.outcome.done():
                job.outcome.set_result(outcome)

    def _abort(self, job: _Job, otherwise: Exception | None = None) -> None:
        if job.settled:
            return
        if job in self._queue:
            del self._queue[job]
            self.stats.dropped += 1
        elif worker := job.worker:
            worker.ask_to_stop(job.id)
            if worker.can_be_terminated:
                job.grace = asyncio.get_running_loop().call_later(self.grace_s, self._terminate, worker)
        reason = job.signal.reason if job.signal else None
        if reason is None:  # not `or`: an exception with a length may be false
            reason = otherwise or Aborted()
        # Many jobs may share one reason, whose traceback would grow with each. Its class may override the method.
        BaseException.with_traceback(reason, None)
        self._settle(job, (False, reason), "timed_out" if isinstance(reason, TimeoutError) else "aborted")

    def _terminate(self, worker: Worker) -> None:
        self.stats.terminated += 1
        worker.retire()
