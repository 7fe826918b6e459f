"""Abort requests that share a connection. Which one does the cancel reach?"""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field, model_validator

from cancellab.experiments.base import MS, Case, Demands, Experiment, Judgement, Milliseconds, Parameters, Whole
from cancellab.experiments.pipeline_cases import CASES, SCENARIOS

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import Request, TrialContext

SHORT_MS = 200
ABANDONED, WANTED = "abandoned", "wanted"
SEEN_WHOLE = 0.8  # a query seen for this much of its length was not cut short by a cancel at its start


class PipelineParameters(Parameters):
    max_pipeline: Whole = Field(default=100, ge=1, le=1000, description="most requests in flight on a connection")
    pool_size: Whole = Field(default=4, ge=1, le=100, description="connections in a pile-up; otherwise 1")
    requests: Whole = Field(default=12, ge=1, le=200, description="requests in a pile-up")
    hold_ms: Milliseconds = Field(default=1500, description="how long the lock, or the running request, lasts")
    sleep_ms: Milliseconds = Field(default=5000, description="how long a long request takes")
    abort_after_ms: Milliseconds = Field(default=200, description="from submission to the abort")

    @model_validator(mode="after")
    def _abort_comes_first(self) -> Self:
        if self.abort_after_ms >= self.hold_ms:
            raise ValueError(f"abort_after_ms ({self.abort_after_ms}) must be less than hold_ms ({self.hold_ms})")
        return self


def _line(p: PipelineParameters, case: Case) -> list[str]:
    return SCENARIOS[case.factors["scenario"]].line.split() or ["lock*"] * p.requests


def _length_ms(p: PipelineParameters, kind: str) -> int:
    return {"slow": p.hold_ms, "block": p.hold_ms, "long": p.sleep_ms, "short": SHORT_MS}.get(kind.rstrip("*"), 0)


def demands(p: PipelineParameters, mode: str, case: Case) -> Demands:
    line = _line(p, case)
    piled = "lock*" in line
    busy_ms = 30 + 3 * len(line)
    return Demands(
        duration_ms=p.hold_ms if piled else sum(_length_ms(p, kind) for kind in line),
        connections=2 * (p.pool_size if piled else 1) + 1,
        windows_ms=(
            (0, 10 if p.warm_up else 60),
            (p.abort_after_ms - 5, p.abort_after_ms + busy_ms),
            *(() if piled else [(p.hold_ms - 5, p.hold_ms + 30)]),
        ),
    )


async def trial(context: TrialContext, p: PipelineParameters) -> None:
    line = _line(p, context.case)
    piled = "lock*" in line
    depth: dict[str, Any] = {} if line == ["block*"] else {"max_pipeline": p.max_pipeline}
    subject = await context.subject(pool_size=p.pool_size if piled else 1, **depth)
    lock = await context.lock_row() if piled else None
    writes = any(kind.startswith(("write", "block")) for kind in line)
    if writes:
        await context.make_table()
    requests = [_request(context, p, number, kind) for number, kind in enumerate(line)]
    leaving = [request for request, kind in zip(requests, line, strict=True) if kind.endswith("*")]
    await context.begin()

    subject.send(context.submit(*requests))
    if lock:
        context.spawn(lock.release_at(p.hold_ms))
    await context.at(p.abort_after_ms - 5)
    context.watch.closely(60)
    await context.at(p.abort_after_ms)
    subject.send(context.abort(*leaving))

    async with context.giving_up_at(demands(p, "", context.case).duration_ms + p.settle_ms):
        await subject.settled(request.name for request in requests)
        await context.watch.until_quiet()
    if writes:
        await context.read_table()


def _request(context: TrialContext, p: PipelineParameters, number: int, marked_kind: str) -> Request:
    name, kind = f"r{number}", marked_kind.rstrip("*")
    role = ABANDONED if marked_kind.endswith("*") else WANTED
    row = 10 * (number + 1)
    insert = f"INSERT INTO {context.table} VALUES ({{row}}) RETURNING {{{{nonce}}}}"
    if kind == "lock":
        return context.locking(name, role)
    if kind == "write":
        return context.request(name, role, insert.format(row=row), writes=[row])
    if kind == "block":
        sleep = context.sleep_sql(p.hold_ms)
        statements = insert.format(row=row), sleep, insert.format(row=row + 1)
        return context.request(name, role, *statements, writes=[row, row + 1], length_ms=p.hold_ms)
    return context.trivial(name, role) if kind == "fast" else context.sleeping(name, _length_ms(p, kind), role)


@dataclass(frozen=True)
class Story:
    """What became of one request."""

    name: str
    aborted: bool
    state: str  # at the abort: queued, sent behind, running or done
    fate: str
    told: str  # what its caller got
    ran_on: bool
    writes: int
    writes_kept: int

    @property
    def harmed(self) -> bool:
        """Wanted, yet rejected or undone."""
        return not self.aborted and (self.fate in ("rejected", "skipped") or self.writes_kept < self.writes)


