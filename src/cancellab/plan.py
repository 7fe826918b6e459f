"""Turn what the user asked for into trials, or say what is wrong with it. Starts nothing."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cancellab import names
from cancellab.errors import BadInput
from cancellab.experiments import EXPERIMENTS
from cancellab.experiments.base import Case, Demands, Experiment, Parameters
from cancellab.replication.articles import published_cells
from cancellab.servers import target
from cancellab.servers.target import Dialect, ServerChoice
from cancellab.subjects import catalog, own
from cancellab.subjects.catalog import SubjectSpec

ALL_CASES = "all"

Placements = Sequence[tuple[SubjectSpec, ServerChoice | None]]


class NothingToRun(BadInput):
    """Each name is good, but together they select no cell."""


@dataclass(frozen=True, eq=False)
class Cell:
    experiment: Experiment[Any]
    parameters: Parameters
    subject: SubjectSpec
    server: ServerChoice | None
    mode: str
    case: Case

    @property
    def server_name(self) -> str:
        return self.server.name if self.server else "none"

    @property
    def repeats(self) -> int:
        p = self.parameters
        key = self.experiment.name, self.subject.label, self.mode, self.case.name
        return p.article_repeats if p.article_repeats > p.repeats and key in published_cells() else p.repeats


@dataclass(frozen=True)
class Trial:
    cell: Cell
    repeat: int

    @property
    def id(self) -> str:
        cell = self.cell
        parts = (cell.experiment.name, cell.subject.label, cell.server_name, cell.mode, cell.case.name)
        return "/".join((*parts, str(self.repeat)))

    @cached_property
    def demands(self) -> Demands:
        return self.cell.experiment.demands(self.cell.parameters, self.cell.mode, self.cell.case)


@dataclass(frozen=True)
class Plan:
    all_cells: Sequence[Cell]
    parameters: Mapping[str, Parameters]  # of each experiment, before a case overrides any
    shard: tuple[int, int] | None = None

    @property
    def cells(self) -> Sequence[Cell]:
        """Whole cells are dealt out in turn, so that all trials of one stay on one machine."""
        index, count = self.shard or (1, 1)
        return self.all_cells[index - 1 :: count]

    def digest(self, experiment: str) -> str:
        """The same for every shard of the same selection."""
        ids = sorted(Trial(cell, 0).id for cell in self.all_cells if cell.experiment.name == experiment)
        return hashlib.sha256("\n".join(ids).encode()).hexdigest()[:16]

    def sharded(self, typed: str) -> "Plan":
        match = re.fullmatch(r"\s*(\d+)\s*/\s*(\d+)\s*", typed)
        if not match or not 1 <= int(match[1]) <= int(match[2]):
            raise BadInput(f"--shard takes I/N with I from 1 to N, such as 2/4, not {typed!r}.")
        if int(match[2]) > len(self.all_cells):
            raise BadInput(f"this plan has {len(self.all_cells)} cells, too few for {match[2]} shards.")
        return replace(self, shard=(int(match[1]), int(match[2])))

    @property
    def trials(self) -> list[Trial]:
        """One repeat of every cell first, so that an interrupted run is thin rather than lopsided."""
        trials = [Trial(cell, n + 1) for cell in self.cells for n in range(cell.repeats * cell.case.trials_per_repeat)]
        return sorted(trials, key=lambda trial: (trial.repeat - 1) // trial.cell.case.trials_per_repeat)

    @property
    def servers(self) -> list[ServerChoice]:
        return list({cell.server.name: cell.server for cell in self.cells if cell.server}.values())


def make_plan(
    experiments: Sequence[str],
    subjects: Sequence[str] = (),
    modes: Sequence[str] = (),
    cases: Sequence[str] = (),
    servers: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    python: str | None = None,
) -> Plan:
    chosen = [EXPERIMENTS[name] for name in _resolve_all("experiment", experiments, EXPERIMENTS)]
    parameters = _parameters(chosen, settings or {})
    modes = _resolve_all("mode", modes, catalog.MODES)
    cases = _resolve_all("case", cases, [ALL_CASES, *(case.name for e in chosen for case in e.cases)])
    specs = dict.fromkeys(spec for typed in subjects for spec in catalog.choose(typed))
    if len({spec.label for spec in specs}) < len(specs):
        raise BadInput("two of these adapters have the same file name, which is the name that results carry.")
    placements = _place(list(specs), choose_servers(servers), python)

    for spec in specs:
        if all(spec.kind != experiment.kind for experiment in chosen):
            raise NothingToRun(f"{spec.name} is not a subject of {' or '.join(e.name for e in chosen)}.")

    cells: list[Cell] = []
    for experiment in chosen:
        named = [case for case in experiment.cases if case.name in cases]
        found = [
            Cell(experiment, fitted, subject, server, mode, case)
            for case in _cases(experiment, cases)
            if (fitted := _fit(parameters[experiment.name], case, case in named))
            for subject, server in _on_the_cases_servers(case, placements, bool(servers))
            if subject.kind == experiment.kind
            if case in named or not (case.heavy and server and server.target)
            # A case runs on its own few subjects, unless both it and the subject were asked for by name.
            if _meant_for(case, subject, bool(subjects)) or (subjects and case in named)
            for mode in modes or case.usual_modes or subject.usual_modes
            if case.modes is None or mode in case.modes
        ]
        for case in named:
            if not any(cell.case is case for cell in found):
                raise NothingToRun(f"case {case.name} of {experiment.name} runs only {_limits(case)}.")
        if not found:
            raise NothingToRun(f"{experiment.name} has no cell for these cases, subjects, modes and servers.")
        cells += found
    return Plan(cells, parameters)


def choose_servers(typed: Iterable[str]) -> list[ServerChoice]:
    choices: dict[str, ServerChoice] = {}
    for choice in map(target.choose, typed):
        if choices.setdefault(choice.name, choice) != choice:
            raise BadInput(f"two {choice.name} servers were given. Measure each in a run of its own.")
    return list(choices.values())


def _resolve_all(kind: str, typed: Iterable[str], known: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(names.resolve(kind, name, known) for name in typed))


def _parameters(experiments: Sequence[Experiment[Any]], settings: Mapping[str, Any]) -> dict[str, Parameters]:
    """A setting goes to every experiment that has such a parameter."""
    known = [name for experiment in experiments for name in experiment.parameters.model_fields]
    values = {names.resolve("parameter", name, known): value for name, value in settings.items()}
    return {
        e.name: e.parameters.parse({k: v for k, v in values.items() if k in e.parameters.model_fields})
        for e in experiments
    }


def _cases(experiment: Experiment[Any], chosen: Sequence[str]) -> list[Case]:
    wanted = chosen or experiment.default_cases
    return [case for case in experiment.cases if case.name in wanted or ALL_CASES in wanted]


def _fit(parameters: Parameters, case: Case, asked_for: bool) -> Parameters | None:
    """None if what the case fixes contradicts the user's numbers, as five waves do a short lock."""
    try:
        return parameters.under(case.factors)
    except BadInput as error:
        if asked_for:
            raise BadInput(f"case {case.name} does not fit these parameters: {error}") from None
        return None


