"""The report's first pages: the matrix of stacks, and what to do on each."""

import re
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from cancellab.analysis import CellResult, Run
from cancellab.reporting import display, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity
from cancellab.subjects.catalog import MODES, SUBJECTS

DATABASES = {"postgres": "PostgreSQL", "mysql": "MySQL", "mariadb": "MariaDB", "pgbouncer": "PgBouncer"}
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


def anchor(*words: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", " ".join(words).lower()).strip("-")


@dataclass
class Stack:
    """One driver at one version on one server, with its base cells of `stop` and `starvation` by mode."""

    name: str
    subject: str
    version: str
    database: str
    modes: dict[str, list[CellResult]] = field(default_factory=dict)
    alarms: dict[str, list[CellResult]] = field(default_factory=dict)  # from its other cases and experiments

    @property
    def id(self) -> str:
        return anchor(self.name)

    @property
    def language(self) -> str:
        return SUBJECTS[self.subject].language if self.subject in SUBJECTS else "Python"


def collect(run: Run) -> list[Stack]:
    stacks: dict[str, Stack] = {}
    for name, study in run.studies.items():
        for cell in study.select(case="base") if name in ("stop", "starvation") else ():
            new = Stack(wording.stack(cell), cell.subject, cell.version, DATABASES.get(cell.server, cell.server))
            stacks.setdefault(new.name, new).modes.setdefault(cell.mode, []).append(cell)
    for study in run.studies.values():
        for cell in study.cells:
            if (
                cell.case != "base"
                and _says_something_of_the_driver(cell)
                and (stack := stacks.get(wording.stack(cell)))
            ):
                for verdict in cell.verdicts:
                    if display.grade(verdict) == "alarming":
                        stack.alarms.setdefault(verdict, []).append(cell)
    return list(stacks.values())


def _says_something_of_the_driver(cell: CellResult) -> bool:
    """Not a control, one of our own policies, or what befalls every driver alike."""
    everyones = cell.factors.get("when") == "commit" or cell.factors.get("part") == "stored-pid"
    return not (everyones or {"cancel", "policy"} & cell.factors.keys() or cell.case == "next-borrower-control")


def modes(stacks: list[Stack]) -> list[str]:
    return [mode for mode in MODES if any(mode in stack.modes for stack in stacks)]


def by_default(stack: Stack) -> list[str]:
    """What the platform's own ways of leaving do."""
    sentences = []
    for mode in ("signal", "anyio"):
        if (cells := stack.modes.get(mode)) and (words := _in_words(cells)):
            sentences.append(f"{wording.MODE_LEADS[mode]}: {words}.")
        elif cells and "unsupported" in cells[0].verdicts and mode == "signal":
            sentences.append("It has no option for a signal.")
    return sentences


def with_remedy(stack: Stack) -> str:
    cells = stack.modes.get("cancel-aware", [])
    if not (words := _in_words(cells)):
        return "No remedy was measured for it in this run."
    stopped = wording.by_verdict(cells).get("stopped")
    timing = f" It was idle {quantity(stopped, 'server_stop_ms', 'ms')} after the abort." if stopped else ""
    return f"With an explicit cancel: {words}.{timing}"


def _in_words(cells: list[CellResult]) -> str:
    parts = []
    for cell in cells:
        if worst := next((verdict for verdict in reversed(cell.verdicts) if verdict in WHAT_HAPPENED), None):
            lead = "in the pile-up " if cell.experiment.name == "starvation" else ""
            parts.append(f"{lead}{WHAT_HAPPENED[worst]} ({cell.verdicts[worst]} of {len(cell.trials)})")
    return "; ".join(parts)


def remedy(stack: Stack) -> Html:
    """The code that its cancel-aware mode runs, in the form that a service would use."""
    snippets = yaml.safe_load((Path(__file__).parent / "templates/remedies.yaml").read_bytes())
    major = f"{stack.subject}@{stack.version.partition('.')[0]}"
    measured = any(trial.judgement.metrics for cell in stack.modes.get("cancel-aware", []) for trial in cell.trials)
    text = snippets.get(major) or snippets.get(stack.subject)
    return display.code(text, "js" if stack.language == "Node.js" else "python") if text and measured else Html()
