"""Every verdict and anomaly, with its grade. What a verdict means is for its experiment to say."""

from enum import StrEnum
from typing import Literal

Grade = Literal["good", "neutral", "doubtful", "bad", "alarming"]


class Anomaly(StrEnum):
    """Something that should not happen in any trial."""

    grade: Grade
    meaning: str

    def __new__(cls, name: str, grade: Grade, meaning: str) -> "Anomaly":
        member = str.__new__(cls, name)
        member._value_, member.grade, member.meaning = name, grade, meaning
        return member

    RAN_ON = "ran-on", "doubtful", "the server went on with work whose caller had left"
    CALLER_HELD = "caller-held", "bad", "a caller that left was kept waiting, or never settled"
    CANCEL_SWALLOWED = "cancel-swallowed", "bad", "the abort came before the work began, and the request went on"
    WRONG_ERROR = "wrong-error", "bad", "a caller that left got an error that is not a cancellation or a timeout"
    POOL_STARVED = "pool-starved", "bad", "a wanted request waited behind abandoned work"
    CONNECTION_LOST = "connection-lost", "bad", "afterwards the pool did not serve its full size"
    OPEN_TRANSACTION = "open-transaction", "alarming", "a borrower was inside a transaction that it did not begin"
    WRITE_COMMITTED = "write-committed", "alarming", "the caller was told of a failure, and the write is stored"
    WRITE_LOST = "write-lost", "alarming", "the caller was told of success, and the write is not stored"
    TORN_WRITE = "torn-write", "alarming", "only some of a request's writes are stored"
    INNOCENT_KILLED = "innocent-killed", "alarming", "a wanted request failed"
    WRONG_ROWS = "wrong-rows", "alarming", "a request got an answer that was not its own"
    CRASHED = "crashed", "alarming", "the process died"


# Some verdicts share an anomaly's name, and so its grade.
_VERDICTS: dict[Grade, tuple[str, ...]] = {
    "good": ("stopped", "healthy", "cancelled", "unharmed", "dropped", "terminated", "all-or-nothing", "reproduced"),
    "neutral": ("measured", "unsupported", "invalid", "not-measured", "not measured"),
    "doubtful": ("stopped-late", "overloaded", "wanted-killed", "differs"),
    "bad": ("orphaned", "ignored", "starved", "stuck", "held", "started-anyway"),
    "alarming": ("siblings-harmed",),
}
GRADES: dict[str, Grade] = {name: grade for grade, names in _VERDICTS.items() for name in names}
GRADES |= {anomaly.value: anomaly.grade for anomaly in Anomaly}

# What a verdict already says, so that a page need not say it again.
_IMPLIED = {
    "orphaned": (Anomaly.RAN_ON,),
    "ignored": (Anomaly.RAN_ON, Anomaly.CALLER_HELD),
    "overloaded": (Anomaly.RAN_ON,),
    "starved": (Anomaly.RAN_ON, Anomaly.POOL_STARVED),
    "held": (Anomaly.CALLER_HELD,),
    "wanted-killed": (Anomaly.INNOCENT_KILLED,),
}


def check_known(*names: str) -> None:
    if unknown := set(names) - GRADES.keys():
        raise ValueError(f"no such verdict or anomaly: {', '.join(sorted(unknown))}")


def implied_by(verdict: str) -> set[str]:
    return {verdict, *_IMPLIED.get(verdict, ())}
