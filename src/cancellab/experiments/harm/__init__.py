"""What harm can a cancel do? Each part is one question, with its own timeline and judge."""

from cancellab.experiments.base import from_parts
from cancellab.experiments.harm.borrowers import EVERY_PHASE, NEXT_BORROWER
from cancellab.experiments.harm.common import HarmParameters
from cancellab.experiments.harm.race import RACE
from cancellab.experiments.harm.silence import SILENCE
from cancellab.experiments.harm.who import WHO
from cancellab.experiments.harm.writes import WRITES

HARM = from_parts(
    (WRITES, NEXT_BORROWER, EVERY_PHASE, RACE, SILENCE, WHO),
    name="harm",
    description="what harm can a cancel do: to a write, to the next borrower, to the pool?",
    parameters=HarmParameters,
    verdicts={
        "unharmed": "none of the harms below",
        "held": "the caller was kept waiting for longer than hold_ms, or for good",
        "write-committed": "the caller was told of a failure, and the write is in the table",
        "connection-lost": "the pool no longer serves its full size",
        "open-transaction": "a later borrower found itself inside a transaction that it did not begin",
        "innocent-killed": "a later request failed",
        "write-lost": "the caller was told of success, and the write is not in the table",
        "wrong-rows": "a request got rows that were not its own",
    },
    metrics={
        "committed": "Committed",
        "surprise_commits": "Committed, told otherwise",
        "writes_lost": "Writes lost",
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
)
