"""What the parts of `harm` share."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Self

from pydantic import Field, model_validator

from cancellab.experiments.base import Judgement, Milliseconds, Parameters, Whole

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import Request, TrialContext

TARGET = "target"
FEW = ("psycopg", "asyncpg", "pymysql")
CANCELLING = ("signal", "anyio", "double-cancel", "cancel-aware")
# A savepoint is refused outside a transaction: PostgreSQL at SAVEPOINT, MySQL at RELEASE.
NO_TRANSACTION_CODES, FAILED_TRANSACTION_CODE = ("25P01", "1305"), "25P02"

# From worst to best, the count that earns each verdict.
HARMS = {
    "wrong_results": "wrong-rows",
    "writes_lost": "write-lost",
    "innocent_killed": "innocent-killed",
    "open_transactions": "open-transaction",
    "connections_lost": "connection-lost",
    "surprise_commits": "write-committed",
    "callers_held": "held",
}


class RaceParameters(Parameters):
    races: Whole = Field(default=100, ge=20, le=20_000, description="cancels aimed at a query's end, in one trial")
    race_ms: Whole = Field(default=3, ge=1, le=100, description="how long that query takes")


class HarmParameters(RaceParameters):
    pool_size: Whole = Field(default=2, ge=2, le=20, description="connections in the sweep of phases; otherwise 1")
    hold_ms: Milliseconds = Field(default=1000, description="how long a blocked statement stays blocked")
    abort_after_ms: Milliseconds = Field(default=200, description="from first seen running to the abort")
    round_trip_ms: Whole = Field(default=20, ge=10, le=200, description="added so that every phase takes time")
    silence_ms: Milliseconds = Field(default=12_000, description="how long a silent server is waited for")

    @model_validator(mode="after")
    def _abort_comes_first(self) -> Self:
        if self.abort_after_ms >= self.hold_ms:
            raise ValueError(f"abort_after_ms ({self.abort_after_ms}) must be less than hold_ms ({self.hold_ms})")
        return self


def judged(metrics: Mapping[str, float | None], **notes: str | None) -> Judgement:
    verdict = next((verdict for count, verdict in HARMS.items() if metrics.get(count)), "unharmed")
    return Judgement(verdict, metrics=metrics, notes=notes)


def borrower(context: TrialContext, name: str, first_statement: str) -> Request:
    """Runs a statement, then finds out whether it is inside a transaction that it never began."""
    return context.request(name, "borrower", first_statement, "SAVEPOINT probe", "RELEASE SAVEPOINT probe")


def borrowers_fate(evidence: Evidence, name: str) -> str:
    """The name of the count in HARMS that this borrower adds to, or "fine"."""
    answer, settled = evidence.first("returned", name), evidence.first("settled", name)
    code = settled.detail.get("code") if settled else None
    if answer and [row[0] for row in answer.detail["rows"]] != [evidence.planned(name)["nonce"]]:
        return "wrong_results"
    if not settled:
        return "connections_lost"
    if settled.detail["outcome"] == "resolved" or code == FAILED_TRANSACTION_CODE:
        return "open_transactions"
    if answer and code in NO_TRANSACTION_CODES:
        return "innocent_killed" if evidence.sleep_was_killed(name) else "fine"
    return "innocent_killed"


def not_running(evidence: Evidence) -> Judgement | None:
    """The usual precondition: the observer saw the target running at the abort."""
    abort_ns = evidence.time("aborted", TARGET)
    if abort_ns and evidence.active([TARGET])[evidence.poll_before(abort_ns)]:
        return None
    return Judgement("invalid", "the observer did not see the statement running at the abort" + evidence.first_error())
