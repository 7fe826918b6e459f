"""Each recipe: how soon the server stops, and what 20 waves leave on it."""

import statistics
from collections.abc import Iterator

from benchmarks.common import Result, timed_run
from cancellab.subjects.catalog import PYTHON_DRIVERS

RECIPES = ("--mode=cancel-aware", *(f"--subject={name}" for name in PYTHON_DRIVERS))
POOL_SIZE = 4


def run() -> Iterator[Result]:
    for cell in timed_run("stop", *RECIPES, "--repeats=9")[1].studies["stop"].cells:
        median = statistics.median(cell.values("server_stop_ms"))
        met = cell.verdicts == {"stopped": 9} and median <= 5
        yield Result(f"{cell.subject}: server stops", f"{median:.1f} ms at the median", "5 ms", met)
    for cell in timed_run("starvation", *RECIPES, "--repeats=1", "--set=waves=20")[1].studies["starvation"].cells:
        peak = max(cell.values("peak_active"))
        yield Result(f"{cell.subject}: most on the server in 20 waves", f"{peak}", f"{POOL_SIZE}", peak <= POOL_SIZE)
