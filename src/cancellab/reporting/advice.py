"""What to do on each stack: its remedy's file, under figures that come from that file alone."""

from dataclasses import dataclass
from pathlib import Path

from cancellab import remedies
from cancellab.analysis import CellResult
from cancellab.reporting import display, wording
from cancellab.reporting.stacks import Stack
from cancellab.reporting.wording import quantity, total

WHAT_HAPPENED = {
    "stopped": "the server stopped",
    "stopped-late": "the server stopped, but late",
    "orphaned": "the caller was let go while the query ran on",
    "ignored": "the query ran on, and the caller kept waiting",
    "wrong-rows": "the next request got the wrong rows",
    "healthy": "the pool stayed healthy",
    "overloaded": "the pool looked healthy while abandoned queries stayed on the server",
    "starved": "the pool starved",
    "stuck": "some requests never settled",
    "crashed": "the process crashed",
}
TESTS = {"stop": "one aborted query", "starvation": "the pile-up", "harm": "the race"}


@dataclass(frozen=True)
class Advice:
    stack: Stack
    findings: list[str]
    warning: str | None = None  # None only if the file passed every test
    file: Path | None = None  # None if it must not be printed

    @property
    def needs(self) -> list[Path]:
        return remedies.needed_by(self.file) if self.file else []


def for_stack(stack: Stack) -> Advice:
    findings = [*_by_default(stack), *_of_its_own_cancel(stack)]
    file = remedies.file_for(stack.subject, stack.version)
    cancelling = list(stack.remedy.values()) or stack.modes.get("cancel-aware", [])
    if not file or (cancelling and all(set(cell.verdicts) == {"unsupported"} for cell in cancelling)):
        return Advice(stack, findings, "No remedy was measured for it in this run.")

    findings += _of_the_remedy(stack)
    verdicts = [verdict for cell in stack.remedy.values() for verdict in (*cell.verdicts, *cell.anomalies)]
    if failures := [verdict for verdict in verdicts if display.grade(verdict) in ("bad", "alarming")]:
        warning = f"Do not use {file.name} here: this run judged it {wording.listed(failures)}. It is not printed."
        return Advice(stack, findings, warning)
    if mismatch := _mismatch(stack, file):
        return Advice(stack, findings, f"Not shown to be safe: {mismatch}", file)
    if untested := [words for name, words in TESTS.items() if not _tested(stack.remedy.get(name))]:
        warning = f"Not shown to be safe: this run did not measure {file.name} in {wording.listed(untested)}."
        return Advice(stack, findings, warning, file)
    if doubts := [verdict for verdict in verdicts if display.grade(verdict) == "doubtful"]:
        return Advice(stack, findings, f"{file.name} fell short: this run judged it {wording.listed(doubts)}.", file)
    return Advice(stack, findings, file=file)


def shared_files(advice: list[Advice]) -> list[Path]:
    return sorted({file for each in advice for file in each.needs})


def _mismatch(stack: Stack, file: Path) -> str | None:
    """Why the figures may not be those of the text that is printed."""
    openings = [trial.evidence.first("opened") for cell in stack.remedy.values() for trial in cell.trials]
    measured = {opened.detail.get("remedy_digest") for opened in openings if opened}
    if measured - {None, remedies.digest(file)}:
        return f"{file.name}, or a file that it needs, differs from the one measured. The figures are of that one."
    if None in measured:
        return f"this run kept no digest of {file.name}, so the printed file may differ from the one measured."
    return None


def _tested(cell: CellResult | None) -> bool:
    if cell and cell.experiment.name == "harm":
        return total([cell], "landed_after") > 0  # only a late cancel can hit the next query
    return bool(cell and any(trial.judgement.metrics for trial in cell.trials))


def _by_default(stack: Stack) -> list[str]:
    """What the platform's own ways of leaving do."""
    sentences = []
    for mode in ("signal", "anyio"):
        if (cells := stack.modes.get(mode)) and (words := _in_words(cells)):
            sentences.append(f"{wording.MODE_LEADS[mode]}: {words}.")
        elif cells and "unsupported" in cells[0].verdicts and mode == "signal":
            sentences.append("It has no option for a signal.")
    return sentences


def _of_its_own_cancel(stack: Stack) -> list[str]:
    return [
        f"In the case {cell.case}, its own cancel killed the next query in {wording.innocents_killed([cell])}."
        for cell in stack.alarms.get("innocent-killed", [])
        if "library" in cell.factors
    ]


def _of_the_remedy(stack: Stack) -> list[str]:
    sentences = []
    cells = [cell for name, cell in stack.remedy.items() if name != "harm"]
    if words := _in_words(cells):
        stopped = wording.by_verdict(cells).get("stopped")
        timing = f" It was idle {quantity(stopped, 'server_stop_ms', 'ms')} after the abort." if stopped else ""
        sentences.append(f"With the remedy: {words}.{timing}")
    if (race := stack.remedy.get("harm")) and race.values("races"):
        before, after = (total([race], f"landed_{side}") for side in ("before", "after"))
        killed = wording.innocents_killed([race])
        sentences.append(
            f"With the remedy, aborts aimed at a query's end killed the next query in {killed}."
            f" The aborted query was stopped in {before:,} of those races, and finished in {after:,}."
        )
    return sentences


def _in_words(cells: list[CellResult]) -> str:
    parts = []
    for cell in cells:
        if worst := next((verdict for verdict in reversed(cell.verdicts) if verdict in WHAT_HAPPENED), None):
            lead = "in the pile-up " if cell.experiment.name == "starvation" else ""
            parts.append(f"{lead}{WHAT_HAPPENED[worst]} ({cell.verdicts[worst]} of {len(cell.trials)})")
    return "; ".join(parts)
