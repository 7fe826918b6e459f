"""Check each published claim against a run."""

import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any

from cancellab.analysis import CellResult, Run, Study
from cancellab.replication.articles import Claim, Published, articles, claims


@dataclass(frozen=True)
class Comparison:
    figure: str
    published: Published
    ours: list[Any]  # a value a trial
    agrees: bool


@dataclass(frozen=True)
class Check:
    claim: Claim
    cell: CellResult | None = None
    comparisons: tuple[Comparison, ...] = ()
    why_not: str | None = None  # why it was not measured

    @property
    def verdict(self) -> str:
        if self.why_not:
            return "not measured"
        return "reproduced" if all(comparison.agrees for comparison in self.comparisons) else "differs"


def check_all(run: Run) -> list[Check]:
    return [check(claim, run.studies.get(claim.experiment)) for claim in claims()]


def check(claim: Claim, study: Study | None) -> Check:
    name, _, version = claim.subject.partition("@")
    cells = study.select(subject=name, mode=claim.mode, case=claim.case) if study else []
    cells = [cell for cell in cells if version in ("", cell.version) and cell.server not in ("mariadb", "pgbouncer")]
    if not study or not cells:
        return Check(claim, why_not="this run has no such cell")
    if changed := [k for k, v in study.parameters.model_dump(exclude_defaults=True).items() if "repeats" not in k]:
        return Check(claim, why_not=f"this run changed {', '.join(changed)}")
    cell = cells[0]
    if set(cell.verdicts) <= {"invalid", "not-measured"}:
        return Check(claim, why_not=cell.reasons[0])
    return Check(claim, cell, tuple(_compare(figure, value, cell) for figure, value in claim.figures.items()))


def _compare(figure: str, published: Published, cell: CellResult) -> Comparison:
    ours: list[Any]
    if figure == "verdict":
        ours = list(Counter(cell.verdicts).elements())
    elif isinstance(published, str):
        ours = list(cell.notes(figure).elements())
    else:
        ours = [sum(parts) for parts in zip(*map(cell.values, figure.split("+")), strict=True)]
    tolerance = articles()["tolerances"].get(figure)
    if not ours or not tolerance or isinstance(published, str):
        return Comparison(
            figure, published, ours, set(ours) == {published} if not isinstance(published, list) else False
        )
    low, high = published if isinstance(published, list) else (published, published)
    agrees = low - tolerance["within"] <= statistics.median(ours) <= high + tolerance["within"]
    return Comparison(figure, published, ours, agrees)
