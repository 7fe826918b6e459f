"""What a notebook calls to get its data: measure, or open a stored run."""

import os
import re
import subprocess
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from cancellab import names, paths, shutdown
from cancellab.analysis import Run, Study, analyse, open_run
from cancellab.errors import BadInput, CannotMeasure
from cancellab.experiments import EXPERIMENTS
from cancellab.parameters_file import COMMON, SELECTIONS, folder, job_count, name_list, refuse_passwords
from cancellab.plan import ALL_CASES, NothingToRun, make_plan
from cancellab.store.reader import read_experiment
from cancellab.subjects import catalog


def study(experiment: str, variables: Mapping[str, Any]) -> Study:
    """Measure `experiment` as the notebook's `variables` say, or analyse the run that `run` names."""
    fields = EXPERIMENTS[experiment].parameters.model_fields
    given = read_parameters(variables, [*fields, *COMMON])
    settings = {name: given[name] for name in fields}
    selection = {name: name_list(name, given[name]) for name in SELECTIONS}
    if stored := _stored_run(given):
        injected = injected_names(variables)
        chosen = {k: v for k, v in settings.items() if k in injected or v != fields[k].default}
        return _reopen(stored, experiment, chosen, selection)
    out = folder("out", given["out"]) or paths.new_run_folder()
    measure([experiment], selection, settings, given["jobs"], out)
    return analyse(read_experiment(out, experiment))


def whole_run(usual_subjects: Mapping[str, list[str]], variables: Mapping[str, Any]) -> Run:
    """For a notebook that reads several experiments: measure each at its defaults, or open `run`."""
    given = read_parameters(variables, ["repeats", *(name for name in COMMON if name != "cases")])
    if stored := _stored_run(given):
        return open_run(stored)
    out = folder("out", given["out"]) or paths.new_run_folder()
    chosen = {name: name_list(name, given.get(name, ALL_CASES)) for name in SELECTIONS}
    for experiment, usual in usual_subjects.items():
        with suppress(NothingToRun):
            selection = chosen | {"subjects": chosen["subjects"] or usual}
            measure([experiment], selection, {"repeats": given["repeats"]}, given["jobs"], out)
    return open_run(out)


def _stored_run(given: Mapping[str, Any]) -> Path | None:
    stored = folder("run", given["run"])
    if stored and (idle := [name for name in ("servers", "jobs", "out") if given[name]]):
        raise BadInput(f"with `run` nothing is measured, so {' and '.join(idle)} cannot apply.")
    return stored


def injected_names(variables: Mapping[str, Any]) -> list[str]:
    """What papermill set, read from the cell that it injects."""
    cells = [source for source in variables.get("In", ()) if source.startswith("# Parameters\n")]
    return [name for source in cells for name in re.findall(r"^(\w+) = ", source, re.MULTILINE)]


def read_parameters(variables: Mapping[str, Any], known: list[str]) -> dict[str, Any]:
    """papermill only warns of a name that it does not know, which would measure the defaults instead."""
    for name in injected_names(variables):
        if name not in known:
            raise BadInput(f"unknown parameter {name!r}. Did you mean '{names.resolve('parameter', name, known)}'?")
    for name in known:
        if name not in variables:
            raise BadInput(f"the parameters cell does not set {name}. Is it misspelt, or has the cell not run?")
    return {name: variables[name] for name in known}


def measure(
    experiments: list[str],
    selection: Mapping[str, list[str]],
    settings: Mapping[str, Any],
    jobs: Any,
    out: Path,
) -> None:
    """In a process of its own: the kernel's event loop must not be part of the experiment."""
    refuse_passwords(selection["servers"])
    job_count(jobs)
    make_plan(experiments, settings=settings, python=None, **selection)
    options = [f"--{kind.removesuffix('s')}={name}" for kind, chosen in selection.items() for name in chosen]
    options += [f"--set={name}={value}" for name, value in settings.items()]
    options += [f"--out={out}", *([f"--jobs={jobs}"] if jobs else [])]
    _run_command(["run", *experiments, *options])
    print(f"raw data: {out}", file=sys.stderr)


def _run_command(arguments: list[str]) -> None:
    failure = ""
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "cancellab", *arguments],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | {shutdown.FOLLOW_PARENT: "1"},
        start_new_session=True,  # killing the kernel's process group must leave it time to clean up
    ) as command:
        assert command.stderr
        try:
            for line in command.stderr:
                if failure or line.startswith("cancellab: "):
                    failure += line.removeprefix("cancellab: ")
                else:
                    print(line, end="", file=sys.stderr, flush=True)
        except KeyboardInterrupt:
            command.terminate()
            print(command.stderr.read(), end="", file=sys.stderr, flush=True)
            raise
    if command.returncode:
        error = BadInput if command.returncode == BadInput.exit_status else CannotMeasure
        raise error(failure.strip() or f"measuring ended with status {command.returncode}.")


def _reopen(stored: Path, experiment: str, settings: Mapping[str, Any], selection: Mapping[str, list[str]]) -> Study:
    found = analyse(read_experiment(stored, experiment))
    model = found.experiment.parameters
    as_stored = found.parameters.model_dump()
    for name, value in settings.items():
        if model.parse(as_stored | {name: value}) != found.parameters:
            raise BadInput(f"{name}={value!r}, but the stored run has {as_stored[name]}. Clear one or `run`.")
    wanted = {
        "mode": [names.resolve("mode", name, catalog.MODES) for name in selection["modes"]],
    }
    cases = [
        names.resolve("case", c, [ALL_CASES, *(k.name for k in found.experiment.cases)]) for c in selection["cases"]
    ]
    wanted["case"] = [] if ALL_CASES in cases else cases
    cells = found.select(**{key: chosen for key, chosen in wanted.items() if chosen})
    if subjects := [(catalog.choose(typed)[0], "@" in typed) for typed in selection["subjects"]]:
        cells = [
            cell
            for cell in cells
            if any(
                cell.subject == spec.name and (cell.version == spec.version or not exact) for spec, exact in subjects
            )
        ]
    if not cells:
        raise BadInput(f"the run in {stored} has no {experiment} trial for these subjects, modes and cases.")
    return replace(found, cells=cells)
