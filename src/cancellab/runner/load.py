"""How much of the machine went to other programs while a batch played."""

import time
from contextlib import suppress

import psutil


def _others_seconds() -> float:
    """CPU time so far, less that of this process and all below it. Time stolen by a hypervisor counts."""
    machine = psutil.cpu_times()
    idle = sum(getattr(machine, name, 0) for name in ("idle", "iowait", "guest", "guest_nice"))
    ours = 0.0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        with suppress(psutil.Error):
            ours += sum(process.cpu_times()[:4])
    return float(sum(machine) - idle - ours)


class LoadMeter:
    def __init__(self) -> None:
        self._others_s, self._started = _others_seconds(), time.monotonic()

    def others_share(self) -> float:
        capacity_s = (time.monotonic() - self._started) * (psutil.cpu_count() or 1)
        return round(max(_others_seconds() - self._others_s, 0) / capacity_s, 3)
