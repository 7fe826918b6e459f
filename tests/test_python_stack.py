import pytest
from support import median, one, settings, summary

# What task.cancel() alone does, and what an anyio scope does.
STOPS = {
    "asyncpg": ("stopped", "stopped"),
    "psycopg2": ("orphaned", "ignored"),
    "aiomysql": ("orphaned", "orphaned"),
    "asyncmy": ("orphaned", "orphaned"),
    "mysql-connector": ("ignored", "orphaned"),
    "sqlalchemy-asyncpg": ("stopped", "orphaned"),
    "sqlalchemy-psycopg": ("stopped", "orphaned"),
    "sqlalchemy-aiomysql": ("orphaned", "orphaned"),
}
SHORT = settings(sleep_ms=1000, abort_after_ms=150)


@pytest.fixture(scope="module")
def stops(measure):
    subjects = [f"--subject={name}" for name in (*STOPS, "psycopg", "psycopg@3.1.8")]
    return summary(measure("stop", *subjects, "--mode=signal", "--mode=anyio", "--mode=double-cancel", *SHORT))


@pytest.mark.parametrize("subject", STOPS)
def test_what_a_bare_signal_does(stops, subject):
    found = [one(stops, subject=subject, mode=mode)["verdicts"] for mode in ("signal", "anyio")]
    assert found == [{verdict: 1} for verdict in STOPS[subject]]


def test_the_known_bad_psycopg_runs_on_and_the_pinned_one_only_if_cancelled_twice(stops):
    verdicts = {(c["version"] == "3.1.8", c["mode"]): c["verdicts"] for c in stops if c["subject"] == "psycopg"}
    assert verdicts[True, "signal"] == verdicts[False, "double-cancel"] == {"orphaned": 1}
    assert verdicts[False, "signal"] == {"stopped": 1}


def test_real_work_stops_and_a_bare_connection_mixes_up_answers(measure):
    cells = summary(measure("stop", "--case=cpu", "--case=stream", "--case=bare", *SHORT))
    for cell in cells:
        if cell["case"] == "bare":
            assert cell["verdicts"] == {"ignored" if cell["mode"] == "naive" else "wrong-rows": 1}
        else:
            threads_alone = (cell["subject"], cell["mode"]) == ("pymysql", "signal")
            assert cell["verdicts"] == {"orphaned" if threads_alone else "stopped": 1}


def test_waves_overload_the_server_and_a_queued_request_can_be_forgotten(measure):
    arguments = "--subject=aiomysql", "--mode=signal", "--mode=cancel-aware", "--case=waves", "--case=no-probes"
    cells = summary(measure("starvation", *arguments, *settings(hold_ms=1800, settle_ms=600), on=["mysql"]))
    assert median(one(cells, case="waves", mode="signal"), "peak_active") > 4
    assert median(one(cells, case="waves", mode="cancel-aware"), "peak_active") == 4
    assert one(cells, case="no-probes", mode="signal")["verdicts"] == {"stuck": 1}
    assert one(cells, case="no-probes", mode="cancel-aware")["verdicts"] == {"healthy": 1}
