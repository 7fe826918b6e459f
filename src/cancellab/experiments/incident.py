"""Parameters for experiments that rerun both `stop` and `starvation` in another setting."""

from cancellab.experiments.starvation import STARVATION, StarvationParameters
from cancellab.experiments.stop import STOP, StopParameters


class IncidentParameters(StarvationParameters, StopParameters):
    pass


def verdicts(*order: str, **own: str) -> dict[str, str]:
    meanings = {**STOP.verdicts, **STARVATION.verdicts, **{name.replace("_", "-"): text for name, text in own.items()}}
    return {name: meanings[name] for name in order}


METRICS = {**STOP.metrics, **STARVATION.metrics}