def _on_the_cases_servers(case: Case, placements: Placements, servers_named: bool) -> Placements:
    if not case.servers:
        return placements
    if servers_named:
        return [(subject, server) for subject, server in placements if server and server.name in case.servers]
    its_own = list(map(target.choose, case.servers))
    return [(subject, server) for subject, _ in placements for server in its_own if server.dialect == subject.dialect]


def _meant_for(case: Case, subject: SubjectSpec, asked_for: bool) -> bool:
    if case.subjects is None or subject.label in case.subjects:
        return True
    return subject.name in case.subjects and (asked_for or not subject.version or subject.version != subject.known_bad)


def _limits(case: Case) -> str:
    subjects = [f"on {' or '.join(case.subjects)}"] if case.subjects else []
    modes = [f"in mode {' or '.join(case.modes)}"] if case.modes else []
    servers = [f"with the server {' or '.join(case.servers)}"] if case.servers else []
    return ", ".join(subjects + modes + servers)


def _place(subjects: list[SubjectSpec], servers: list[ServerChoice], python: str | None) -> Placements:
    """Pair subjects with servers. Naming only servers selects the subjects that can use them."""

    def speaking(dialect: Dialect | None) -> list[ServerChoice]:
        return [server for server in servers if server.dialect == dialect]

    asked_for = bool(subjects)
    if not asked_for:
        subjects = [spec for spec in catalog.everyone() if not (servers and spec.dialect) or speaking(spec.dialect)]
    if python:
        subjects = own.in_environment(subjects, python, asked_for)
    for server in servers:
        if not any(subject.dialect == server.dialect for subject in subjects):
            listed = ", ".join(subject.name for subject in subjects)
            raise BadInput(f"none of these subjects can use a {server.name} server: {listed}.")

    def usual(dialect: Dialect | None) -> Sequence[ServerChoice | None]:
        return speaking(dialect) or [target.choose(dialect)] if dialect else [None]

    return [(subject, server) for subject in subjects for server in usual(subject.dialect)]
