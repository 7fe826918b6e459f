"""What the parts of `workers` share."""

from __future__ import annotations

import asyncio
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from cancellab.experiments.base import Milliseconds, Parameters, Whole

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import Request, TrialContext
    from cancellab.runner.witness import Witness
    from cancellab.subjects.subject import Subject

OURS = ("workers-process", "workers-thread")
WARM_UP_MS = 30


class WorkersParameters(Parameters):
    job_ms: Milliseconds = Field(default=500, description="how long the aborted job takes if left alone")
    abort_after_ms: Milliseconds = Field(default=100, description="from its start, or its submission, to the abort")
    grace_ms: Whole = Field(default=50, ge=0, le=60_000, description="how long our pool waits before it kills")
    keystrokes: Whole = Field(default=8, ge=2, le=100, description="in search-as-you-type")
    keystroke_ms: Milliseconds = Field(default=120, description="between keystrokes")
    search_ms: Milliseconds = Field(default=180, description="how long one search takes")
    debounce_ms: Milliseconds = Field(default=150, description="quiet time before a debounced search is sent")

    @model_validator(mode="after")
    def _abort_comes_first(self) -> Self:
        if self.abort_after_ms >= self.job_ms:
            raise ValueError(f"abort_after_ms ({self.abort_after_ms}) must be less than job_ms ({self.job_ms})")
        return self


@dataclass(frozen=True)
class Workshop:
    """A subject's pool, and the witness that its jobs report to."""

    context: TrialContext
    subject: Subject
    witness: Witness

    @classmethod
    async def open(cls, context: TrialContext, p: WorkersParameters, size: int, grace_ms: int) -> Self:
        shop = cls(context, await context.subject(pool_size=size, grace_ms=grace_ms), await context.witness())
        for attempt in range(50 if p.warm_up else 0):  # until one job ran on every worker at once
            jobs = [shop.job(f"w{attempt}.{i}", "warm-up", "sleep", length_ms=WARM_UP_MS) for i in range(size)]
            shop.submit(*jobs)
            await shop.subject.settled(job.name for job in jobs)
            await shop.witness.until_none_runs()
            names = {job.name for job in jobs}
            told = sorted((e["t_ns"], e["event"]) for e in context.events if e.get("request") in names)
            if [event for _, event in told if event in ("job-started", "job-ended")][:size] == ["job-started"] * size:
                break
            await asyncio.sleep(0.02)
        return shop

    def job(self, name: str, role: str | None, kind: str, **step: Any) -> Request:
        return self.context.job(name, role, kind=kind, witness=self.witness.address, **step)

    def submit(self, *jobs: Request) -> None:
        self.subject.send(self.context.submit(*jobs))

    def abort(self, job: Request) -> None:
        # Timed from here: a subject whose thread holds the GIL hears of it late, and that counts.
        self.context.note("abort-due", request=job.name)
        self.subject.send(self.context.abort(job))


def stopped_ns(evidence: Evidence, name: str) -> int | None:
    """When the job last ran, by its own report or, if it was killed, by its socket closing."""
    return evidence.time("job-ended", name) or evidence.time("job-gone", name)


def cpu_ms(evidence: Evidence, name: str, since_ns: int = 0) -> float:
    """The job's own CPU time, pro rata from `since_ns`. A killed job that was computing is charged its wall time."""
    start_ns, end_ns, ended = (
        evidence.time("job-started", name),
        stopped_ns(evidence, name),
        evidence.first("job-ended", name),
    )
    if start_ns is None or end_ns is None:
        return 0
    computing = evidence.planned(name)["kind"] not in ("sleep", "park")
    share = ended.detail["cpu_ns"] / (end_ns - start_ns) if ended else float(computing)
    return float(share * max(end_ns - max(start_ns, since_ns), 0) / 1e6)
