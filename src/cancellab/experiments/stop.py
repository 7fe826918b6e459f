"""Abort one slow query on a pool of one. Does the server stop?"""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from cancellab.experiments.base import MS, Case, Demands, Experiment, Judgement, Milliseconds, Parameters
from cancellab.experiments.shared_cases import (
    ABORT_STRATEGIES,
    ON_MARIADB,
    PG_CANCEL_BACKEND,
    RECIPE_UNDER_STRESS,
    REMEDY,
)

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

PROMPT_MS = 1000  # the article's line between stopped and not
CLOSE_WATCH_MS = 100
QUERY, FOLLOW_UP = "query", "follow-up"


class StopParameters(Parameters):
    sleep_ms: Milliseconds = Field(default=3000, description="how long the query takes if left alone")
    abort_after_ms: Milliseconds = Field(default=500, description="from first seen running to the abort")

    @model_validator(mode="after")
    def _abort_comes_first(self) -> Self:
        if self.abort_after_ms >= self.sleep_ms:
            raise ValueError(
                f"abort_after_ms ({self.abort_after_ms}) must be less than sleep_ms ({self.sleep_ms}), "
                "or the query ends before the abort"
            )
        return self


def demands(p: StopParameters, mode: str, case: Case) -> Demands:
    far_ms = case.factors.get("added_round_trip_ms", 0)
    abort = () if mode == "naive" else ((p.abort_after_ms - 5, p.abort_after_ms + 35 + 3 * far_ms),)
    return Demands(
        duration_ms=p.sleep_ms, connections=4, windows_ms=((0, 5), *abort), alone=case.factors.get("workload") == "cpu"
    )


async def trial(context: TrialContext, p: StopParameters) -> None:
    if round_trip_ms := context.case.factors.get("added_round_trip_ms"):
        await context.through_relay(round_trip_ms)
    subject = await context.subject(pool_size=1)
    watch, workload = context.watch, context.case.factors.get("workload")
    lock = await context.lock_row() if workload == "lock-wait" else None
    if workload == "cpu":
        query = context.request(QUERY, None, context.engine.busy(p.sleep_ms))
    elif workload == "stream":
        query = context.request(QUERY, None, context.engine.paced_rows(p.sleep_ms), streamed=True)
    else:
        query = context.locking(QUERY) if lock else context.sleeping(QUERY, p.sleep_ms)
    follow_up = context.trivial(FOLLOW_UP)
    await context.begin()

    subject.send(context.submit(query))
    if not await watch.until(lambda active: QUERY in active, p.sleep_ms, closely_ms=CLOSE_WATCH_MS):
        return
    seen_ms = context.elapsed_ms()
    if lock:
        context.spawn(lock.release_at(seen_ms + p.sleep_ms))

    await context.at(seen_ms + p.abort_after_ms - 5)
    watch.closely(CLOSE_WATCH_MS)
    await context.at(seen_ms + p.abort_after_ms)
    subject.send(context.abort(query), context.submit(follow_up))

    async with context.giving_up_at(seen_ms + p.sleep_ms + p.settle_ms):
        await watch.until(lambda active: QUERY not in active)
        await subject.settled([QUERY, FOLLOW_UP])
        await watch.until_quiet()


def judge(evidence: Evidence, p: StopParameters) -> Judgement:
    sent_ns, abort_ns = evidence.time("sent", QUERY), evidence.time("aborted", QUERY)
    last_seen = evidence.last_seen(QUERY)
    if last_seen and abort_ns is None:
        return Judgement("invalid", "the subject hung: it never acknowledged the abort")
    if sent_ns is None or abort_ns is None or last_seen is None:
        return Judgement("invalid", "the observer never saw the query running" + evidence.first_error())
    natural_end_ns = sent_ns + p.sleep_ms * MS  # the earliest it can end by itself
    last_active_ns, first_idle_ns = last_seen
    if abort_ns >= natural_end_ns or (first_idle_ns is not None and first_idle_ns <= abort_ns):
        return Judgement("invalid", "the query had ended before the abort" + evidence.first_error())

    ended_early = first_idle_ns is not None and first_idle_ns < natural_end_ns
    if ended_early and (evidence.server_timed_out(QUERY) or evidence.mode == "naive"):
        return Judgement("invalid", "something other than the abort ended the query" + evidence.first_error())

    answered = evidence.fate(FOLLOW_UP) == "finished"
    released_ns = evidence.time("settled", QUERY)
    wrong_results = len(evidence.wrong_results())
    if wrong_results:
        verdict = "wrong-rows"
    elif ended_early and first_idle_ns:
        verdict = "stopped" if first_idle_ns - abort_ns <= PROMPT_MS * MS else "stopped-late"
    elif released_ns is not None and released_ns < natural_end_ns:
        verdict = "orphaned"
    else:
        verdict = "ignored"
    return Judgement(
        verdict,
        reason=None if answered else f"the next query got no answer ({evidence.caller_saw(FOLLOW_UP)})",
        metrics={
            "server_stop_ms": evidence.between_ms(abort_ns, first_idle_ns),
            "stop_bracket_ms": evidence.between_ms(last_active_ns, first_idle_ns),
            "caller_release_ms": evidence.between_ms(abort_ns, released_ns),
            "follow_up_ms": evidence.wait_ms(FOLLOW_UP) if answered else None,
            "wrong_results": wrong_results,
        },
        notes={
            "route": evidence.route(),
            "driver_saw": evidence.driver_saw(QUERY),
            "caller_saw": evidence.caller_saw(QUERY),
        },
    )


def _workload(name: str, description: str, **subject_factors: bool) -> Case:
    few, modes = ("psycopg", "asyncpg", "pymysql"), ("signal", "cancel-aware")
    return Case(
        name, description, {"workload": name}, subject_factors, few, usual_modes=modes, heavy=name != "lock-wait"
    )


STOP = Experiment(
    name="stop",
    description="abort one slow query on a pool of one: does the server stop?",
    parameters=StopParameters,
    cases=(
        Case("base", "the query sleeps on the server"),
        PG_CANCEL_BACKEND,
        *(
            Case(
                f"round-trip-{ms}",
                f"a relay adds {ms} ms to every round trip",
                {"added_round_trip_ms": ms},
                subjects=("psycopg", "pymysql"),
                usual_modes=("cancel-aware",),
            )
            for ms in (2, 10, 40)
        ),
        REMEDY,
        ON_MARIADB,
        *RECIPE_UNDER_STRESS,
        *ABORT_STRATEGIES,
        _workload("lock-wait", "the query waits for a row lock"),
        _workload("cpu", "the query computes"),
        _workload("stream", "the query sends large rows, which the driver reads as they come", stream=True),
        Case(
            "bare",
            "one bare connection, with no pool",
            subject_factors={"pool": "bare"},
            subjects=("mysql-connector",),
            modes=("naive", "signal", "anyio", "double-cancel"),
        ),
    ),
    default_cases=("base",),
    verdicts={
        "stopped": "idle within 1 s of the abort, and before the query would have ended",
        "stopped-late": "idle before the query would have ended, but over 1 s after the abort",
        "orphaned": "the caller was let go, and the server ran on",
        "ignored": "both the caller and the server ran on",
        "wrong-rows": "a request got rows that were not its own",
    },
    metrics={
        "server_stop_ms": "Abort to server idle (ms)",
        "stop_bracket_ms": "Bracket (ms)",
        "caller_release_ms": "Abort to caller free (ms)",
        "follow_up_ms": "Next query waited (ms)",
        "wrong_results": "Wrong results",
    },
    demands=demands,
    trial=trial,
    judge=judge,
)
