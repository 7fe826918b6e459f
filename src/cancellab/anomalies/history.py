"""A trial's raw rows as the checks need them: who left, who stayed, what the server showed, and what was stored."""

from collections import defaultdict
from functools import cached_property

from cancellab.evidence import Evidence
from cancellab.experiments import http
from cancellab.experiments.harm import writes
from cancellab.experiments.harm.common import TARGET, borrowers_fate

NEVER = 1 << 62  # later than any time


class History:
    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        self.end_ns = evidence.time("end") or NEVER
        self.has_server = len(evidence.poll_end_ns) > 0
        self.roles = {
            event.request: event.detail["role"]
            for event in evidence.events
            if event.event == "planned" and event.request and event.detail["role"] != "warm-up"
        }

    def time(self, event: str, request: str) -> int:
        found = self.evidence.time(event, request)
        return NEVER if found is None else found

    @cached_property
    def left(self) -> dict[str, int]:
        """When each caller gave up that had no answer by then."""
        aborts = {name: min(self.time("abort-due", name), self.time("aborted", name)) for name in self.roles}
        return {name: at_ns for name, at_ns in aborts.items() if at_ns < self.time("settled", name)}

    @cached_property
    def told_to_leave(self) -> dict[str, int]:
        """In mode naive the driver never hears of the abort, so it cannot answer for how the caller fares."""
        return {} if self.evidence.mode == "naive" else self.left

    @cached_property
    def wanted(self) -> list[str]:
        """Sent and never given up. A target is not, even where something other than its caller ends it."""
        return [
            name
            for name, role in self.roles.items()
            if role not in (TARGET, "borrower") and self.time("submitted", name) < self.time("aborted", name) == NEVER
        ]

    @cached_property
    def borrowers(self) -> dict[str, str]:
        """Requests that probe for a transaction, and so are meant to fail. Each with its `borrowers_fate`."""
        names = (name for name, role in self.roles.items() if role == "borrower")
        return {name: borrowers_fate(self.evidence, name) for name in names if self.time("submitted", name) != NEVER}

    @cached_property
    def wrongly_answered(self) -> set[str]:
        return set(self.evidence.wrong_results())

    @cached_property
    def _sightings(self) -> dict[str, list[tuple[int, int]]]:
        spans = defaultdict(list)
        for sample in self.evidence.samples:
            first_ns, last_ns = (
                self.evidence.poll_end_ns[sample.first_poll],
                self.evidence.poll_start_ns[sample.last_poll],
            )
            spans[sample.request].append((int(first_ns), int(last_ns)))
        return spans

    def first_seen_ns(self, request: str) -> int:
        return min((first for first, _ in self._sightings.get(request, ())), default=NEVER)

    def last_seen_ns(self, request: str) -> int:
        return max((last for _, last in self._sightings.get(request, ())), default=-NEVER)

    @cached_property
    def stored(self) -> dict[str, tuple[int, int]]:
        """For each request that writes: how many of its rows are in the table, and how many it has."""
        if not (table := self.evidence.first("table")):
            return {}
        ids = set(table.detail["ids"])
        rows = {name: self._rows_written_by(name) for name in self.roles}
        return {name: (len(ids & own), len(own)) for name, own in rows.items() if own}

    def _rows_written_by(self, request: str) -> set[int]:
        """A race's writes do not count: they are aimed at the very moment at which no client can prevent them."""
        fixed = {("writes", TARGET): [writes.WRITTEN_ID], ("write", http.WRITE): http.WRITTEN_IDS}
        part = self.evidence.factors.get("part", "")
        return set(self.evidence.planned(request).get("writes") or fixed.get((part, request), ()))
