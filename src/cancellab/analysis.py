"""Recompute every verdict and figure from a run's raw rows."""

import json
import re
import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from cancellab.anomalies import Finding, examine
from cancellab.errors import BadInput
from cancellab.evidence import Event, Evidence, Sample, Times
from cancellab.experiments import EXPERIMENTS
from cancellab.experiments.base import OTHER_VERDICTS, Experiment, Judgement
from cancellab.model.outcomes import Anomaly
from cancellab.store.manifest import ExperimentRecord, damaged, read_manifest
from cancellab.store.reader import RawExperiment, read_experiment
from cancellab.subjects.catalog import MODES, SUBJECTS

MOST_BLIND_MS = 500


class Spread(NamedTuple):
    min: float
    median: float
    max: float


@dataclass(frozen=True)
class TrialResult:
    id: str
    evidence: Evidence
    judgement: Judgement

    @cached_property
    def findings(self) -> dict[Anomaly, Finding]:
        return examine(self.evidence, ran_its_course=self.judgement.verdict not in OTHER_VERDICTS)


@dataclass(frozen=True)
class CellResult:
    experiment: Experiment[Any]
    subject: str
    version: str
    server: str
    mode: str
    case: str
    factors: dict[str, Any]
    trials: list[TrialResult]

    @property
    def verdicts(self) -> dict[str, int]:
        """Counts, from best to worst."""
        counts = Counter(trial.judgement.verdict for trial in self.trials)
        return {name: counts[name] for name in (*self.experiment.verdicts, *OTHER_VERDICTS) if counts[name]}

    @property
    def anomalies(self) -> dict[Anomaly, int]:
        """In how many trials each was found."""
        counts = {anomaly: sum(bool(trial.findings[anomaly].found) for trial in self.trials) for anomaly in Anomaly}
        return {anomaly: count for anomaly, count in counts.items() if count}

    @property
    def unseen(self) -> list[Anomaly]:
        """Those that no trial could have shown."""
        return [anomaly for anomaly in Anomaly if all(trial.findings[anomaly].found is None for trial in self.trials)]

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(t.judgement.reason for t in self.trials if t.judgement.reason))

    def values(self, metric: str) -> list[float]:
        return [value for t in self.trials if (value := t.judgement.metrics.get(metric)) is not None]

    def notes(self, name: str) -> Counter[str]:
        return Counter(note for trial in self.trials if (note := trial.judgement.notes.get(name)))

    def summary(self) -> dict[str, Any]:
        spreads = {metric: spread(self.values(metric)) for metric in self.experiment.metrics}
        return {
            "experiment": self.experiment.name,
            **{key: getattr(self, key) for key in ("subject", "version", "server", "mode", "case", "factors")},
            "trials": len(self.trials),
            "verdicts": self.verdicts,
            "anomalies": self.anomalies,
            "could_not_be_seen": self.unseen,
            "reasons": self.reasons,
            "metrics": {metric: found._asdict() for metric, found in spreads.items() if found},
        }


@dataclass(frozen=True)
class Study:
    """One experiment of a run, judged."""

    experiment: Experiment[Any]
    record: ExperimentRecord
    parameters: Any
    cells: list[CellResult]
    trial_count: int  # as stored, whichever cells are shown

    @property
    def shortfall(self) -> str | None:
        if self.trial_count >= self.record.planned_trials:
            return None
        return f"{self.experiment.name} has {self.trial_count} of {self.record.planned_trials} trials"

    def versions(self, cell: CellResult) -> dict[str, str]:
        """Of the cell's driver, libraries, runtime and server."""
        recorded = (found for label, found in self.record.subjects.items() if label.partition("@")[0] == cell.subject)
        own = next((found for found in recorded if next(iter(found.values())) == cell.version), {})
        server = self.record.servers.get(cell.server)
        return own | ({f"{cell.server} server": server.version} if server else {})

    def part(self, name: str) -> list[CellResult]:
        return [cell for cell in self.cells if cell.factors.get("part") == name]

    def select(self, **wanted: str | Sequence[str]) -> list[CellResult]:
        """The cells with these values, such as `mode="naive"` or `subject=["psycopg", "pymysql"]`."""
        allowed = {key: [value] if isinstance(value, str) else value for key, value in wanted.items()}
        return [cell for cell in self.cells if all(getattr(cell, k) in v for k, v in allowed.items())]


@dataclass(frozen=True)
class Run:
    studies: dict[str, Study]
    missing: list[str]  # experiments that were meant to run and have no trial

    @property
    def partial(self) -> str | None:
        """Why the run is partial, if it is."""
        gaps = [study.shortfall for study in self.studies.values() if study.shortfall]
        return "; ".join([*gaps, *(f"{name} has no trials" for name in self.missing)]) or None


