"""One trial's raw rows, and the questions that judges ask of them."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Times = NDArray[np.int64]

# PostgreSQL's lock and transaction timeouts, MySQL's lock and execution timeouts, MariaDB's statement timeout.
TIMEOUT_CODES = ("55P03", "25P04", "1205", "3024", "1969")


class Event(NamedTuple):
    t_ns: int
    event: str
    request: str | None
    detail: dict[str, Any]


class Sample(NamedTuple):
    session: int
    request: str
    wait: str
    first_poll: int
    last_poll: int


class Evidence:
    """Polls are numbered from 0, and the last one here is the trial's last."""

    def __init__(
        self,
        mode: str,
        factors: dict[str, Any],
        events: Sequence[Event],
        samples: Sequence[Sample],
        poll_start_ns: Times,
        poll_end_ns: Times,
    ) -> None:
        self.mode, self.factors = mode, factors
        self.events, self.samples = events, samples
        self.poll_start_ns, self.poll_end_ns = poll_start_ns, poll_end_ns
        self._first = {(event.event, event.request): event for event in reversed(events)}

    # What the subject and the harness reported

    def first(self, event: str, request: str | None = None) -> Event | None:
        return self._first.get((event, request))

    def time(self, event: str, request: str | None = None) -> int | None:
        found = self.first(event, request)
        return found.t_ns if found else None

    def named(self, role: str) -> list[str]:
        planned = (event for event in self.events if event.event == "planned")
        return [event.request for event in planned if event.request and event.detail["role"] == role]

    def planned(self, request: str) -> dict[str, Any]:
        facts: dict[str, Any] = self._first["planned", request].detail
        return facts

    def route(self) -> str | None:
        opened = self.first("opened")
        return opened.detail.get("route") if opened else None

    @staticmethod
    def between_ms(start_ns: int | None, end_ns: int | None) -> float | None:
        return None if start_ns is None or end_ns is None else (end_ns - start_ns) / 1e6

    def wait_ms(self, request: str) -> float | None:
        return self.between_ms(self.time("submitted", request), self.time("settled", request))

    def fate(self, request: str) -> str:
        """finished, rejected, never_settled, or skipped: rejected with its SQL never given to the driver."""
        settled = self.first("settled", request)
        if not settled:
            return "never_settled"
        if settled.detail["outcome"] == "resolved":
            return "finished"
        return "rejected" if self.first("sent", request) else "skipped"

    def wrong_results(self) -> dict[str, list[Any]]:
        """The requests whose answer was not one row with their own nonce, and the nonces they got."""
        wrong = {}
        for event in self.events:
            if event.event == "settled" and event.request and event.detail["outcome"] == "resolved":
                got = [row[0] if row else None for row in event.detail["rows"]]
                planned = self.planned(event.request)
                if planned["role"] != "borrower" and got != [planned["nonce"]] * planned.get("answers", True):
                    wrong[event.request] = got
        return wrong

    def caller_saw(self, request: str) -> str:
        settled = self.first("settled", request)
        if not settled:
            return "never settled"
        return "rows" if settled.detail["outcome"] == "resolved" else _error_name(settled)

    def driver_saw(self, request: str) -> str:
        """How the driver's own call ended, which the caller may have left before."""
        if raised := self.first("raised", request):
            return f"raised {_error_name(raised)}"
        return "returned normally" if self.first("returned", request) else "did not return"

    def sleep_was_killed(self, request: str) -> bool:
        """MySQL's SLEEP(), in an answer's second column, returns 1 instead of failing."""
        answers = (self.first(event, request) for event in ("returned", "settled"))
        return any(list(row[1:2]) == [1] for answer in answers if answer for row in answer.detail.get("rows", ()))

    def server_timed_out(self, request: str) -> bool:
        raised = self.first("raised", request)
        if not raised:
            return False
        code = raised.detail["code"]
        return code in TIMEOUT_CODES or (code == "57014" and "timeout" in raised.detail["error"])

    def first_error(self) -> str:
        """The first error from the driver, as the tail of a reason."""
        errors = (event.detail["error"] for event in self.events if event.detail.get("error"))
        return next((f" ({error})" for error in errors if "CancelledError" not in error), "")

    # What the server showed

    def active(self, requests: Iterable[str]) -> Times:
        """How many of these requests each poll saw."""
        changes = np.zeros(len(self.poll_end_ns) + 1, dtype=np.int64)
        for sample in self._samples_of(requests):
            changes[sample.first_poll] += 1
            changes[sample.last_poll + 1] -= 1
        return changes.cumsum()[:-1]

    def poll_before(self, t_ns: int) -> int:
        """The last poll that had ended by then."""
        return max(int(np.searchsorted(self.poll_end_ns, t_ns, side="right")) - 1, 0)

    def longest_blind_ms(self) -> float:
        """The longest stretch of the trial in which no poll ended."""
        begin_ns, end_ns = self.time("begin"), self.time("end")
        if begin_ns is None or end_ns is None or not len(self.poll_end_ns):
            return 0
        first, last = np.searchsorted(self.poll_end_ns, [begin_ns, end_ns])
        return float(np.diff([begin_ns, *self.poll_end_ns[first:last], end_ns]).max() / 1e6)

    def last_seen(self, request: str) -> tuple[int, int | None] | None:
        """The bracket around a request's end: start of the last poll that saw it, end of the next."""
        last = max((sample.last_poll for sample in self._samples_of([request])), default=None)
        if last is None:
            return None
        idle_ns = int(self.poll_end_ns[last + 1]) if last + 1 < len(self.poll_end_ns) else None
        return int(self.poll_start_ns[last]), idle_ns

    def connection_seconds(self, requests: Iterable[str]) -> float:
        middles_s = (self.poll_start_ns + self.poll_end_ns - 2 * self.poll_start_ns[0]) / 2e9
        return float(np.trapezoid(self.active(requests), middles_s))

    def _samples_of(self, requests: Iterable[str]) -> list[Sample]:
        wanted = set(requests)
        return [sample for sample in self.samples if sample.request in wanted]


def _error_name(event: Event) -> str:
    return str(event.detail["code"] or event.detail["error"].partition(":")[0])
