"""The parts every experiment has: parameters, cases, a timeline and a judge."""

from __future__ import annotations

import reprlib
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Any, Generic, Self, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from cancellab import names
from cancellab.errors import BadInput
from cancellab.model.outcomes import check_known

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

MS = 1_000_000  # in nanoseconds

# What any trial may come to instead of one of its experiment's verdicts.
OTHER_VERDICTS = ("unsupported", "crashed", "invalid", "not-measured")


def _not_a_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("input should be a whole number")
    return value


Whole = Annotated[int, BeforeValidator(_not_a_switch)]
Milliseconds = Annotated[Whole, Field(ge=1, le=600_000)]


class Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    repeats: Whole = Field(default=3, ge=1, le=1000, description="trials in each cell")
    article_repeats: Whole = Field(
        default=1, ge=1, le=1000, description="at least this many in a cell that an article published"
    )
    warm_up: bool = Field(default=True, description="open and use every pooled connection first")
    settle_ms: Milliseconds = Field(
        default=2000, description="once nothing blocks a request, how long until it counts as never settled"
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any]) -> Self:
        known = {names.resolve("parameter", name, cls.model_fields): value for name, value in values.items()}
        try:
            return cls.model_validate(known)
        except ValidationError as error:
            problem = error.errors()[0]
            cause = problem["msg"].removeprefix("Value error, ")
            where = f"{problem['loc'][0]}={reprlib.repr(problem['input'])}: " if problem["loc"] else ""
            raise BadInput(f"{where}{cause[0].lower()}{cause[1:]}.") from None

    def under(self, factors: Mapping[str, Any]) -> Self:
        """With the parameters that a case fixes."""
        fixed = {name: value for name, value in factors.items() if name in type(self).model_fields}
        return self.parse(self.model_dump() | fixed) if fixed else self


P = TypeVar("P", bound=Parameters)


@dataclass(frozen=True)
class Race:
    """The verdicts and anomalies that a race chooses between, so that two runs of one stack may differ in them."""

    between: tuple[str, ...]
    modes: tuple[str, ...] | None = None  # None is all
    subjects: tuple[str, ...] | None = None  # each NAME or NAME@VERSION; None is all

    def __post_init__(self) -> None:
        check_known(*self.between)

    def decides(self, subject: str, version: str, mode: str) -> bool:
        on_subject = self.subjects is None or subject in self.subjects or f"{subject}@{version}" in self.subjects
        return on_subject and (self.modes is None or mode in self.modes)


@dataclass(frozen=True)
class Case:
    name: str
    description: str
    factors: Mapping[str, Any] = field(default_factory=dict)  # read by the experiment; they override parameters
    subject_factors: Mapping[str, Any] = field(default_factory=dict)  # passed to the subject
    subjects: tuple[str, ...] | None = None  # who runs it unless told otherwise; None is everyone
    modes: tuple[str, ...] | None = None  # the modes in which it means something; None is all
    usual_modes: tuple[str, ...] | None = None  # those that it runs in unless told otherwise
    servers: tuple[str, ...] | None = None  # those on which it means something; None is the subject's usual one
    trials_per_repeat: int = 1
    heavy: bool = False  # on someone else's server it runs only if asked for by name
    races: tuple[Race, ...] = ()


@dataclass(frozen=True)
class Demands:
    """What a trial needs from the machine, so that the runner can overlap it with others."""

    duration_ms: int  # if every request settles
    connections: int
    # From the trial's start: when it times something finely, or makes a burst of work.
    windows_ms: tuple[tuple[int, int], ...]
    alone: bool = False  # it needs the machine to itself
    may_take_ms: int = 0  # beyond its duration and `settle_ms`, when things go wrong


@dataclass(frozen=True)
class Judgement:
    verdict: str
    reason: str | None = None
    metrics: Mapping[str, float | None] = field(default_factory=dict)
    notes: Mapping[str, str | None] = field(default_factory=dict)  # observations that are words

    def __post_init__(self) -> None:
        check_known(self.verdict)


@dataclass(frozen=True)
class Experiment(Generic[P]):
    name: str
    description: str
    parameters: type[P]
    cases: tuple[Case, ...]
    default_cases: tuple[str, ...]
    verdicts: Mapping[str, str]  # best first, each with its meaning
    metrics: Mapping[str, str]  # each with its heading in a table
    demands: Callable[[P, str, Case], Demands]  # the string is the mode
    trial: Callable[[TrialContext, P], Awaitable[None]]
    judge: Callable[[Evidence, P], Judgement]
    kind: str = "driver"  # of subject

    def __post_init__(self) -> None:
        check_known(*self.verdicts)


@dataclass(frozen=True)
class Part(Generic[P]):
    """One question of an experiment that has several. Its cases name it in their factor `part`."""

    cases: Sequence[Case]
    demands: Callable[[P, str, Case], Demands]
    trial: Callable[[TrialContext, P], Awaitable[None]]
    judge: Callable[[Evidence, P], Judgement]


def from_parts(parts: Sequence[Part[Any]], **fields: Any) -> Experiment[Any]:
    named = {part.cases[0].factors["part"]: part for part in parts}
    return Experiment(
        cases=tuple(case for part in parts for case in part.cases),
        default_cases=("all",),
        demands=lambda p, mode, case: named[case.factors["part"]].demands(p, mode, case),
        trial=lambda context, p: named[context.case.factors["part"]].trial(context, p),
        judge=lambda evidence, p: named[evidence.factors["part"]].judge(evidence, p),
        **fields,
    )
