"""Why a job gave no result."""


class Aborted(Exception):
    """The job was not wanted any more. `reason` is what `Signal.abort` was given, if not an exception."""

    @property
    def reason(self) -> object:
        return self.args[0] if self.args else None


class PoolClosed(Aborted):
    pass


class WorkerDied(Exception):
    """The process that was running the job ended, or none could be started."""
