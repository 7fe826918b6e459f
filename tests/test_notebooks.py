import os
import subprocess
import sys

import nbformat
import pytest
from support import median, summary

from cancellab import notebook, paths
from cancellab.errors import BadInput
from cancellab.experiments import EXPERIMENTS
from cancellab.parameters_file import COMMON


def defaults(name):
    cells = nbformat.read(paths.notebooks()[name], 4).cells
    [tagged] = [cell for cell in cells if "parameters" in cell.metadata.get("tags", ())]
    variables = {}
    exec(tagged.source, {}, variables)
    return variables


def papermill(name, tmp_path, **parameters):
    options = [str(word) for pair in parameters.items() for word in ("-p", *pair)]
    command = [sys.executable, "-m", "papermill", paths.notebooks()[name], "out.ipynb", *options]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ)


@pytest.mark.parametrize("name", EXPERIMENTS)
def test_a_notebooks_parameters_are_its_experiments(name):
    fields = EXPERIMENTS[name].parameters.model_fields
    found = defaults(name)
    assert set(found) == {*fields, *COMMON}
    assert {key: found[key] for key in fields} == {key: field.default for key, field in fields.items()}


@pytest.mark.parametrize("path", paths.notebooks().values(), ids=lambda path: path.name)
def test_notebooks_are_committed_without_outputs(path):
    assert not any(cell.get("outputs") for cell in nbformat.read(path, 4).cells)


def test_plain_papermill_measures_with_the_readers_numbers(tmp_path):
    done = papermill(
        "starvation",
        tmp_path,
        subjects="psycopg",
        modes="naive,signal",
        cases="base",
        pool_size=6,
        hold_ms=1000,
        repeats=1,
    )
    assert done.returncode == 0, done.stderr
    [folder] = (tmp_path / "data/runs").iterdir()
    assert [median(cell, "peak_active") for cell in summary(folder)] == [6, 6]
    assert "pool_size = 6" in (tmp_path / "out.ipynb").read_text()


def test_a_misspelt_parameter_stops_the_notebook(tmp_path):
    done = papermill("starvation", tmp_path, pool_sise=8)
    assert done.returncode
    assert "Did you mean 'pool_size'?" in done.stderr
    assert not (tmp_path / "data").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"subjects": 3}, "list of names"),
        ({"jobs": "many"}, "whole number"),
        ({"sleep_ms": 2.5}, "valid integer"),
        ({"out": 2027}, "folder's path"),
        ({"servers": "postgresql://me:s3cret@127.0.0.1/db"}, "may not hold a password"),
        ({"run": "nowhere"}, "no such folder"),
    ],
)
def test_bad_parameters(change, message):
    with pytest.raises(BadInput, match=message):
        notebook.study("stop", defaults("stop") | change)


@pytest.mark.parametrize("typed", ["naive,signal", " naive , signal,", "['naive', 'signal']", "[naive, signal]"])
def test_a_stored_run_can_be_narrowed_however_the_list_is_typed(stored_run, typed):
    study = notebook.study("stop", defaults("stop") | {"run": str(stored_run), "modes": typed})
    assert {cell.mode for cell in study.cells} == {"naive", "signal"}


def test_a_stored_run_takes_no_server(stored_run):
    with pytest.raises(BadInput, match="servers cannot apply"):
        notebook.study("stop", defaults("stop") | {"run": str(stored_run), "servers": "postgres"})


def test_a_parameter_that_contradicts_the_stored_run_is_refused(stored_run):
    with pytest.raises(BadInput, match="the stored run has 4"):
        notebook.study("starvation", defaults("starvation") | {"run": str(stored_run), "pool_size": 8})
