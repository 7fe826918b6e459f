"""After a cancelled write: what was the caller told, and what is in the table?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from cancellab.experiments.base import Case, Demands, Judgement, Part
from cancellab.experiments.harm.common import CANCELLING, FEW, TARGET, HarmParameters, judged, not_running

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

WRITTEN_ID = 2
WHEN = {"autocommit": "in autocommit", "transaction": "in a transaction", "commit": "during its COMMIT"}
STATEMENTS = {
    "insert": f"INSERT INTO {{}} VALUES ({WRITTEN_ID})",
    "update": f"UPDATE {{}} SET id = {WRITTEN_ID} WHERE id = 1",
}


async def trial(context: TrialContext, p: HarmParameters) -> None:
    when, at_commit = context.case.factors["when"], context.case.factors["when"] == "commit"
    if at_commit:
        await context.through_relay(p.round_trip_ms)
    subject = await context.subject(pool_size=1, steps=True)
    await context.make_table()
    statement = STATEMENTS[context.case.factors["statement"]].format(context.table)
    steps = [statement] if when == "autocommit" else ["BEGIN", statement, "COMMIT"]
    write = context.request(TARGET, None, *steps, answers=False)

    if at_commit:
        await context.begin()
        # By then the server has the COMMIT, or is about to, and its reply has not come back.
        subject.send(context.submit(write.aborting_at("committing", p.round_trip_ms / 2)))
    else:
        lock = await context.lock_row()
        await lock.holder.execute(STATEMENTS["insert"].format(context.table))  # which another INSERT waits for
        await context.begin()
        subject.send(context.submit(write))
        await context.watch.until(lambda active: TARGET in active, p.hold_ms)
        seen_ms = context.elapsed_ms()
        await context.at(seen_ms + p.abort_after_ms)
        subject.send(context.abort(write))
        await lock.release_at(seen_ms + p.hold_ms)

    async with context.giving_up_at(context.elapsed_ms() + p.settle_ms):
        await subject.settled([TARGET])
        await context.watch.until_quiet()
    await context.at(context.elapsed_ms() + 200 + 4 * p.round_trip_ms)  # a thread may have its COMMIT still to send
    await context.read_table()


def judge(evidence: Evidence, p: HarmParameters) -> Judgement:
    abort_ns, table = evidence.time("aborted", TARGET), evidence.first("table")
    if evidence.first("unlock"):
        if invalid := not_running(evidence):
            return invalid
    elif not abort_ns or abort_ns > (evidence.time("settled", TARGET) or abort_ns):
        return Judgement("invalid", "the subject's abort did not land during the COMMIT" + evidence.first_error())
    assert table
    committed = WRITTEN_ID in table.detail["ids"]
    fate = evidence.fate(TARGET)
    return judged(
        {
            "committed": int(committed),
            "surprise_commits": int(committed and fate != "finished"),
            "writes_lost": int(not committed and fate == "finished"),
            "callers_held": int(fate == "never_settled"),
            "caller_release_ms": evidence.between_ms(abort_ns, evidence.time("settled", TARGET)),
        },
        told="success" if fate == "finished" else evidence.caller_saw(TARGET),
    )


WRITES = Part(
    cases=[
        Case(
            f"{statement}-{when}",
            f"an {statement.upper()} is aborted {words}",
            factors={"part": "writes", "statement": statement, "when": when},
            subjects=(*FEW, "aiomysql"),
            modes=CANCELLING,
            usual_modes=("signal", "anyio", "cancel-aware"),
        )
        for when, words in WHEN.items()
        for statement in STATEMENTS
    ],
    demands=lambda p, *_: Demands(p.hold_ms + 300, connections=4, windows_ms=((0, 25),)),
    trial=trial,
    judge=judge,
)