def spread(values: Iterable[float]) -> Spread | None:
    values = list(values)
    return Spread(min(values), statistics.median(values), max(values)) if values else None


def open_run(folder: Path) -> Run:
    manifest = read_manifest(folder)
    stored = sorted(manifest.experiments, key=lambda name: _rank(name, EXPERIMENTS))
    studies = {name: analyse(read_experiment(folder, name, manifest)) for name in stored}
    return Run(studies, [name for name in manifest.expected if name not in studies])


def analyse(raw: RawExperiment) -> Study:
    if raw.name not in EXPERIMENTS:
        raise BadInput(f"the run in {raw.folder} holds {raw.name}, which needs a newer cancellab.")
    experiment = EXPERIMENTS[raw.name]
    cells: dict[tuple[str, ...], CellResult] = {}
    under = {}
    try:
        parameters = experiment.parameters.parse(raw.record.parameters)
        for row, evidence in _evidence(raw):
            key = (row["subject"], row["version"], row["server"], row["mode"], row["case"])
            cell = cells.setdefault(key, CellResult(experiment, *key, evidence.factors, []))
            if key not in under:
                under[key] = parameters.under(cell.factors)
            cell.trials.append(TrialResult(row["trial"], evidence, _judge(experiment, evidence, under[key])))
    except (BadInput, LookupError, ValueError, TypeError) as error:
        cause = f"{type(error).__name__}: {str(error).rstrip('.')}"
        raise damaged(raw.folder, f"the records of {raw.name} do not fit together ({cause})") from None

    def order(cell: CellResult) -> tuple[Any, ...]:
        case = _rank(cell.case, (case.name for case in experiment.cases))
        return case, _rank(cell.subject, SUBJECTS), _newest_last(cell.version), cell.server, _rank(cell.mode, MODES)

    return Study(experiment, raw.record, parameters, sorted(cells.values(), key=order), raw.trial_count)


def _newest_last(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]


def _rank(name: str, known: Iterable[str]) -> tuple[int, str]:
    return [*known, name].index(name), name


def _judge(experiment: Experiment[Any], evidence: Evidence, parameters: Any) -> Judgement:
    if not evidence.first("end"):
        raise ValueError("a trial's events are missing")
    for verdict in OTHER_VERDICTS:
        if event := evidence.first(verdict):
            return Judgement(verdict, event.detail["error"])
    judgement = experiment.judge(evidence, parameters)
    # A frozen server or observer makes any driver look slow or stuck. It cannot make one mix up its answers.
    if (blind_ms := evidence.longest_blind_ms()) > MOST_BLIND_MS and judgement.verdict != "wrong-rows":
        return Judgement("invalid", f"the observer saw nothing for {blind_ms / 1000:.1f} s")
    return judgement


def _evidence(raw: RawExperiment) -> Iterator[tuple[dict[str, Any], Evidence]]:
    events: dict[str, list[Event]] = defaultdict(list)
    for trial, t_ns, event, request, detail in _rows(raw.tables["events"]):
        events[trial].append(Event(t_ns, event, request, json.loads(detail)))
    samples: dict[str, list[Sample]] = defaultdict(list)
    for trial, *sample in _rows(raw.tables["samples"]):
        samples[trial].append(Sample(*sample))
    if raw.record.samples and not samples:
        raise ValueError("the samples are missing")
    polls = _polls(raw.tables["polls"])
    for row in sorted(raw.tables["trials"].to_pylist(), key=lambda row: row["repeat"]):
        start_ns, end_ns = (times[: row["last_poll"] + 1] for times in polls[row["observer"]])
        if len(start_ns) <= row["last_poll"]:
            raise ValueError("a trial's polls are missing")
        yield (
            row,
            Evidence(
                row["mode"], json.loads(row["factors"]), events[row["trial"]], samples[row["trial"]], start_ns, end_ns
            ),
        )


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*table.to_pydict().values(), strict=True)


def _polls(table: pa.Table) -> dict[str, tuple[Times, Times]]:
    table = table.sort_by([("observer", "ascending"), ("poll", "ascending")])
    numbers, starts, ends = (table[column].to_numpy() for column in ("poll", "start_ns", "end_ns"))
    polls, first = {"": (starts[:0], ends[:0])}, 0  # trials with no server have no observer
    for group in table["observer"].value_counts().to_pylist():
        rows = slice(first, first := first + group["counts"])
        if not np.array_equal(numbers[rows], np.arange(group["counts"])):
            raise ValueError("polls are missing")
        polls[group["values"]] = starts[rows], ends[rows]
    return polls
