"""Each check is a pure function of one history. It names the requests that show its anomaly, if it could be seen."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from cancellab.anomalies.history import NEVER, History
from cancellab.evidence import TIMEOUT_CODES, Evidence
from cancellab.experiments.base import MS
from cancellab.experiments.harm.borrowers import phase_outcomes
from cancellab.model.outcomes import Anomaly

# Far longer than any cancel takes, even on a busy machine, and shorter than any work that an experiment abandons.
GRACE_NS = 500 * MS
TOO_BRIEF_TO_RUN_ON = ("race", "phases")
CANCEL_CODES = ("57014", "1317", *TIMEOUT_CODES)
CANCELLATIONS = ("CancelledError", "AbortError", "Aborted", "TimeoutError")
SIGNALS_REASON = "This operation was aborted"  # an AbortSignal's, which a library may wrap in a class of its own


@dataclass(frozen=True)
class Finding:
    found: bool | None  # None if this trial could not have shown it
    requests: tuple[str, ...] = ()  # those whose rows show it


UNSEEN = Finding(None)


def _among(candidates: Iterable[str], shows_it: Callable[[str], object]) -> Finding:
    candidates = list(candidates)
    requests = tuple(filter(shows_it, candidates))
    return Finding(bool(requests), requests) if candidates else UNSEEN


def _either(*findings: Finding) -> Finding:
    if all(finding.found is None for finding in findings):
        return UNSEEN
    requests = tuple(request for finding in findings for request in finding.requests)
    return Finding(bool(requests), requests)


def ran_on(history: History) -> Finding:
    evidence = history.evidence

    def went_on(name: str) -> bool:
        late_ns = history.left[name] + GRACE_NS
        if job := evidence.first("job-ended", name):
            return job.t_ns > history.left[name] and not job.detail["early"]
        returned = late_ns < history.time("returned", name) < NEVER and name not in history.wrongly_answered
        # One that was sent behind another may start late and be cancelled as it does.
        lingered = history.last_seen_ns(name) > max(late_ns, history.first_seen_ns(name) + GRACE_NS)
        return lingered or (returned and not evidence.sleep_was_killed(name))

    def could_tell(name: str) -> bool:
        """A killed job does not say how much of its work it had done."""
        return bool(evidence.first("job-ended", name)) or not evidence.first("job-started", name)

    finding = _among(filter(could_tell, history.left), went_on)
    return UNSEEN if not finding.found and evidence.factors.get("part") in TOO_BRIEF_TO_RUN_ON else finding


def caller_held(history: History) -> Finding:
    def held(name: str) -> bool:
        return min(history.time("settled", name), history.end_ns) > history.left[name] + GRACE_NS

    return _among(history.told_to_leave, held)


def cancel_swallowed(history: History) -> Finding:
    def had_not_begun(name: str) -> bool:
        # Some drivers are handed the SQL before their own queue. Then only the server can tell.
        abort_ns = history.left[name]
        begun_ns = min(history.time("sent", name), history.time("job-started", name))
        unseen_until_ns = min(history.first_seen_ns(name), history.time("settled", name))
        return abort_ns < begun_ns or (history.has_server and abort_ns + GRACE_NS < unseen_until_ns)

    candidates = filter(had_not_begun, history.told_to_leave)
    return _among(candidates, lambda name: history.evidence.fate(name) == "finished")


def wrong_error(history: History) -> Finding:
    def is_wrong(name: str) -> bool:
        settled = history.evidence.first("settled", name)
        assert settled
        code, error = settled.detail.get("code"), settled.detail["error"]
        return not (code in CANCEL_CODES or error.partition(":")[0] in CANCELLATIONS or SIGNALS_REASON in error)

    failed = (name for name in history.told_to_leave if history.evidence.fate(name) in ("rejected", "skipped"))
    return _among(failed, is_wrong)


def _turned_away(history: History, name: str) -> bool:
    """By a pool that abandoned work had filled, and that refuses or times out where another would queue."""
    submitted_ns = history.time("submitted", name)
    full = any(history.last_seen_ns(other) > submitted_ns for other in history.left)
    return history.evidence.fate(name) == "skipped" and full


def pool_starved(history: History) -> Finding:
    evidence = history.evidence
    if not history.left or not history.has_server or evidence.factors.get("part") in TOO_BRIEF_TO_RUN_ON:
        return UNSEEN
    first_abort_ns = min(history.left.values())
    abandoned_until_ns = max(map(history.last_seen_ns, history.left))

    def waited(name: str) -> bool:
        overdue_ns = max(history.time("submitted", name), first_abort_ns) + GRACE_NS
        served_ns = min(history.first_seen_ns(name), history.time("settled", name))
        return overdue_ns < min(served_ns, abandoned_until_ns) or _turned_away(history, name)

    everyone = (*history.wanted, *history.borrowers)
    return _among((name for name in everyone if history.time("settled", name) > first_abort_ns), waited)


def connection_lost(history: History) -> Finding:
    evidence = history.evidence
    if phases := phase_outcomes(evidence):  # here the harness has counted the pool
        return _among(phases, lambda phase: phases[phase]["connections_lost"] > 0)
    last_poll_ns = evidence.poll_start_ns[-1] if history.has_server else NEVER
    if not history.left or any(history.last_seen_ns(name) >= last_poll_ns for name in history.roles):
        return UNSEEN  # whoever still waits may be waiting for that query
    finding = _among((*history.wanted, *history.borrowers), lambda name: evidence.fate(name) == "never_settled")
    # An answer proves the whole pool only if that is one connection, which one request was enough to warm.
    return finding if finding.found or len(evidence.named("warm-up")) == 1 else UNSEEN


def open_transaction(history: History) -> Finding:
    return _among(history.borrowers, lambda name: history.borrowers[name] == "open_transactions")


def write_committed(history: History) -> Finding:
    def could_have_been_prevented(name: str) -> bool:
        during_commit = history.time("committing", name) <= history.time("aborted", name) < NEVER
        return history.evidence.fate(name) in ("rejected", "skipped") and not during_commit

    return _among(filter(could_have_been_prevented, history.stored), lambda name: history.stored[name][0] > 0)


def write_lost(history: History) -> Finding:
    succeeded = (name for name in history.stored if history.evidence.fate(name) == "finished")
    return _among(succeeded, lambda name: history.stored[name][0] < history.stored[name][1])


def torn_write(history: History) -> Finding:
    several = (name for name, (_, rows) in history.stored.items() if rows > 1)
    return _among(several, lambda name: 0 < history.stored[name][0] < history.stored[name][1])


def innocent_killed(history: History) -> Finding:
    evidence = history.evidence

    def failed(name: str) -> bool:
        if evidence.fate(name) == "skipped":
            return not _turned_away(history, name)
        return evidence.fate(name) == "rejected" or evidence.sleep_was_killed(name)

    def failed_in_its_query(name: str) -> bool:
        """A borrower that a full pool turns away is counted as a lost connection."""
        return history.borrowers[name] == "innocent_killed" and evidence.fate(name) != "skipped"

    return _either(_among(history.wanted, failed), _among(history.borrowers, failed_in_its_query))


def wrong_rows(history: History) -> Finding:
    answered = (name for name in history.roles if history.evidence.fate(name) == "finished")
    borrowers = _among(history.borrowers, lambda name: history.borrowers[name] == "wrong_results")
    return _either(_among(answered, lambda name: name in history.wrongly_answered), borrowers)


def crashed(history: History) -> Finding:
    return Finding(history.evidence.first("crashed") is not None)


CHECKS: dict[Anomaly, Callable[[History], Finding]] = {
    Anomaly.RAN_ON: ran_on,
    Anomaly.CALLER_HELD: caller_held,
    Anomaly.CANCEL_SWALLOWED: cancel_swallowed,
    Anomaly.WRONG_ERROR: wrong_error,
    Anomaly.POOL_STARVED: pool_starved,
    Anomaly.CONNECTION_LOST: connection_lost,
    Anomaly.OPEN_TRANSACTION: open_transaction,
    Anomaly.WRITE_COMMITTED: write_committed,
    Anomaly.WRITE_LOST: write_lost,
    Anomaly.TORN_WRITE: torn_write,
    Anomaly.INNOCENT_KILLED: innocent_killed,
    Anomaly.WRONG_ROWS: wrong_rows,
    Anomaly.CRASHED: crashed,
}
# Nothing that went wrong with a trial can explain these away.
CERTAIN = (Anomaly.WRONG_ROWS, Anomaly.CRASHED)


def examine(evidence: Evidence, ran_its_course: bool) -> dict[Anomaly, Finding]:
    """A trial that was cut short or is invalid clears nobody, and convicts only of what is certain."""
    history = History(evidence)
    if ran_its_course:
        return {anomaly: check(history) for anomaly, check in CHECKS.items()}
    certain = {anomaly: CHECKS[anomaly](history) for anomaly in CERTAIN}
    return dict.fromkeys(Anomaly, UNSEEN) | {anomaly: finding for anomaly, finding in certain.items() if finding.found}
