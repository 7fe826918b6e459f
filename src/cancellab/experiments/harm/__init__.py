"""What harm can a cancel do? Each part is one question, with its own timeline and judge."""

from cancellab.experiments.base import Experiment
from cancellab.experiments.harm.borrowers import EVERY_PHASE, NEXT_BORROWER
from cancellab.experiments.harm.common import HarmParameters
from cancellab.experiments.harm.race import RACE
from cancellab.experiments.harm.silence import SILENCE
from cancellab.experiments.harm.who import WHO
from cancellab.experiments.harm.writes import WRITES

PARTS = {part.cases[0].factors["part"]: part for part in (WRITES, NEXT_BORROWER, EVERY_PHASE, RACE, SILENCE, WHO)}

HARM = Experiment(
    name="harm",
    description="what harm can a cancel do: to a write, to the next borrower, to the pool?",
    parameters=HarmParameters,
    cases=tuple(case for part in PARTS.values() for case in part.cases),
    default_cases=("all",),
    verdicts={
        "unharmed": "none of the harms below",
        "held": "the caller was kept waiting for longer than hold_ms, or for good",
        "write-committed": "the caller was told of a failure, and the write is in the table",
        "connection-lost": "the pool no longer serves its full size",
        "open-transaction": "a later borrower found itself inside a transaction that it did not begin",
        "innocent-killed": "a later request failed",
        "wrong-rows": "a request got rows that were not its own",
    },
    metrics={
        "committed": "Committed",
        "surprise_commits": "Committed, told otherwise",
        "caller_release_ms": "Abort to caller free (ms)",
        "callers_held": "Callers held",
        "follow_up_ms": "Next query waited (ms)",
        "aborts_landed": "Aborts landed",
        "races": "Races",
        "landed_before": "Cancels before the end",
        "landed_after": "Cancels after the end",
        "innocent_killed": "Innocents killed",
        "open_transactions": "Open transactions",
        "connections_lost": "Connections lost",
        "discarded": "Connections discarded",
        "wrong_results": "Wrong results",
    },
    demands=lambda p, mode, case: PARTS[case.factors["part"]].demands(p),
    trial=lambda context, p: PARTS[context.case.factors["part"]].trial(context, p),
    judge=lambda evidence, p: PARTS[evidence.factors["part"]].judge(evidence, p),
)
