"""Whatever way a run ends, its processes go and its finished trials stay."""

import signal
from pathlib import Path

import psutil
import pytest
from support import alive, cancellab, eventually, settings, start, summary

# Cancel-aware trials finish at once, while the naive ones keep the run going.
HALF_DONE = ["run", "stop", "--mode=cancel-aware", "--mode=naive", "--repeats=1"]
HALF_DONE += settings(sleep_ms=60_000, abort_after_ms=100)


def journal_lines(out):
    journal = out / "stop/journal.jsonl"
    return journal.read_text().count("\n") if journal.exists() else 0


@pytest.mark.parametrize(
    ("stop_signal", "subjects"),
    [(signal.SIGINT, ["psycopg"]), (signal.SIGKILL, ["psycopg", "pymysql"])],
)
def test_an_interrupted_run_leaves_no_process_and_opens_as_partial(tmp_path, stop_signal, subjects):
    with start(*HALF_DONE, *(f"--subject={name}" for name in subjects), "--out", tmp_path) as run:
        eventually(lambda: journal_lines(tmp_path) == len(subjects))
        family = psutil.Process(run.pid).children(recursive=True)
        servers = [p for p in family if p.name() in ("postgres", "mysqld") and p.parent().name() != p.name()]
        folders = [Path(server.cwd()).parent for server in servers]
        listening = {c.laddr.ip for p in servers for c in p.net_connections() if c.status == psutil.CONN_LISTEN}
        run.send_signal(stop_signal)
        stderr = run.communicate()[1]

    assert len(servers) == len(subjects)
    assert listening == {"127.0.0.1"}
    eventually(lambda: not alive(family))
    assert not any(folder.exists() for folder in folders)
    assert "Traceback" not in stderr
    assert f"partial: stop has {len(subjects)} of {2 * len(subjects)} trials" in cancellab("summary", tmp_path).stderr
    assert [cell["verdicts"] for cell in summary(tmp_path)] == [{"stopped": 1}] * len(subjects)
    assert (tmp_path / "stop/samples.parquet").exists() == (stop_signal == signal.SIGINT)


def test_two_runs_at_once_do_not_collide_and_leave_nothing(tmp_path):
    arguments = ["run", "stop", "--subject=psycopg", "--mode=signal", "--repeats=1"]
    runs = [start(*arguments, cwd=tmp_path) for _ in range(2)]
    eventually(lambda: len(list(tmp_path.rglob("manifest.json"))) == 2)
    family = [child for run in runs for child in psutil.Process(run.pid).children(recursive=True)]
    folders = {run.communicate()[0].strip() for run in runs}
    eventually(lambda: not alive(family), timeout_s=5)
    assert len(folders) == 2
    assert [summary(tmp_path / folder)[0]["verdicts"] for folder in folders] == [{"stopped": 1}] * 2


def test_a_subject_that_dies_is_a_result(tmp_path, targets, passwords):
    arguments = ["run", "stop", "--subject=psycopg", "--mode=naive", "--mode=signal", "--repeats=1"]
    values = settings(sleep_ms=60_000, abort_after_ms=100)
    with start(*arguments, *values, "--server", targets["postgres"].url, "--out", tmp_path, env=passwords) as run:
        eventually(lambda: journal_lines(tmp_path))
        [nursery] = psutil.Process(run.pid).children()
        for subject in nursery.children():
            subject.kill()
        assert run.wait() == 0
    assert [cell["verdicts"] for cell in summary(tmp_path)] == [{"crashed": 1}, {"stopped": 1}]
