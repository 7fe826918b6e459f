"""Numbers and lists as they read in tables and sentences."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from cancellab.analysis import CellResult, Spread, spread
from cancellab.experiments.base import OTHER_VERDICTS
from cancellab.model.outcomes import Anomaly, implied_by
from cancellab.subjects.catalog import SUBJECTS

MODE_LEADS = {
    "naive": "When nothing noticed the caller leave",
    "signal": "With the platform's signal alone",
    "cancel-aware": "With an explicit cancel",
    "anyio": "Under an anyio cancel scope",
    "double-cancel": "Cancelled twice",
}


def number(value: float) -> str:
    if value == int(value) or abs(value) >= 100:
        return f"{value:,.0f}"
    return f"{value:.2f}" if abs(value) < 1 else f"{value:.1f}"


def span(found: Spread) -> str:
    """The range, or one number if its ends read the same."""
    return " to ".join(dict.fromkeys((number(found.min), number(found.max))))


def median_and_range(found: Spread | None) -> str:
    if not found:
        return "no value"
    return number(found.median) + (f" ({span(found)})" if " " in span(found) else "")


def pooled(cells: Iterable[CellResult], metric: str) -> Spread | None:
    return spread(value for cell in cells for value in cell.values(metric))


def total(cells: Iterable[CellResult], metric: str) -> int:
    return int(sum(sum(cell.values(metric)) for cell in cells))


def quantity(cells: Iterable[CellResult], metric: str, unit: str = "") -> str:
    """For a sentence: the median with its unit, then the range."""
    found = pooled(cells, metric)
    if not found:
        return f"an unknown number of {unit}".removesuffix(" of ")
    return f"{number(found.median)} {unit}".strip() + (f" ({span(found)})" if " " in span(found) else "")


def listed(items: Iterable[str]) -> str:
    *others, last = dict.fromkeys(items)
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def verdicts(cell: CellResult) -> str:
    return ", ".join(f"{verdict} {count}/{len(cell.trials)}" for verdict, count in cell.verdicts.items())


def further_anomalies(cell: CellResult) -> dict[Anomaly, int]:
    """Those that its verdicts do not already tell of."""
    implied = {name for verdict in cell.verdicts for name in implied_by(verdict)}
    return {anomaly: count for anomaly, count in cell.anomalies.items() if anomaly not in implied}


def outcomes(cell: CellResult) -> str:
    anomalies = ", ".join(f"{anomaly} {count}/{len(cell.trials)}" for anomaly, count in cell.anomalies.items())
    return verdicts(cell) + (f" (anomalies: {anomalies})" if anomalies else "")


def edition(cell: CellResult) -> str:
    """The version, and the server unless it is the subject's usual one."""
    usual = cell.subject in SUBJECTS and cell.server == (SUBJECTS[cell.subject].dialect or "none")
    return cell.version if usual else f"{cell.version} on {cell.server}"


def stack(cell: CellResult) -> str:
    return f"{cell.subject} {edition(cell)}"


def cell_name(cell: CellResult) -> str:
    return ", ".join([stack(cell), cell.mode, *([cell.case] if cell.case != "base" else [])])


def by_verdict(cells: Iterable[CellResult]) -> dict[str, list[CellResult]]:
    """Each cell narrowed to its trials of one verdict, so that a sentence about a verdict quotes only those."""
    groups: dict[str, list[CellResult]] = {}
    for cell in cells:
        for verdict in cell.verdicts:
            trials = [trial for trial in cell.trials if trial.judgement.verdict == verdict]
            groups.setdefault(verdict, []).append(replace(cell, trials=trials))
    return groups


def who(narrowed: Sequence[CellResult], among: Sequence[CellResult]) -> str:
    """The stacks in `narrowed`, and how many of their trials `among` the whole cells that is."""
    names = [stack(cell) for cell in narrowed]
    total = sum(len(cell.trials) for cell in among if stack(cell) in names)
    everyone = {stack(cell) for cell in among}
    shown = f"all {len(everyone)} stacks" if set(names) == everyone and len(everyone) > 4 else listed(names)
    return f"{shown} ({sum(len(cell.trials) for cell in narrowed)} of {counted(total, 'trial')})"


def per_mode_and_verdict(cells: Sequence[CellResult]) -> Iterator[tuple[str, str, str, list[CellResult]]]:
    """For each mode and each of the experiment's verdicts seen in it: a lead-in, the verdict, who, and their cells."""
    for mode, lead in MODE_LEADS.items():
        in_mode = [cell for cell in cells if cell.mode == mode]
        for verdict, narrowed in by_verdict(in_mode).items():
            if verdict not in OTHER_VERDICTS:
                yield lead, verdict, who(narrowed, in_mode), narrowed


def interval(hits: int, trials: int) -> tuple[float, float]:
    """Clopper and Pearson's exact 95% interval; for no hits, the one-sided bound."""
    from scipy.special import betaincinv

    if not hits:
        return 0, 1 - 0.05 ** (1 / trials)
    high = betaincinv(hits + 1, trials - hits, 0.975) if hits < trials else 1
    return float(betaincinv(hits, trials - hits + 1, 0.025)), float(high)


def rate(hits: int, trials: int) -> str:
    """A "never" comes with its count and its upper bound."""
    if not trials:
        return "no trials"
    low, high = (f"{100 * end:.{2 if end < 0.1 else 3}g}" for end in interval(hits, trials))
    return f"{hits:,} of {trials:,} ({f'{low} to' if hits else 'under'} {high}%, at 95% confidence)"


def innocents_killed(races: Sequence[CellResult]) -> str:
    """Out of the races that were run: an abort after its request had settled tests nothing."""
    killed = total(races, "innocent_killed")
    return rate(killed, max(total(races, "landed_before") + total(races, "landed_after"), killed))


def merged(cells: Sequence[CellResult]) -> CellResult:
    return replace(cells[0], trials=[trial for cell in cells for trial in cell.trials])


def without_numbers(messages: Iterable[str]) -> list[str]:
    """Messages that differ only in a session's id are one."""
    return list(dict.fromkeys(re.sub(r"(?<=thread )\d+", "N", message) for message in messages))
