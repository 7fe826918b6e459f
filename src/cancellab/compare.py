"""Did any verdict get worse between two runs? Timings always differ, and are not compared."""

from dataclasses import dataclass, field

from cancellab.analysis import CellResult, Run, Study
from cancellab.reporting import wording

REGRESSION, CANNOT_TELL = 1, 3


@dataclass
class Comparison:
    regressions: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    other_changes: list[str] = field(default_factory=list)
    versions: list[str] = field(default_factory=list)
    compared: int = 0
    unmatched: int = 0

    @property
    def exit_status(self) -> int:
        return REGRESSION if self.regressions else CANNOT_TELL if self.doubts else 0

    def as_text(self) -> str:
        sections = {
            "Regressions": self.regressions,
            "Cannot tell": self.doubts,
            "Other changes": self.other_changes,
            "Changed versions": list(dict.fromkeys(self.versions)),
        }
        blocks = ["\n  ".join([f"{heading}:", *lines]) for heading, lines in sections.items() if lines]
        outcome = {0: "No regression", REGRESSION: "Regression", CANNOT_TELL: "Cannot tell"}[self.exit_status]
        left_out = f"; {self.unmatched} more are in only one of the runs" if self.unmatched else ""
        return "\n\n".join([*blocks, f"{outcome}: {wording.counted(self.compared, 'cell')} compared{left_out}."])


def compare(before: Run, after: Run) -> Comparison:
    found = Comparison()
    if after.partial:
        found.doubts.append(f"the later run is partial: {after.partial}")
    if shards := {study.record.shard for study in after.studies.values() if study.record.shard}:
        found.doubts.append(f"the later run is only shard {', '.join(shards)}: merge them all first")
    for name in before.studies.keys() ^ after.studies.keys():
        found.unmatched += len((before.studies | after.studies)[name].cells)
    for name, study in after.studies.items():
        if name in before.studies:
            _compare_studies(before.studies[name], study, found)
    if not found.compared and not found.doubts:
        found.doubts.append("the runs have no measured cell in common")
    return found


def _compare_studies(before: Study, after: Study, found: Comparison) -> None:
    name = after.experiment.name
    old, new = before.parameters.model_dump(), after.parameters.model_dump()
    if changed := [f"{key} {old[key]} -> {new[key]}" for key in new if "repeats" not in key and old[key] != new[key]]:
        found.doubts.append(f"{name} was run with other parameters: {', '.join(changed)}")
        return
    matched = set()
    for cell in after.cells:
        alike = before.select(subject=cell.subject, server=cell.server, mode=cell.mode, case=cell.case)
        if not alike:
            found.unmatched += 1
            if before.shortfall:
                found.doubts.append(f"{name} {wording.cell_name(cell)} is not in the earlier run, which is partial")
            continue
        # The same version if it was measured, and otherwise the newest that was.
        earlier = next((other for other in alike if other.version == cell.version), alike[-1])
        matched.add(id(earlier))
        then, now = before.versions(earlier), after.versions(cell)
        moved = [f"{part} {then.get(part, 'none')} -> {v}" for part, v in now.items() if then.get(part) != v]
        found.versions += moved
        _compare_cells(earlier, cell, f" [{', '.join(moved)}]" if moved else "", found)
    found.unmatched += len(before.cells) - len(matched)


def _compare_cells(before: CellResult, after: CellResult, versions: str, found: Comparison) -> None:
    where = f"{after.experiment.name} {after.subject} on {after.server}, {after.mode}, {after.case}"
    line = f"{where}: {wording.verdicts(before)} -> {wording.verdicts(after)}{versions}"
    then, now = _worst(before), _worst(after)
    if then is None and "crashed" in after.verdicts:
        found.regressions.append(line)
        return
    if then is None or now is None:
        if before.verdicts.keys() != after.verdicts.keys() or "invalid" in after.verdicts:
            (found.other_changes if "unsupported" in before.verdicts else found.doubts).append(line)
        return
    found.compared += 1
    if now > then and not (by_chance(before) and by_chance(after)):
        found.regressions.append(line)
    elif now != then:
        found.other_changes.append(line + (" (better)" if now < then else " (a race decides this cell)"))


def _worst(cell: CellResult) -> int | None:
    order = [*cell.experiment.verdicts, "crashed"]
    return max((order.index(verdict) for verdict in cell.verdicts if verdict in order), default=None)


def by_chance(cell: CellResult) -> bool:
    """Whether the verdict turns on a race, so that two runs of the same stack may differ."""
    racy = any(cell.mode in case.racy_in for case in cell.experiment.cases if case.name == cell.case)
    # After postgres.js 3.x has lost track of requests, a race decides whether a probe gets their rows.
    return racy or (cell.experiment.name == "starvation" and min(cell.values("never_settled"), default=0) > 0)
