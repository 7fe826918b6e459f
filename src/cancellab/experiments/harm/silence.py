"""The server, or the way to it, goes silent as the caller leaves. Is the caller let go?"""

from __future__ import annotations

from typing import TYPE_CHECKING

from cancellab.experiments.base import Case, Demands, Judgement, Part
from cancellab.experiments.harm.common import CANCELLING, FEW, TARGET, HarmParameters, judged, not_running

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

NEXT = "next"


async def trial(context: TrialContext, p: HarmParameters) -> None:
    relay = await context.through_relay(0)
    subject = await context.subject(pool_size=1)
    await context.lock_row()  # and never release it
    target, following = context.locking(TARGET), context.trivial(NEXT)
    await context.begin()

    subject.send(context.submit(target))
    await context.watch.until(lambda active: TARGET in active, p.settle_ms)
    await context.at(context.elapsed_ms() + p.abort_after_ms)
    relay.stall(context.case.factors["stall"])
    context.note("stalled")
    subject.send(context.abort(target), context.submit(following))
    async with context.giving_up_at(context.elapsed_ms() + p.silence_ms):
        await subject.settled([TARGET, NEXT])


def judge(evidence: Evidence, p: HarmParameters) -> Judgement:
    release_ms = evidence.between_ms(evidence.time("aborted", TARGET), evidence.time("settled", TARGET))
    served = evidence.fate(NEXT) == "finished"
    return not_running(evidence) or judged(
        {
            "caller_release_ms": release_ms,
            "callers_held": int(release_ms is None or release_ms > p.hold_ms),
            # When every other connection is silent, no pool could open a new one.
            "connections_lost": int(not served and evidence.factors["stall"] == "query"),
            "follow_up_ms": evidence.wait_ms(NEXT) if served else None,
            "wrong_results": len(evidence.wrong_results()),
        },
        server="still running" if evidence.active([TARGET])[-1] else "stopped",
    )


SILENCE = Part(
    cases=[
        Case(
            f"silent-{name}",
            f"{words} silent at the abort",
            factors={"part": "silence", "stall": stall},
            subjects=(*FEW, "psycopg2", "aiomysql"),
            modes=CANCELLING,
            usual_modes=("signal", "cancel-aware"),
        )
        for name, stall, words in (
            ("query", "query", "the query's own connection goes"),
            ("cancel", "others", "every other connection, so any that carries a cancel, goes"),
        )
    ],
    demands=lambda p, *_: Demands(p.abort_after_ms + p.silence_ms, connections=5, windows_ms=((0, 25),)),
    trial=trial,
    judge=judge,
)
