"""Search-as-you-type on one worker: each keystroke supersedes the search before it."""

from __future__ import annotations

from typing import TYPE_CHECKING

from cancellab.experiments.base import Case, Demands, Judgement, Part
from cancellab.experiments.workers.checking import NEVER_KILL_MS
from cancellab.experiments.workers.common import WorkersParameters, Workshop, cpu_ms

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

STRATEGIES = {
    "none": "nothing is cancelled",
    "drop-queued": "a superseded search is dropped if it has not started",
    "drop-queued-busy": "the same, on a worker that is busy with something else until the last keystroke",
    "cooperative": "a running search also reads the flag and stops",
    "debounce": "a search is sent only after debounce_ms without a keystroke",
}


async def trial(context: TrialContext, p: WorkersParameters) -> None:
    strategy = context.case.factors["strategy"]
    shop = await Workshop.open(context, p, size=1, grace_ms=NEVER_KILL_MS)
    asks = "requested" if strategy == "cooperative" else ""
    searches = [shop.job(f"k{n}", "search", "spin", length_ms=p.search_ms, asks=asks) for n in range(p.keystrokes)]
    last_ms = (p.keystrokes - 1) * p.keystroke_ms
    await context.begin()

    if strategy == "drop-queued-busy":
        shop.submit(shop.job("other", None, "sleep", length_ms=last_ms + p.keystroke_ms // 4))
    for number, search in enumerate(searches):
        await context.at(number * p.keystroke_ms)
        context.note("keystroke", request=search.name)
        if strategy == "debounce":
            if search is not searches[-1] and p.debounce_ms > p.keystroke_ms:
                continue
            await context.at(number * p.keystroke_ms + p.debounce_ms)
        elif number and strategy != "none":
            shop.abort(searches[number - 1])
        shop.submit(search)
    async with context.giving_up_at(last_ms + p.keystrokes * p.search_ms + p.settle_ms):
        await shop.subject.settled([searches[-1].name])
        await shop.witness.until_none_runs()


def judge(evidence: Evidence, p: WorkersParameters) -> Judgement:
    searches = evidence.named("search")
    if evidence.fate(searches[-1]) != "finished" or evidence.wrong_results():
        return Judgement("siblings-harmed", "the last search gave no result" + evidence.first_error())
    stale = [ended for name in searches[:-1] if (ended := evidence.first("job-ended", name))]
    return Judgement(
        "dropped" if not stale else "stopped" if all(ended.detail["early"] for ended in stale) else "ran-on",
        metrics={
            "dispatches": len(stale) + 1,
            "cpu_ms": sum(cpu_ms(evidence, name) for name in searches),
            "final_result_ms": evidence.between_ms(
                evidence.time("keystroke", searches[-1]), evidence.time("settled", searches[-1])
            ),
        },
    )


SEARCH = Part(
    cases=[
        Case(
            f"search-{strategy}",
            f"search-as-you-type: {words}",
            {"part": "search", "strategy": strategy},
            {"asks": True},
            ("workers-process",),
            ("signal",),
        )
        for strategy, words in STRATEGIES.items()
    ],
    demands=lambda p, *_: Demands(
        p.keystrokes * max(p.search_ms, p.keystroke_ms) + p.debounce_ms, 0, ((0, 1),), alone=True
    ),
    trial=trial,
    judge=judge,
)
