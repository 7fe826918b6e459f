"""A pool of processes or threads whose jobs can be cancelled in any state. Needs only the standard library."""

from cancellab.workers.errors import Aborted, PoolClosed, WorkerDied
from cancellab.workers.pool import Pool, Stats
from cancellab.workers.signals import Signal
from cancellab.workers.stop import Stop, current_stop

__all__ = ["Aborted", "Pool", "PoolClosed", "Signal", "Stats", "Stop", "WorkerDied", "current_stop"]
