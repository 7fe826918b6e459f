"""Abort a job that is queued, running, parked or stuck, with a sibling beside it and another job waiting."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from cancellab.experiments.base import Case, Demands, Judgement, Part
from cancellab.experiments.workers.common import OURS, WorkersParameters, Workshop, cpu_ms, stopped_ns

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

TARGET, NEXT = "target", "next"
STATES: dict[str, tuple[str, dict[str, Any]]] = {
    "queued": ("the job is still queued", {"kind": "sleep"}),
    "running-flag": ("the job computes, and reads the flag if its pool has one", {"kind": "spin", "asks": "requested"}),
    "running-message": ("the job computes, and polls for a message", {"kind": "spin", "asks": "received"}),
    "parked": ("the job is waiting, not computing", {"kind": "park"}),
    "stuck": ("the job is inside one long C call", {"kind": "stick"}),
}


async def trial(context: TrialContext, p: WorkersParameters) -> None:
    state = context.case.factors["state"]
    shop = await Workshop.open(context, p, size=2, grace_ms=p.grace_ms)
    target = shop.job(TARGET, None, length_ms=p.job_ms, **STATES[state][1])
    # They outlast the target, so the next job can only have the target's place.
    length_ms = p.job_ms if state == "queued" else p.job_ms * 5 // 4
    siblings = [shop.job(f"s{i}", "sibling", "sleep", length_ms=length_ms) for i in range(1 + (state == "queued"))]
    following = shop.job(NEXT, None, "sleep", length_ms=1)
    await context.begin()

    async with context.giving_up_at(2 * p.job_ms + p.settle_ms + 3000):  # pebble gives a worker 3 s to die
        shop.submit(*siblings)
        for sibling in siblings:
            await shop.witness.started[sibling.name].wait()
        shop.submit(target, following)
        if state != "queued":
            await shop.witness.started[TARGET].wait()
        await context.at(context.elapsed_ms() + p.abort_after_ms)
        shop.abort(target)
        await shop.subject.settled([*(sibling.name for sibling in siblings), TARGET, NEXT])
        await shop.witness.until_none_runs()


def judge(evidence: Evidence, p: WorkersParameters) -> Judgement:
    abort_ns, start_ns, end_ns = (
        evidence.time("abort-due", TARGET),
        evidence.time("job-started", TARGET),
        stopped_ns(evidence, TARGET),
    )
    queued = evidence.factors["state"] == "queued"
    if not abort_ns or queued == bool(start_ns and start_ns < abort_ns) or (end_ns and end_ns < abort_ns):
        return Judgement(
            "invalid", "by its own report the job was not in that state at the abort" + evidence.first_error()
        )
    harmed = sum(evidence.fate(name) != "finished" for name in (*evidence.named("sibling"), NEXT))
    ended = evidence.first("job-ended", TARGET)
    if harmed or evidence.wrong_results():
        verdict = "siblings-harmed"
    elif queued:
        verdict = "started-anyway" if start_ns else "dropped"
    elif ended:
        verdict = "stopped" if ended.detail["early"] else "ran-on"
    else:  # a kill that had to wait for the C call to return saved nothing
        verdict = "terminated" if start_ns and end_ns and (end_ns - start_ns) / 1e6 < 0.85 * p.job_ms else "ran-on"
    return Judgement(
        verdict,
        metrics={
            "worker_stop_ms": evidence.between_ms(abort_ns, end_ns),
            "slot_free_ms": None if queued else evidence.between_ms(abort_ns, evidence.time("job-started", NEXT)),
            "caller_release_ms": evidence.between_ms(abort_ns, evidence.time("settled", TARGET)),
            "cpu_after_abort_ms": cpu_ms(evidence, TARGET, abort_ns),
            "siblings_harmed": harmed,
        },
    )


STATES_PART = Part(
    cases=[
        Case(
            state,
            words,
            {"part": "states", "state": state},
            {"asks": True} if state == "running-message" else {},
            OURS if state == "running-message" else None,
            ("naive", "signal"),
            usual_modes=("signal",),
        )
        for state, (words, _) in STATES.items()
    ],
    demands=lambda p, *_: Demands(p.job_ms * 5 // 4, 0, ((0, 1),), alone=True, may_take_ms=p.job_ms),
    trial=trial,
    judge=judge,
)
