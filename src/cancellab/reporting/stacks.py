"""The report's first page: the matrix of stacks."""

import re
from dataclasses import dataclass, field

from cancellab.analysis import CellResult, Run
from cancellab.reporting import display, wording
from cancellab.subjects.catalog import MODES, SUBJECTS

DATABASES = {"postgres": "PostgreSQL", "mysql": "MySQL", "mariadb": "MariaDB", "pgbouncer": "PgBouncer"}
REMEDY_CASES = ("remedy", "race-remedy")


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
    remedy: dict[str, CellResult] = field(default_factory=dict)  # by experiment, those that ran its printed file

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
    for name, study in run.studies.items():
        for cell in study.cells:
            if cell.case == "base" or not (stack := stacks.get(wording.stack(cell))):
                continue
            if cell.case in REMEDY_CASES:
                stack.remedy[name] = cell
            elif _says_something_of_the_driver(cell):
                for verdict in dict.fromkeys((*cell.verdicts, *map(str, cell.anomalies))):
                    if display.grade(verdict) == "alarming":
                        stack.alarms.setdefault(verdict, []).append(cell)
    return list(stacks.values())


def _says_something_of_the_driver(cell: CellResult) -> bool:
    """Not a control, one of our own policies, a server's setting, or what befalls every driver alike."""
    if cell.experiment.name == "backstops":
        return False
    everyones = cell.factors.get("when") == "commit" or cell.factors.get("part") == "stored-pid"
    return not (everyones or {"cancel", "policy"} & cell.factors.keys() or cell.case == "next-borrower-control")


def modes(stacks: list[Stack]) -> list[str]:
    return [mode for mode in MODES if any(mode in stack.modes for stack in stacks)]