def stories(evidence: Evidence, abort_ns: int) -> list[Story]:
    abandoned, wrong = evidence.named(ABANDONED), evidence.wrong_results()
    table = evidence.first("table")
    unlock_ns = evidence.time("unlock")
    found = []
    for name in sorted([*abandoned, *evidence.named(WANTED)], key=lambda name: int(name[1:])):
        active, planned = evidence.active([name]), evidence.planned(name)
        if active[evidence.poll_before(abort_ns)]:
            state = "running"
        elif (evidence.time("settled", name) or abort_ns) < abort_ns:
            state = "done"
        else:
            state = "sent behind" if (evidence.time("written", name) or abort_ns) < abort_ns else "queued"
        seen_ns = evidence.poll_end_ns[active > 0]
        length_ns = planned.get("length_ms", 0) * MS
        ran_on = (
            (evidence.first("returned", name) is not None and name not in wrong)
            or (unlock_ns is not None and bool(active[evidence.poll_before(unlock_ns)]))
            or (length_ns > 0 and len(seen_ns) > 0 and _seen_whole(seen_ns[0], seen_ns[-1], length_ns, abort_ns))
        )
        writes = planned.get("writes", [])
        kept = set(writes) & set(table.detail["ids"] if table else ())
        whose = ", ".join(str(nonce).partition(":")[0] for nonce in wrong.get(name, ())) or "nobody"
        told = f"{whose}'s rows" if name in wrong else evidence.caller_saw(name)
        found.append(Story(name, name in abandoned, state, evidence.fate(name), told, ran_on, len(writes), len(kept)))
    return found


def _seen_whole(first_ns: int, last_ns: int, length_ns: int, abort_ns: int) -> bool:
    """Of the time that it had left at the abort, the query used nearly all."""
    since_ns = max(first_ns, abort_ns)
    return bool(last_ns - since_ns >= SEEN_WHOLE * (first_ns + length_ns - since_ns))


def judge(evidence: Evidence, p: PipelineParameters) -> Judgement:
    abort_ns = evidence.time("aborted", evidence.named(ABANDONED)[0])
    told = stories(evidence, abort_ns) if abort_ns else []
    states = Counter(story.state for story in told)
    if not states["running"] or any(story.aborted and story.state == "done" for story in told):
        return Judgement("invalid", "the observer saw no request running at the abort" + evidence.first_error())

    left, stayed = [s for s in told if s.aborted], [s for s in told if not s.aborted]
    fates = Counter(story.fate for story in left)
    unsettled = [story.name for story in told if story.fate == "never_settled"]
    releases = [evidence.between_ms(abort_ns, evidence.time("settled", story.name)) for story in left]
    counts = {
        "wrong_results": len(evidence.wrong_results()),
        "never_settled": len(unsettled),
        "innocent_killed": sum(story.harmed for story in told),
        "writes_committed": sum(story.writes_kept for story in left),
        "ran_on": sum(story.ran_on for story in left),
    }
    worst_first = zip(reversed(list(PIPELINE.verdicts)), counts.values(), strict=False)
    return Judgement(
        next((verdict for verdict, count in worst_first if count), "cancelled"),
        metrics={
            "running": states["running"],
            "sent_behind": states["sent behind"],
            "queued": states["queued"],
            **{fate: fates[fate] for fate in ("rejected", "finished", "skipped")},
            **counts,
            "caller_release_ms": max((ms for ms in releases if ms is not None), default=None),
            "neighbour_wait_ms": max((evidence.wait_ms(s.name) or 0 for s in stayed), default=None),
        },
        notes={
            "route": evidence.route(),
            "unsettled": " ".join(unsettled) or "none",
            "left_got": ", ".join(sorted({story.told for story in left})),
        },
    )


PIPELINE = Experiment(
    name="pipeline",
    description="abort requests that share a connection: which one does the cancel reach?",
    parameters=PipelineParameters,
    cases=CASES,
    default_cases=("all",),
    verdicts={
        "cancelled": "no aborted request ran to its end, and nobody else was touched",
        "ran-on": "an aborted request ran to its end on the server",
        "write-committed": "an aborted write is in the table",
        "innocent-killed": "a request that was still wanted failed, or its write was undone",
        "stuck": "a request never settled",
        "wrong-rows": "a request got rows that were not its own",
    },
    metrics={
        "running": "Running",
        "sent_behind": "Sent behind",
        "queued": "Queued",
        "rejected": "Rejected",
        "finished": "Finished",
        "skipped": "Skipped",
        "never_settled": "Never settled",
        "ran_on": "Ran on",
        "writes_committed": "Aborted writes committed",
        "innocent_killed": "Innocents killed",
        "wrong_results": "Wrong results",
        "caller_release_ms": "Abort to last caller free (ms)",
        "neighbour_wait_ms": "Longest wanted request (ms)",
    },
    demands=demands,
    trial=trial,
    judge=judge,
)
