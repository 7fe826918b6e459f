"""A real client closes its socket on a real web server. Does the database hear of it?"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from cancellab.experiments import incident, starvation, stop
from cancellab.experiments.base import Case, Demands, Judgement, Part, from_parts
from cancellab.experiments.incident import IncidentParameters

if TYPE_CHECKING:
    from cancellab.evidence import Evidence
    from cancellab.runner.context import TrialContext

MODES = ("signal", "cancel-aware")
HANDLERS = {"async": ("fastapi", "django"), "def": ("fastapi", "django"), "streaming": ("fastapi",)}
WRITE, WRITTEN_IDS = "write", (2, 3)


def judge_disconnect(evidence: Evidence, p: IncidentParameters) -> Judgement:
    judgement = stop.judge(evidence, p)
    if not judgement.metrics:
        return judgement
    abort_ns, cancel = evidence.time("aborted", stop.QUERY), evidence.first("cancel-sent")
    clocks = {
        "handler_told_ms": evidence.time("handler-told", stop.QUERY),
        "cancel_sent_ms": cancel.detail["started_ns"] if cancel else None,
        "connection_free_ms": evidence.time("sent", stop.FOLLOW_UP),
    }
    times = {name: evidence.between_ms(abort_ns, t_ns) for name, t_ns in clocks.items()}
    return replace(judgement, metrics={**judgement.metrics, **times})


async def write_trial(context: TrialContext, p: IncidentParameters) -> None:
    """A POST inserts a row, works for a while, and inserts a second."""
    subject = await context.subject(pool_size=1)
    await context.make_table()
    first, second = (f"INSERT INTO {context.table} VALUES ({row})" for row in WRITTEN_IDS)
    steps = [first, f"SELECT {context.engine.sleep(p.sleep_ms)}", second]
    write = context.request(
        WRITE, None, *(["BEGIN", *steps, "COMMIT"] if "transaction" in context.case.factors else steps)
    )
    await context.begin()
    subject.send(context.submit(write) | {"method": "POST"})
    await context.watch.until(lambda active: WRITE in active, p.sleep_ms)
    await context.at(context.elapsed_ms() + p.abort_after_ms)
    subject.send(context.abort(write))
    async with context.giving_up_at(p.sleep_ms + p.settle_ms):
        await context.watch.until_quiet()
    await context.at(context.elapsed_ms() + 300)
    await context.read_table()


def judge_write(evidence: Evidence, p: IncidentParameters) -> Judgement:
    abort_ns, table = evidence.time("aborted", WRITE), evidence.first("table")
    if not (abort_ns and table and evidence.active([WRITE])[evidence.poll_before(abort_ns)]):
        return Judgement(
            "invalid", "the observer did not see the handler at work at the abort" + evidence.first_error()
        )
    rows = len(table.detail["ids"]) - 1
    return Judgement("torn-write" if rows == 1 else "all-or-nothing", metrics={"rows_written": rows})


def _disconnect_cases() -> Iterator[Case]:
    for handler, subjects in HANDLERS.items():
        words, factors = f"one client leaves a {handler} handler", {"part": "disconnect"}
        yield Case(handler, words, factors, {"handler": handler}, subjects, MODES)
        behind = {"handler": handler, "base_middleware": True}
        yield Case(
            f"{handler}-middleware", f"{words}, behind a BaseHTTPMiddleware", factors, behind, ("fastapi",), MODES
        )


def _write_case(name: str, words: str, modes: tuple[str, ...], factors: dict[str, Any], **subject_factors: str) -> Case:
    return Case(name, words, {"part": "write", **factors}, {"handler": "async", **subject_factors}, None, modes)


HTTP = from_parts(
    (
        Part(list(_disconnect_cases()), stop.demands, stop.trial, judge_disconnect),
        Part(
            [
                Case(
                    f"pile-up-{h}",
                    f"the starvation incident, on {h} handlers",
                    {"part": "pile-up"},
                    {"handler": h},
                    None,
                    MODES,
                )
                for h in ("async", "def")
            ],
            lambda p, *rest: replace(found := starvation.demands(p, *rest), windows_ms=(*found.windows_ms, (0, 120))),
            starvation.trial,
            starvation.judge,
        ),
        Part(
            [
                _write_case("write", "a client leaves between a POST's two writes", MODES, {}),
                _write_case(
                    "write-cancelled", "the same, with POST cancelled too", ("cancel-aware",), {}, methods="all"
                ),
                _write_case(
                    "write-cancelled-transaction",
                    "the same, with both writes in a transaction",
                    ("cancel-aware",),
                    {"transaction": True},
                    methods="all",
                ),
            ],
            lambda p, *_: Demands(p.sleep_ms + 300, 3, ((0, 25),)),
            write_trial,
            judge_write,
        ),
    ),
    name="http",
    description="close a socket on a real web server: does the disconnect reach the database?",
    kind="http",
    parameters=IncidentParameters,
    verdicts=incident.verdicts(
        *("stopped", "healthy", "all-or-nothing", "stopped-late", "overloaded", "orphaned", "ignored", "starved"),
        *("stuck", "torn-write", "wrong-rows"),
        all_or_nothing="both of the handler's writes are in the table, or neither",
        torn_write="the handler's first write is in the table, and its second is not",
    ),
    metrics={
        "handler_told_ms": "Handler told (ms)",
        "cancel_sent_ms": "Cancel sent (ms)",
        "connection_free_ms": "Connection free (ms)",
        "rows_written": "Rows written, of 2",
        **incident.METRICS,
    },
)
