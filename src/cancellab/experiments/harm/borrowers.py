"""What an abort leaves for those who use the pool next: at one point, and at every phase of a request."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING

from cancellab.experiments.base import Case, Demands, Judgement, Part, Race
from cancellab.experiments.harm.common import (
    CANCELLING,
    HARMS,
    NO_TRANSACTION_CODES,
    TARGET,
    HarmParameters,
    borrower,
    borrowers_fate,
    judged,
    not_running,
)
from cancellab.subjects.catalog import PYTHON_DRIVERS

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import Request, TrialContext
    from cancellab.subjects.subject import Subject

NEXT = "next"
POOL_HARMS = ("wrong_results", "innocent_killed", "open_transactions", "connections_lost")

# For each phase: the subject's event that starts it, and when to abort after that, in round trips.
PHASES = {
    "connecting": ("submitted", (0.5,)),
    "waiting": ("submitted", (0.5,)),
    "hand-off": ("releasing", (0, 1)),
    "begin": ("beginning", (0, 0.5)),
    "execute": ("sent", (0.25, 1.5)),
    "fetch": ("sent", (3,)),
    "commit": ("committing", (0, 0.5)),
    "release": ("releasing", (0, 0.5)),
}


async def next_borrower(context: TrialContext, p: HarmParameters) -> None:
    subject = await context.subject(pool_size=1, steps=True)
    sleep = context.sleep_sql(p.hold_ms)
    steps = ["START TRANSACTION", sleep] if "control" in context.case.factors else ["BEGIN", sleep, "COMMIT"]
    target = context.request(TARGET, None, *steps)
    following = borrower(context, NEXT, context.sleep_sql(100))
    await context.begin()

    subject.send(context.submit(target))
    await context.watch.until(lambda active: TARGET in active, p.hold_ms)
    await context.at(context.elapsed_ms() + p.abort_after_ms)
    subject.send(context.abort(target))
    async with context.giving_up_at(p.hold_ms + p.settle_ms):
        await subject.settled([TARGET])
    subject.send(context.submit(following))
    async with context.giving_up_at(max(p.hold_ms, context.elapsed_ms()) + p.settle_ms):
        await subject.settled([NEXT])


def judge_next_borrower(evidence: Evidence, p: HarmParameters) -> Judgement:
    fate = borrowers_fate(evidence, NEXT)
    counts = {name: int(fate == name) for name in POOL_HARMS}
    told = evidence.caller_saw(NEXT) if fate == "innocent_killed" else None
    return not_running(evidence) or judged({**counts, "follow_up_ms": evidence.wait_ms(NEXT)}, told=told)


async def phases(context: TrialContext, p: HarmParameters) -> None:
    await context.through_relay(p.round_trip_ms)
    subject = await context.subject(pool_size=p.pool_size, steps=True)
    await context.make_table()
    await context.begin()
    for phase, (event, offsets) in PHASES.items():
        for number, round_trips in enumerate(offsets):
            requests = _attempt(context, p, f"{phase}.{number}", phase, event, round_trips * p.round_trip_ms)
            subject.send(context.submit(*requests))
            async with context.giving_up_at(context.elapsed_ms() + p.settle_ms + 20 * p.round_trip_ms):
                await subject.settled(request.name for request in requests)
            await context.at(context.elapsed_ms() + 5 * p.round_trip_ms)
        if not await _serves_full_size(context, subject, p, phase):
            return  # later phases would be blamed for this one


def _attempt(
    context: TrialContext, p: HarmParameters, name: str, phase: str, event: str, after_ms: float
) -> list[Request]:
    """The request to abort, behind any that keep the pool busy for it."""
    length_ms = 2 * p.round_trip_ms
    query = context.engine.paced_rows(3 * length_ms) if phase == "fetch" else context.sleep_sql(length_ms)
    steps = [query] if phase == "release" else ["BEGIN", query, "COMMIT"]
    target = context.request(name, phase, *steps)
    if phase not in ("waiting", "hand-off"):
        return [target.aborting_at(event, after_ms)]
    holders = [context.sleeping(f"{name}.h{i}", length_ms * (1 + i), "holder") for i in range(p.pool_size)]
    return [*holders, target.aborting_at(event, after_ms, of=holders[0].name if phase == "hand-off" else name)]


async def _serves_full_size(context: TrialContext, subject: Subject, p: HarmParameters, phase: str) -> bool:
    """Can the server be shown `pool_size` of the pool's queries at once, none of them in a transaction?"""
    await context.watch.until(lambda active: not active, p.settle_ms)
    await context.at(context.elapsed_ms() + 10 * p.round_trip_ms)  # for a thread that is still on its way out
    lock = await context.lock_row()
    statement = context.locking_sql
    checks = [borrower(context, f"{phase}.c{i}", statement) for i in range(p.pool_size)]
    names = {check.name for check in checks}
    subject.send(context.submit(*checks))
    patience_ms = p.settle_ms + 30 * p.round_trip_ms * p.pool_size
    full = await context.watch.until(lambda active: names <= active, patience_ms)
    context.note("checked", request=phase)
    await lock.release()
    async with context.giving_up_at(context.elapsed_ms() + patience_ms):
        settled = await subject.settled(names)
        return full and all(event.get("code") in NO_TRANSACTION_CODES for event in settled)
    return False


