"""Did anything get worse between two runs: a verdict, an anomaly, or by far a stop time?"""

from dataclasses import dataclass, field

from cancellab import noise
from cancellab.analysis import CellResult, Run, Study
from cancellab.reporting import wording

REGRESSION, CANNOT_TELL = 1, 3
# Every stop must be this much slower than the slowest before, since timings always differ a little.
SLOWER_TIMES, SLOWER_BY_MS = 2, 100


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


def compare(before: Run, after: Run, subset: bool = False) -> Comparison:
    """With `subset`, the later run may leave out cells of the earlier."""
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
    if not subset and (lacking := sorted(_places(before) - _places(after))):
        count = f"{len(lacking)} of the earlier run's {len(_places(before))} cells"
        found.doubts.append(f"the later run lacks {count}, such as {lacking[0]}. If that is meant, pass --subset")
    return found


def _place(cell: CellResult) -> str:
    return f"{cell.experiment.name} {cell.subject} on {cell.server}, {cell.mode}, {cell.case}"


def _places(run: Run) -> set[str]:
    return {_place(cell) for study in run.studies.values() for cell in study.cells}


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
        if slower := _slower(earlier, cell):
            busy = {trial for batch in noise.disturbed(after) for trial in batch.trials}
            if any(trial.id in busy for trial in cell.trials):
                found.doubts.append(f"{slower}, on a busy machine")
            else:
                found.regressions.append(slower)
    found.unmatched += len(before.cells) - len(matched)


def _compare_cells(before: CellResult, after: CellResult, versions: str, found: Comparison) -> None:
    line = f"{_place(after)}: {wording.outcomes(before)} -> {wording.outcomes(after)}{versions}"
    then, now = _worst(before), _worst(after)
    if then is None and "crashed" in after.verdicts:
        found.regressions.append(line)
        return
    if then is None or now is None:
        if before.verdicts.keys() != after.verdicts.keys() or "invalid" in after.verdicts:
            (found.other_changes if "unsupported" in before.verdicts else found.doubts).append(line)
        return
    found.compared += 1
    order = _best_first(after)
    worse = {name for name in after.verdicts if name in order[then + 1 :]}
    new = after.anomalies.keys() - before.anomalies.keys()
    if (worse | new) - left_to_chance(after):
        found.regressions.append(line)
    elif worse or new:
        found.other_changes.append(f"{line} (a race decides this cell)")
    elif now < then or before.anomalies.keys() != after.anomalies.keys():
        found.other_changes.append(f"{line} (better)")


def _slower(before: CellResult, after: CellResult) -> str | None:
    then, now = before.values("server_stop_ms"), after.values("server_stop_ms")
    if before.verdicts.keys() != {"stopped"} or after.verdicts.keys() != {"stopped"} or not (then and now):
        return None
    if min(now) <= SLOWER_TIMES * max(then) + SLOWER_BY_MS:
        return None
    times = (wording.quantity([cell], "server_stop_ms", "ms") for cell in (before, after))
    return f"{_place(after)}: the server stopped after {' -> '.join(times)}"


def _best_first(cell: CellResult) -> list[str]:
    return [*cell.experiment.verdicts, "crashed"]


def _worst(cell: CellResult) -> int | None:
    order = _best_first(cell)
    return max((order.index(verdict) for verdict in cell.verdicts if verdict in order), default=None)


def left_to_chance(cell: CellResult) -> set[str]:
    """The verdicts and anomalies that, by its case's own account, a race chooses between."""
    races = (race for case in cell.experiment.cases if case.name == cell.case for race in case.races)
    return {name for race in races if race.decides(cell.subject, cell.version, cell.mode) for name in race.between}
