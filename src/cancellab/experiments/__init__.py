"""The experiments, in the report's order."""

from typing import Any

from cancellab.experiments.backstops import BACKSTOPS
from cancellab.experiments.base import Experiment
from cancellab.experiments.harm import HARM
from cancellab.experiments.http import HTTP
from cancellab.experiments.pipeline import PIPELINE
from cancellab.experiments.pooler import POOLER
from cancellab.experiments.starvation import STARVATION
from cancellab.experiments.stop import STOP
from cancellab.experiments.workers import WORKERS

EXPERIMENTS: dict[str, Experiment[Any]] = {
    experiment.name: experiment for experiment in (STOP, STARVATION, PIPELINE, HARM, WORKERS, HTTP, POOLER, BACKSTOPS)
}
