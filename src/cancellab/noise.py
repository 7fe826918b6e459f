"""Was the machine too busy for fine timings? The observer's own polls tell, for a batch as a whole."""

from dataclasses import dataclass

import numpy as np

from cancellab.analysis import Study, TrialResult
from cancellab.experiments.base import MS

USUAL_PERIOD_MS = 15
LATE_MS = 3
DISTURBED_SHARE = 0.02
FEWEST_POLLS = 50


@dataclass(frozen=True)
class BatchNoise:
    trials: list[TrialResult]
    late_share: float

    @property
    def disturbed(self) -> bool:
        return self.late_share > DISTURBED_SHARE


def batches(study: Study) -> list[BatchNoise]:
    """A poll is late if it started, or was answered, over 3 ms after it should have been."""
    by_observer: dict[str, list[TrialResult]] = {}
    for cell in study.cells:
        if cell.factors.get("workload") != "cpu" and cell.factors.get("part") != "race":  # these are the load
            for trial in cell.trials:
                if trial.observer and trial.evidence.first("begin"):
                    by_observer.setdefault(trial.observer, []).append(trial)
    found = []
    for trials in by_observer.values():
        longest = max((trial.evidence for trial in trials), key=lambda evidence: len(evidence.poll_end_ns))
        first = longest.poll_before(min(trial.evidence.time("begin") or 0 for trial in trials))
        starts, ends = longest.poll_start_ns[first:], longest.poll_end_ns[first:]
        late = (np.diff(starts) > (USUAL_PERIOD_MS + LATE_MS) * MS) | ((ends - starts)[1:] > LATE_MS * MS)
        if len(late) >= FEWEST_POLLS:
            found.append(BatchNoise(trials, float(late.mean())))
    return found


def warning(study: Study) -> str | None:
    disturbed = [batch for batch in batches(study) if batch.disturbed]
    if not disturbed:
        return None
    return (
        f"The machine was busy during {sum(len(batch.trials) for batch in disturbed)} {study.experiment.name} trials: "
        f"up to {max(batch.late_share for batch in disturbed):.0%} of a batch's polls were over {LATE_MS} ms late. "
        "Their times may be too long by milliseconds. For finer ones, use a quiet machine or fewer --jobs."
    )
