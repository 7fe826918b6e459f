"""What the report recommends follows from the remedy's own cells, and from nothing else."""

import shutil
from dataclasses import replace

import pytest
from bs4 import BeautifulSoup
from support import SHORT, settings

from cancellab import remedies
from cancellab.analysis import Run, open_run
from cancellab.experiments.base import Judgement
from cancellab.reporting import page
from cancellab.reporting.chapters import harm


@pytest.fixture(scope="module")
def run(measure):
    cases = [f"--case={name}" for name in ("base", "remedy", "race-remedy")]
    options = "--subject=node-pg", "--mode=cancel-aware", *cases, *settings(**SHORT, races=60)
    return open_run(measure("stop", "starvation", "harm", *options, on=["postgres"]))


def changed(run, case, judgement):
    """The run with that case judged otherwise or, with None, left out."""

    def cells(study):
        for cell in study.cells:
            if cell.case != case:
                yield cell
            elif judgement:
                yield replace(cell, trials=[replace(trial, judgement=judgement) for trial in cell.trials])

    return Run({name: replace(study, cells=list(cells(study))) for name, study in run.studies.items()}, [])


def shown(run):
    whole = BeautifulSoup(page.render(run, {}), "html.parser")
    return whole.select_one(".stack"), {each.code.text: each.pre.text for each in whole.select(".printed")}


def raced(killed=0, after=30):
    metrics = {"races": 60, "landed_before": 50 - after, "landed_after": after, "innocent_killed": killed}
    return Judgement("innocent-killed" if killed else "unharmed", metrics=metrics)


def test_the_files_that_ran_are_printed_whole_under_their_own_figures(run):
    stack, files = shown(changed(changed(run, "base", Judgement("invalid", "not this one")), "race-remedy", raced()))
    names = ("with_node_pg.mjs", "pool.mjs", "lease.mjs", "postgres_cancel.mjs")
    assert files == {name: (remedies.FOLDER / name).read_text() for name in names}
    assert "the server stopped (1 of 1); in the pile-up the pool stayed healthy (1 of 1)" in stack.ul.text
    assert "0 of 50 (under 5.8%, at 95% confidence)" in stack.ul.text
    assert not stack.select(".notice")
    assert "--case race-remedy" in stack.text


@pytest.mark.parametrize("judgement", [raced(killed=3), Judgement("crashed", "it died")])
def test_a_remedy_that_did_harm_is_not_printed(run, judgement):
    stack, files = shown(changed(run, "race-remedy", judgement))
    assert f"Do not use with_node_pg.mjs here: this run judged it {judgement.verdict}" in stack.text
    assert not files


@pytest.mark.parametrize(
    ("case", "judgement", "missing"),
    [
        ("remedy", None, "one aborted query and the pile-up"),
        ("race-remedy", None, "the race"),
        ("race-remedy", Judgement("invalid", "no cancel was sent"), "the race"),
        ("race-remedy", raced(after=0), "the race"),
    ],
)
def test_what_was_not_measured_does_not_look_safe(run, case, judgement, missing):
    stack, _ = shown(changed(run, case, judgement))
    assert stack.select_one(".notice").text.startswith("Not shown to be safe")
    assert missing in stack.select_one(".notice").text


@pytest.mark.parametrize(("edited", "noticed"), [("with_node_pg.mjs", 1), ("lease.mjs", 1), ("mysql_kill.mjs", 0)])
def test_a_file_edited_since_the_run_is_not_passed_off_as_measured(run, edited, noticed, tmp_path, monkeypatch):
    monkeypatch.setattr(remedies, "FOLDER", shutil.copytree(remedies.FOLDER, tmp_path / "remedies"))
    with (remedies.FOLDER / edited).open("a") as file:
        file.write("// edited\n")
    stack, _ = shown(changed(run, "race-remedy", raced()))
    assert stack.text.count("differs from the one measured") == noticed


def test_a_python_trial_records_its_digest_and_a_run_without_one_says_so(measure):
    options = "--subject=asyncpg", "--mode=cancel-aware", "--case=base", "--case=remedy"
    run = open_run(measure("stop", *options, on=["postgres"]))
    [cell] = run.studies["stop"].select(case="remedy")
    recorded = cell.trials[0].evidence.first("opened").detail.pop("remedy_digest")
    assert recorded == remedies.digest(remedies.FOLDER / "with_asyncpg.py")
    assert "kept no digest of with_asyncpg.py" in shown(run)[0].text
    assert "<code>URL</code> stands for" in page.render(run, {})


def test_a_remedys_races_are_not_counted_as_the_recipes(run):
    assert harm.race_findings(changed(run, "race-remedy", raced(killed=3)).studies["harm"]) == [
        "The printed remedy killed the next query on 1 of 1 stack: node-pg 8.23.1."
    ]
