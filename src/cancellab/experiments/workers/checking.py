"""What one check for an abort costs, and how often to make one."""

from __future__ import annotations

import random
import statistics
from typing import TYPE_CHECKING

from cancellab.experiments.base import Case, Demands, Judgement, Part
from cancellab.experiments.workers.common import WorkersParameters, Workshop, stopped_ns

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

TIMING, ABORTS = "timing", 7
NEVER_KILL_MS = 60_000
LOOPS = {
    "every-step": "the flag at every step",
    "mask": "the flag when a bit mask says so, every 65,536 steps",
    "clock": "the clock at every step, and the flag every 8 ms",
    "mask-then-clock": "a bit mask, then the clock, then the flag every 8 ms",
    **{f"chunks-{size}": f"the flag between chunks of {size:,} steps" for size in (16, 256, 4096, 65536, 1048576)},
    "slow-steps": "the flag at every step, where a step takes about 12 µs",
}


async def trial(context: TrialContext, p: WorkersParameters) -> None:
    loop = context.case.factors.get("loop")
    shop = await Workshop.open(context, p, size=1, grace_ms=NEVER_KILL_MS)
    await context.begin()
    shop.submit(shop.job(TIMING, None, "throughput" if loop else "check-costs", loop=loop))
    await shop.subject.settled([TIMING])
    moments = random.Random(context.trial.id)
    for number in range(ABORTS if loop else 0):
        shop.submit(job := shop.job(f"j{number}", "aborted", "until-asked", loop=loop))
        await shop.witness.started[job.name].wait()
        await context.at(context.elapsed_ms() + moments.uniform(5, 45))  # at any point between two checks
        shop.abort(job)
        await shop.witness.gone[job.name].wait()
    await shop.witness.until_none_runs()


def judge(evidence: Evidence, p: WorkersParameters) -> Judgement:
    if not (timing := evidence.first("job-ended", TIMING)):
        return Judgement("invalid", "the timing job did not end" + evidence.first_error())
    if "loop" not in evidence.factors:
        seconds, count = timing.detail["seconds"], timing.detail["count"]
        costs = {name: (total - seconds["nothing"]) / count * 1e9 for name, total in seconds.items()}
        return Judgement("measured", metrics={metric: costs[name] for metric, name in CHECK_METRICS.items()})
    rounds = timing.detail["rounds_s"]
    waits = [
        evidence.between_ms(evidence.time("abort-due", n), stopped_ns(evidence, n)) for n in evidence.named("aborted")
    ]
    return Judgement(
        "measured",
        metrics={
            "throughput_percent": 100 * statistics.median(plain / checked for checked, plain in rounds),
            "step_ns": statistics.median(plain for _, plain in rounds) / timing.detail["steps"] * 1e9,
            "worker_stop_ms": statistics.median(wait for wait in waits if wait is not None),
        },
    )


CHECK_METRICS = {
    "flag_ns": "flag",
    "message_ns": "message",
    "event_ns": "threading.Event",
    "clock_ns": "clock",
    "mask_ns": "bit mask",
}
_ONLY_OURS = {"subject_factors": {"asks": True}, "subjects": ("workers-process",), "modes": ("signal",)}

CHECKING = Part(
    cases=[
        Case("check-costs", "what one check costs", {"part": "checking"}, **_ONLY_OURS),  # type: ignore[arg-type]
        *(
            Case(f"loop-{loop}", f"a loop reads {words}", {"part": "checking", "loop": loop}, **_ONLY_OURS)  # type: ignore[arg-type]
            for loop, words in LOOPS.items()
        ),
    ],
    demands=lambda p, *_: Demands(500, 0, ((0, 1),), alone=True),
    trial=trial,
    judge=judge,
)