def phase_outcomes(evidence: Evidence) -> dict[str, Counter[str]]:
    """For each phase that was reached: the harms found after it, and how many aborts landed in it."""
    outcomes = {}
    for phase in PHASES:
        if checked_ns := evidence.time("checked", phase):
            checks = [name for name in evidence.named("borrower") if name.startswith(f"{phase}.")]
            found = Counter(borrowers_fate(evidence, name) for name in checks)
            missing = len(checks) - int(evidence.active(checks)[: evidence.poll_before(checked_ns) + 1].max())
            refused = sum(evidence.fate(name) == "skipped" for name in checks)  # by a pool that does not queue
            found["innocent_killed"] -= refused
            found["connections_lost"] = max(missing - found["innocent_killed"] - found["wrong_results"], 0)
            found["landed"] = sum(_landed(evidence, name) for name in evidence.named(phase))
            outcomes[phase] = found
    return outcomes


def _landed(evidence: Evidence, name: str) -> bool:
    abort_ns = evidence.time("aborted", name)
    return abort_ns is not None and abort_ns <= (evidence.time("settled", name) or abort_ns)


def judge_phases(evidence: Evidence, p: HarmParameters) -> Judgement:
    outcomes = phase_outcomes(evidence)
    total = sum(outcomes.values(), Counter())
    if not total["landed"]:
        return Judgement("invalid", "no abort landed inside a request" + evidence.first_error())
    total["callers_held"] = sum(
        evidence.fate(n) == "never_settled" for phase in outcomes for n in evidence.named(phase)
    )
    words = {
        phase: next(
            (HARMS[harm] for harm in POOL_HARMS if found[harm] > 0), "unharmed" if found["landed"] else "no wait"
        )
        for phase, found in outcomes.items()
    }
    return judged(
        {name: total[name] for name in (*POOL_HARMS, "callers_held")} | {"aborts_landed": total["landed"]}, **words
    )


NEXT_BORROWER = Part(
    cases=[
        Case(
            "next-borrower",
            "a statement is aborted inside a transaction, and the next request borrows as soon as its caller is free",
            factors={"part": "next-borrower"},
            subjects=PYTHON_DRIVERS,
            modes=CANCELLING,
        ),
        Case(
            "next-borrower-bare",
            "the same on one bare connection, with no pool",
            factors={"part": "next-borrower"},
            subject_factors={"pool": "bare"},
            subjects=("mysql-connector",),
            modes=("signal",),
        ),
        Case(
            "next-borrower-control",
            "the control: a transaction is left open on purpose, on a bare connection",
            factors={"part": "next-borrower", "control": True},
            subject_factors={"pool": "bare"},
            subjects=("mysql-connector",),
            modes=("naive",),
        ),
    ],
    demands=lambda p, *_: Demands(p.hold_ms + 100, connections=4, windows_ms=((0, 25),)),
    trial=next_borrower,
    judge=judge_next_borrower,
)

EVERY_PHASE = Part(
    cases=[
        Case(
            "phases",
            "the abort is swept across a request's life; after each phase the pool must serve its full size",
            factors={"part": "phases", "warm_up": False},
            races=(Race(("unharmed", "connection-lost", "cancel-swallowed"), ("signal", "anyio", "double-cancel")),),
            subjects=PYTHON_DRIVERS,
            modes=CANCELLING,
        )
    ],
    demands=lambda p, *_: Demands(
        400 * p.round_trip_ms, 2 * p.pool_size + 3, ((0, 250),), may_take_ms=20 * p.settle_ms
    ),
    trial=phases,
    judge=judge_phases,
)
