"""The whole report, in both profiles. The runs stay in data/runs, so the full one can be published."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import psutil

from benchmarks.common import Result, timed_command


def run() -> Iterator[Result]:
    seconds, _ = _report("quick")
    yield Result("make report PROFILE=quick", f"{seconds:.0f} s", "180 s", seconds <= 180)
    seconds, gigabytes = _report("full")
    measured = f"{seconds / 60:.1f} minutes, {gigabytes:.1f} GB"
    yield Result("make report", measured, "15 minutes, 3 GB", seconds <= 900 and gigabytes <= 3)


def _report(profile: str) -> tuple[float, float]:
    """Memory is the machine's, less what it had before: walking hundreds of processes would disturb the run."""
    before = least = psutil.virtual_memory().available
    with ThreadPoolExecutor(1) as thread:
        timed = thread.submit(timed_command, "report", f"--profile={profile}")
        while wait([timed], timeout=1).not_done:
            least = min(least, psutil.virtual_memory().available)
    return timed.result(), (before - least) / 1e9
