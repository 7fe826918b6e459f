"""The starvation incident with nothing cancelled, and one setting changed. What does each buy, and cost?"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pydantic import Field

from cancellab.experiments import incident, starvation
from cancellab.experiments.base import Case, Demands, Experiment, Judgement, Milliseconds, Race
from cancellab.experiments.starvation import ABANDONED, STARVATION, StarvationParameters

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

SLOW, WAITER = "wanted-slow", "wanted-waiter"


class BackstopsParameters(StarvationParameters):
    timeout_ms: Milliseconds = Field(default=1000, description="what each setting is set to")
    wanted_ms: Milliseconds = Field(default=1500, description="a slow query that someone still wants")


def _wrapping(p: BackstopsParameters, factors: Any) -> tuple[list[str], list[str]]:
    """The steps before and after a request's own statement."""
    if not (setting := factors.get("setting")):
        return [], []
    in_seconds = {"innodb_lock_wait_timeout": math.ceil(p.timeout_ms / 1000), "max_statement_time": p.timeout_ms / 1000}
    assignment = f"{setting} = {in_seconds.get(setting, p.timeout_ms)}"
    return (["BEGIN", f"SET LOCAL {assignment}"], ["COMMIT"]) if "local" in factors else ([f"SET {assignment}"], [])


async def trial(context: TrialContext, p: BackstopsParameters) -> None:
    factors = context.case.factors
    client_side: dict[str, Any] = {factors["client_setting"]: p.timeout_ms} if "client_setting" in factors else {}
    subject = await context.subject(pool_size=p.pool_size, steps=True, **client_side)
    before, after = _wrapping(p, factors)
    # Behind the pooler the wanted queries are another service's, which never asked for a timeout.
    stranger = await context.subject(pool_size=2) if "pool_mode" in factors else None
    await context.make_table()
    wanted = [
        context.request(name, None, *([sql] if stranger else [*before, sql, *after]))
        for name, sql in ((SLOW, context.sleep_sql(p.wanted_ms)), (WAITER, context.locking_sql))
    ]

    async def send_wanted() -> None:
        await context.at(p.probe_start_ms + p.probe_every_ms / 2)
        (stranger or subject).send(context.submit(*wanted))

    await starvation.pile_up(context, p, subject, [*before, context.locking_sql, *after], beside=send_wanted)
    async with context.giving_up_at(p.hold_ms + p.wanted_ms + p.settle_ms):
        await (stranger or subject).settled([SLOW, WAITER])


def judge(evidence: Evidence, p: BackstopsParameters) -> Judgement:
    judgement = starvation.judge(evidence, p, lingering_counts=False)  # here the server's own timeout is the remedy
    if not judgement.metrics:
        return judgement
    killed = [name for name in (SLOW, WAITER) if evidence.fate(name) != "finished" or evidence.sleep_was_killed(name)]
    abandoned = set(evidence.named(ABANDONED))
    errors = Counter(
        f"{event.detail['code'] or 'no code'}, {event.detail['error']}"
        for event in evidence.events
        if event.event == "settled" and event.request in abandoned and event.detail["outcome"] == "rejected"
    )
    unchecked_s = min(p.pool_size, p.requests * p.waves) * p.hold_ms / 1000
    return replace(
        judgement,
        verdict="wanted-killed" if killed and judgement.verdict in ("healthy", "overloaded") else judgement.verdict,
        metrics={
            **judgement.metrics,
            "saved_percent": 100 * (1 - (judgement.metrics["connection_seconds"] or 0) / unchecked_s),
            "wanted_killed": len(killed),
        },
        notes={"error": errors.most_common(1)[0][0] if errors else "none", "killed": " and ".join(killed) or None},
    )


def demands(p: BackstopsParameters, mode: str, case: Case) -> Demands:
    found = starvation.demands(p, mode, case)
    orphans = p.requests if case.factors.get("client_setting") == "query_timeout_ms" else 0
    return replace(found, duration_ms=p.hold_ms + p.wanted_ms, connections=found.connections + orphans + 2)


def _case(name: str, words: str, subjects: str, server: str = "", modes: str = "naive", **factors: Any) -> Case:
    on = (server,) if server else None
    return Case(
        name,
        words,
        factors,
        subjects=tuple(subjects.split()),
        usual_modes=tuple(modes.split()),
        servers=on,
        heavy=name == "client-timeout",
    )


def _setting(name: str, subjects: str, server: str, modes: str = "naive") -> Case:
    case = _case(name, f"SET {name}", subjects, server, modes, setting=name)
    # The wanted waiter's own timeout falls within milliseconds of the unlock.
    return replace(case, races=(Race(("innocent-killed",)),)) if "lock" in name else case


BEHIND_POOLER = {"setting": "statement_timeout", "pool_mode": "transaction"}
BACKSTOPS = Experiment(
    name="backstops",
    description="change one setting under the same pile-up: which helps, and what does it cost?",
    parameters=BackstopsParameters,
    cases=(
        _case("none", "no setting", "psycopg pymysql"),
        _case("recipe", "no setting, but abandoned requests are cancelled", "psycopg pymysql", modes="cancel-aware"),
        *(
            _setting(name, "psycopg", "postgres")
            for name in ("statement_timeout", "lock_timeout", "transaction_timeout")
        ),
        # Under anyio psycopg closes its socket and sends no cancel, which is what this setting looks for.
        _setting("client_connection_check_interval", "psycopg", "postgres", "naive anyio"),
        _case("pooler-set", "SET statement_timeout, behind PgBouncer", "psycopg", "pgbouncer", **BEHIND_POOLER),
        _case(
            "pooler-set-local",
            "SET LOCAL statement_timeout, behind PgBouncer",
            "psycopg",
            "pgbouncer",
            local=True,
            **BEHIND_POOLER,
        ),
        *(_setting(name, "pymysql", "mysql") for name in ("max_execution_time", "innodb_lock_wait_timeout")),
        _setting("max_statement_time", "pymysql", "mariadb"),
        _case("acquire-timeout", "the pool's acquire timeout", "psycopg pymysql", client_setting="acquire_timeout_ms"),
        _case("client-timeout", "the driver's own query timeout", "asyncpg pymysql", client_setting="query_timeout_ms"),
    ),
    default_cases=("all",),
    verdicts=incident.verdicts(
        *("healthy", "overloaded", "wanted-killed", "starved", "stuck", "wrong-rows"),
        wanted_killed="probes were fine, but a query that someone still wanted failed",
    ),
    metrics={**STARVATION.metrics, "saved_percent": "Abandoned work saved (%)", "wanted_killed": "Wanted killed, of 2"},
    demands=demands,
    trial=trial,
    judge=judge,
)
