from dataclasses import replace
from types import SimpleNamespace

import pytest

from cancellab.analysis import CellResult, Study, TrialResult
from cancellab.experiments import EXPERIMENTS
from cancellab.experiments.base import Judgement
from cancellab.plan import make_plan
from cancellab.replication.articles import Claim, claims
from cancellab.replication.checks import check
from cancellab.reporting import wording
from cancellab.reporting.chapters import replication

STARVATION = EXPERIMENTS["starvation"]
CLAIM = Claim("t", "starvation", "node-pg@8.23.1", "naive", "base", {"first_probe_ms": [5709, 5743], "rejected": 0})


def study(*metrics, version="8.23.1", **parameters):
    trials = [TrialResult("", None, Judgement("starved", metrics=values)) for values in metrics]
    cell = CellResult(STARVATION, "node-pg", version, "postgres", "naive", "base", {}, trials)
    return Study(STARVATION, SimpleNamespace(), STARVATION.parameters(**parameters), [cell], len(trials))


@pytest.mark.parametrize(
    ("waits", "rejected", "verdict"),
    [
        ([5609, 5609, 9000], [0, 0, 0], "reproduced"),
        ([5608, 5608, 5720], [0, 0, 0], "differs"),
        ([5720, 5720, 5720], [0, 0, 1], "differs"),
        ([None, None, None], [0, 0, 0], "differs"),
    ],
)
def test_times_go_by_the_median_and_counts_by_every_trial(waits, rejected, verdict):
    metrics = [{"first_probe_ms": wait, "rejected": count} for wait, count in zip(waits, rejected, strict=True)]
    assert check(CLAIM, study(*metrics)).verdict == verdict


@pytest.mark.parametrize("other", [{"version": "8.0.0"}, {"pool_size": 8}])
def test_another_version_or_setting_is_not_a_measurement_of_the_claim(other):
    assert check(CLAIM, study({"first_probe_ms": 5720, "rejected": 0}, **other)).verdict == "not measured"


def test_a_difference_is_explained_only_if_the_numbers_fit():
    claim = replace(CLAIM, figures={"slow_probes": 49})
    assert "fixed schedule" in replication.explanations([check(claim, study({"slow_probes": 53}))])
    assert "No explanation" in replication.explanations([check(claim, study({"slow_probes": 20}))])


def test_every_claim_is_about_a_cell_that_the_report_measures():
    cells = make_plan(list(EXPERIMENTS), cases=["all"]).cells
    planned = {(cell.experiment.name, cell.subject.label, cell.mode, cell.case.name) for cell in cells}
    assert {(claim.experiment, claim.subject, claim.mode, claim.case) for claim in claims()} <= planned


def test_never_comes_with_the_rule_of_three():
    assert wording.interval(0, 10_000) == pytest.approx((0, 3 / 10_000), rel=0.01)
    assert wording.interval(5, 10) == pytest.approx((0.187, 0.813), abs=0.001)
