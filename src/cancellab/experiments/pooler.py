"""Put PgBouncer between the driver and the server. Where does a cancel go now?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from cancellab.experiments import incident, starvation, stop
from cancellab.experiments.base import Case, Demands, Judgement, Part, from_parts
from cancellab.experiments.harm import HARM, race
from cancellab.experiments.harm.common import RaceParameters
from cancellab.experiments.incident import IncidentParameters

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

TARGET, OTHER = "target", "other"
PAUSE_MS = 150
POOL_MODES = ("session", "transaction")


class PoolerParameters(IncidentParameters, RaceParameters):
    pass


async def stored_pid(context: TrialContext, p: PoolerParameters) -> None:
    """One client reads its pid, another starts a query, the first starts its own, and the stored pid is cancelled."""
    subject = await context.subject(pool_size=2, steps=True)
    steps = [f"SELECT {{nonce}}, {context.engine.session_id}", f"PAUSE {PAUSE_MS}", context.sleep_sql(p.sleep_ms)]
    target = context.request(
        TARGET, None, *(["BEGIN", *steps, "COMMIT"] if "transaction" in context.case.factors else steps)
    )
    other = context.sleeping(OTHER, p.sleep_ms)
    await context.begin()

    subject.send(context.submit(target))
    async with context.giving_up_at(p.sleep_ms + PAUSE_MS + p.settle_ms):
        [(_, pid)] = (await subject.event("returned", TARGET))["rows"]
        subject.send(context.submit(other))
        await context.at(PAUSE_MS + p.abort_after_ms)
        await context.watch.until(lambda active: active >= {TARGET, OTHER})
        context.note("aborted", request=TARGET)
        await context.station.admin.execute(context.engine.cancel_sql(pid))
        await subject.settled([TARGET, OTHER])


async def queued(context: TrialContext, p: PoolerParameters) -> None:
    """The pooler has one server connection, and another client's wanted query is on it."""
    first, second = [await context.subject(pool_size=1, warm=warm) for warm in (True, False)]
    other, target = context.sleeping(OTHER, p.sleep_ms // 3), context.sleeping(TARGET, p.sleep_ms)
    await context.begin()

    first.send(context.submit(other))
    await context.watch.until(lambda active: OTHER in active, p.sleep_ms)
    second.send(context.submit(target))
    await context.at(context.elapsed_ms() + min(p.abort_after_ms, p.sleep_ms // 6))
    second.send(context.abort(target))
    async with context.giving_up_at(2 * p.sleep_ms + p.settle_ms):
        await first.settled([OTHER])
        first.check()
        await first.close()  # in session mode it holds the connection until it leaves
        context.subjects.remove(first)
        await context.watch.until(lambda active: TARGET in active, 500)
        await context.watch.until_quiet()
        await second.settled([TARGET])


async def disconnect(context: TrialContext, p: PoolerParameters) -> None:
    relay = await context.through_relay(0)
    subject = await context.subject(pool_size=1)
    target = context.sleeping(TARGET, p.sleep_ms)
    await context.begin()

    subject.send(context.submit(target))
    await context.watch.until(lambda active: TARGET in active, p.sleep_ms)
    await context.at(context.elapsed_ms() + p.abort_after_ms)
    context.note("aborted", request=TARGET)
    await relay.close()
    async with context.giving_up_at(p.sleep_ms + p.settle_ms):
        await context.watch.until_quiet()


def judge(evidence: Evidence, p: PoolerParameters) -> Judgement:
    abort_ns = evidence.time("aborted", TARGET)
    running = OTHER if evidence.factors["part"] == "queued" else TARGET
    if (
        not abort_ns
        or not evidence.active([running])[evidence.poll_before(abort_ns)]
        or not evidence.first("sent", TARGET)
    ):
        return Judgement("invalid", "the queries were not in place at the abort" + evidence.first_error())
    ran_ms = evidence.connection_seconds([TARGET]) * 1000
    killed = int(OTHER in evidence.named(OTHER) and evidence.fate(OTHER) != "finished")
    release_ms = evidence.between_ms(abort_ns, evidence.time("settled", TARGET))
    if evidence.wrong_results():
        verdict = "wrong-rows"
    elif killed:
        verdict = "innocent-killed"
    elif ran_ms < 0.9 * p.sleep_ms:
        verdict = "stopped"
    else:
        verdict = "orphaned" if release_ms is not None and release_ms < p.sleep_ms / 2 else "ignored"
    return Judgement(verdict, metrics={"ran_ms": ran_ms, "innocent_killed": killed, "caller_release_ms": release_ms})


def _cases(
    name: str, words: str, subjects: tuple[str, ...], modes: tuple[str, ...], only: str = "", **factors: Any
) -> Iterator[Case]:
    for pool_mode in [only] if only else POOL_MODES:
        yield Case(
            f"{name}:{pool_mode}",
            f"{words}, in {pool_mode} mode",
            {"part": name.removesuffix("-in-transaction"), "pool_mode": pool_mode, **factors},
            subjects=subjects,
            usual_modes=modes,
            servers=("pgbouncer",),
        )


def _demands(p: PoolerParameters, *_: object) -> Demands:
    return Demands(p.sleep_ms * 4 // 3, 5, ((0, 25),), may_take_ms=p.sleep_ms)


BOTH, ONE = ("signal", "cancel-aware"), ("psycopg",)
POOLER = from_parts(
    (
        Part(
            [
                *_cases("stored-pid", "a pid that was read in an earlier statement is cancelled", ONE, ("naive",)),
                *_cases(
                    "stored-pid-in-transaction", "the same inside a transaction", ONE, ("naive",), transaction=True
                ),
            ],
            _demands,
            stored_pid,
            judge,
        ),
        Part(
            list(_cases("cancel-request", "a running query is aborted", ("psycopg", "psycopg2", "asyncpg"), BOTH)),
            stop.demands,
            stop.trial,
            stop.judge,
        ),
        Part(
            list(
                _cases(
                    "queued",
                    "a query is aborted while it waits inside the pooler",
                    ("psycopg", "asyncpg"),
                    BOTH,
                    server_pool=1,
                )
            ),
            _demands,
            queued,
            judge,
        ),
        Part(
            list(_cases("disconnect", "the client's socket just closes", ONE, ("naive",))), _demands, disconnect, judge
        ),
        Part(
            list(_cases("pile-up", "the starvation incident", ONE, ("naive", "signal", "anyio", "cancel-aware"))),
            starvation.demands,
            starvation.trial,
            starvation.judge,
        ),
        Part(
            list(
                _cases(
                    "race",
                    "cancels are aimed at a query's end, with another client waiting for its server connection",
                    ("psycopg", "asyncpg"),
                    ("cancel-aware",),
                    only="transaction",
                    server_pool=1,
                    clients=2,
                )
            ),
            race.demands,
            race.trial,
            race.judge,
        ),
    ),
    name="pooler",
    description="put PgBouncer in between: where does a cancel go?",
    parameters=PoolerParameters,
    verdicts=incident.verdicts(
        *("stopped", "healthy", "unharmed", "stopped-late", "overloaded", "orphaned", "ignored", "starved", "stuck"),
        *("connection-lost", "innocent-killed", "wrong-rows"),
        unharmed="no race did any harm",
        connection_lost="a query after a race was never answered",
        innocent_killed="another client's query was cancelled",
    ),
    metrics={"ran_ms": "Ran on the server (ms)", **HARM.metrics, **incident.METRICS},
)
