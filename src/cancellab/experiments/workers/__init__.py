"""Abort a job in a worker pool. Does the worker stop? These trials have no server."""

from cancellab.experiments.base import from_parts
from cancellab.experiments.workers.checking import CHECK_METRICS, CHECKING
from cancellab.experiments.workers.common import WorkersParameters
from cancellab.experiments.workers.search import SEARCH
from cancellab.experiments.workers.states import STATES_PART

WORKERS = from_parts(
    (STATES_PART, CHECKING, SEARCH),
    name="workers",
    description="abort a job in a worker pool: does the worker stop?",
    kind="workers",
    parameters=WorkersParameters,
    verdicts={
        "measured": "a timing, with nothing to judge",
        "dropped": "the aborted job never started",
        "stopped": "the job noticed, and ended early by itself",
        "terminated": "its process was killed before the job would have ended",
        "ran-on": "the job ran to its end",
        "started-anyway": "the job was aborted while queued, and started afterwards",
        "siblings-harmed": "another job failed",
    },
    metrics={
        "worker_stop_ms": "Abort to worker stopped (ms)",
        "slot_free_ms": "Abort to next job running (ms)",
        "caller_release_ms": "Abort to caller free (ms)",
        "cpu_after_abort_ms": "CPU after the abort (ms)",
        "siblings_harmed": "Siblings harmed",
        **{metric: f"{name} (ns)" for metric, name in CHECK_METRICS.items()},
        "step_ns": "One step (ns)",
        "throughput_percent": "Throughput kept (%)",
        "dispatches": "Searches started",
        "cpu_ms": "CPU (ms)",
        "final_result_ms": "Last keystroke to result (ms)",
    },
)
