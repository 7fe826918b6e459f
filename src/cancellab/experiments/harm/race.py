"""Aim cancels at a query's end. Does one that comes too late kill the next query?"""

from __future__ import annotations

import random
from collections import Counter
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING

from cancellab.experiments.base import Case, Demands, Judgement, Part, Race
from cancellab.experiments.harm.common import FEW, RaceParameters, judged
from cancellab.subjects.catalog import DRIVERS

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

ROUND = 10
FIRST_ID = 2
MAY_KILL = Race(("unharmed", "innocent-killed"))
SCATTER, STEP = 0.13, 0.17  # of the query's length


async def trial(context: TrialContext, p: RaceParameters) -> None:
    """The target inserts a row as it ends, so the table says on which side of its end each cancel fell."""
    if round_trip_ms := context.case.factors.get("added_round_trip_ms", 0):
        await context.through_relay(round_trip_ms)
    subject = await context.subject(pool_size=context.case.factors.get("clients", 1))
    await context.make_table()
    engine, scatter = context.engine, random.Random(context.trial.id)
    innocent_sql = f"SELECT {{nonce}}, {engine.sleep(p.race_ms)}, {engine.session_id}"
    aim_ms = p.race_ms * 0.7
    await context.begin()

    for first in range(0, p.races, ROUND):
        numbers = range(first, min(first + ROUND, p.races))
        for number in numbers:
            insert = engine.insert_after(context.table, FIRST_ID + number, p.race_ms)
            target = context.request(f"t{number}", "target", insert, answers=False)
            innocent = context.request(f"n{number}", "innocent", innocent_sql)
            after_ms = max(aim_ms + p.race_ms * scatter.uniform(-SCATTER, SCATTER), 0.01)
            subject.send(context.submit(target.aborting_at("sent", after_ms), innocent))
            served = False
            async with context.giving_up_at(context.elapsed_ms() + p.settle_ms):
                served = bool(await subject.settled([target.name, innocent.name]))
            if not served:
                return await context.read_table()
        count = f"SELECT count(*) FROM {context.table} WHERE id >= {FIRST_ID + first}"
        [(too_late,)] = await context.station.admin.execute(count)
        aim_ms = max(aim_ms + STEP * p.race_ms * (1 - 2 * too_late / len(numbers)), 0)  # towards half and half
    await context.read_table()


def _was_raced(evidence: Evidence, name: str) -> bool:
    if evidence.factors.keys() & {"remedy", "library"}:  # neither a printed file nor a library reports its cancels
        aborted_ns = evidence.time("aborted", name)
        return aborted_ns is not None and aborted_ns <= (evidence.time("settled", name) or aborted_ns)
    raised = evidence.first("raised", name)
    return bool(evidence.first("cancelling", name) or (raised and "CancelledError" in raised.detail["error"]))


def judge(evidence: Evidence, p: RaceParameters) -> Judgement:
    table = evidence.first("table")
    written = set(table.detail["ids"] if table else ())
    sides: Counter[str] = Counter()
    targets = evidence.named("target")
    for number, name in enumerate(targets):
        if _was_raced(evidence, name):
            sides["after" if FIRST_ID + number in written else "before"] += 1
    if not sides:
        return Judgement("invalid", "no cancel was sent while a query was out" + evidence.first_error())

    wrong = evidence.wrong_results()
    innocents = [name for name in evidence.named("innocent") if name not in wrong]
    answers = [evidence.first("settled", name) for name in innocents]
    rows = [answer.detail.get("rows") for answer in answers if answer]
    sessions = [found[0][2] for found in rows if found]
    return judged(
        {
            "races": len(targets),
            "landed_before": sides["before"],
            "landed_after": sides["after"],
            "innocent_killed": rows.count(None) + sum(map(evidence.sleep_was_killed, innocents)),
            "wrong_results": len(wrong),
            "connections_lost": answers.count(None),
            "discarded": sum(before != after for before, after in pairwise(sessions)),
        },
        route=evidence.route(),
    )


def demands(p: RaceParameters, *_: object) -> Demands:
    return Demands(p.races * (2 * p.race_ms + 3), 4, ((0, 1),), alone=True, may_take_ms=200 * p.races)


def _case(
    name: str, description: str, subjects: tuple[str, ...], mode: str = "cancel-aware", **factors: object
) -> Case:
    return Case(
        name,
        description,
        {"part": "race"},
        factors,
        subjects,
        (mode,),
        heavy=True,
        races=(MAY_KILL,) if "cancel" in factors else (),
    )


def _library_case(name: str, description: str, subjects: tuple[str, ...], mode: str, **factors: object) -> Case:
    """A Node library's own cancel. Whether it does harm is for the race to decide."""
    case = _case(name, description, subjects, mode, **factors)
    return replace(case, factors={"part": "race", "library": True}, races=(MAY_KILL,))


FORGOTTEN = "the control: the connection is reused while the cancel is still on its way"
FAR = {"part": "race", "added_round_trip_ms": 5, "race_ms": 10, "races": 50}
RACE = Part(
    cases=[
        _case("race", "cancels are aimed at a query's end, and each is awaited before the connection is reused", FEW),
        _case("race-remedy", "the race, through the file that the report prints as the remedy", DRIVERS, remedy=True),
        _case("race-forgotten", FORGOTTEN, ("psycopg", "pymysql"), cancel="forgotten"),
        _case("race-pg_cancel_backend", "the race, with pg_cancel_backend()", ("psycopg",), route="pg_cancel_backend"),
        _case(
            "race-pg_cancel_backend-forgotten", FORGOTTEN, ("psycopg",), route="pg_cancel_backend", cancel="forgotten"
        ),
        _case("race-driver", "the race, with the driver's own cancel", ("psycopg", "asyncpg"), "signal"),
        _library_case(
            "race-reserved",
            "the race, with postgres.js's query.cancel() on a reserved connection",
            ("postgres-js",),
            "cancel-aware",
            reserved=True,
        ),
        _library_case(
            "race-unpipelined",
            "the race, with postgres.js's query.signal() and one query at a time",
            ("postgres-js@4.0.0", "postgres-js@4.4.0"),
            "signal",
            max_pipeline=1,
        ),
        _library_case(
            "race-builder",
            "the race, with the query builder's 'cancel query' strategy",
            ("kysely-pg", "kysely-mysql2", "mikro-orm"),
            "cancel-aware",
            strategy="cancel query",
            control=True,
        ),
        *(
            replace(_case(f"race-far{tail}", words, ("psycopg", "pymysql"), **how), factors=FAR)
            for tail, words, how in (
                ("", "the race, 5 ms away", {}),
                ("-forgotten", FORGOTTEN, {"cancel": "forgotten"}),
            )
        ),
    ],
    demands=demands,
    trial=trial,
    judge=judge,
)
