"""The replication notebook's tables and sentences."""

import statistics
from collections import Counter
from collections.abc import Sequence
from itertools import groupby

from cancellab.analysis import CellResult, Run, TrialResult, spread
from cancellab.experiments.starvation import ABANDONED, PROBE, StarvationParameters
from cancellab.experiments.workers.common import WorkersParameters
from cancellab.replication.articles import articles
from cancellab.replication.checks import Check, Comparison
from cancellab.reporting import display, wording
from cancellab.reporting.display import Html

WINDOWS_TICK_MS = 15.625  # Windows' default timer resolution
FIGURE_NAMES = {"left_got": "caller got", "unsettled": "which never settled"}


def sources() -> Html:
    return display.bullets(articles()["sources"].values())


def tolerances() -> Html:
    stated = articles()["tolerances"].items()
    return display.table([{"Figure": name, "Within": t["within"], "Because": t["why"]} for name, t in stated])


def tally(checks: Sequence[Check]) -> list[str]:
    counts = Counter(check.verdict for check in checks)
    sentence = (
        f"Of {len(checks)} published rows, {counts['reproduced']} are reproduced, {counts['differs']} differ "
        f"and {counts['not measured']} were not measured."
    )
    differing = Counter(c.figure for check in checks for c in check.comparisons if not c.agrees)
    where = (
        wording.listed(f"{name} ({wording.counted(n, 'row')})" for name, n in differing.items()) if differing else ""
    )
    return [sentence + (f" What differs is {where}." if where else "")]


def tables(checks: Sequence[Check]) -> Html:
    parts = []
    for title, group in groupby(checks, lambda check: check.claim.table):
        parts += [Html("<h3>{}</h3>").format(title), display.table([_row(check) for check in group])]
    return display.together(*parts)


def _row(check: Check) -> dict[str, object]:
    claim = check.claim
    ours: list[object] = [_ours(comparison) for comparison in check.comparisons] or [check.why_not]
    setting = [claim.mode, *([claim.case] if claim.case != "base" else [])]
    return {
        "Row": display.lines([display.name(claim.subject.replace("@", " ")), display.small(", ".join(setting))]),
        "Figure": display.lines(display.name(FIGURE_NAMES.get(figure, figure)) for figure in claim.figures),
        "Published": display.lines(display.name(_published(value)) for value in claim.figures.values()),
        "Ours": display.lines(ours),
        "n": len(check.cell.trials) if check.cell else 0,
        "Verdict": display.badge(check.verdict),
    }


def _published(value: object) -> str:
    return " to ".join(f"{end:,g}" for end in value) if isinstance(value, list) else f"{value}"


def _ours(comparison: Comparison) -> Html:
    if comparison.ours and isinstance(comparison.ours[0], str):
        counts = Counter(comparison.ours)
        text = ", ".join(word if len(counts) == 1 else f"{word} ({n})" for word, n in counts.items())
    else:
        text = wording.median_and_range(spread(comparison.ours))
    return display.name(text) if comparison.agrees else Html("<strong>{}</strong>").format(display.name(f"≠ {text}"))


def explanations(checks: Sequence[Check]) -> Html:
    """An explanation is offered only where the run's own numbers bear it out."""
    explained: dict[str, list[str]] = {}
    for check in checks:
        for comparison in check.comparisons:
            if check.cell and not comparison.agrees:
                why = (
                    _by_survivors(check.cell, comparison)
                    or _by_schedule(comparison)
                    or _by_idle_worker(check.cell, comparison)
                    or "No explanation is known."
                )
                explained.setdefault(why, []).append(f"{comparison.figure} for {wording.cell_name(check.cell)}")
    items = [display.lines([why, display.small(f"Applies to {'; '.join(rows)}.")]) for why, rows in explained.items()]
    return display.bullets(items) if items else display.prose(["No row differs, so there is nothing to explain."])


def _by_schedule(comparison: Comparison) -> str | None:
    p = StarvationParameters()
    last_slow_ms = p.hold_ms - p.slow_ms
    on_schedule = len(range(p.probe_start_ms, last_slow_ms + 1, p.probe_every_ms))
    if comparison.figure != "slow_probes" or not comparison.ours:
        return None
    if abs(statistics.median(comparison.ours) - on_schedule) > 1:
        return None
    period_ms = -(-p.probe_every_ms // WINDOWS_TICK_MS) * WINDOWS_TICK_MS
    drifting = int((last_slow_ms - p.probe_start_ms) // period_ms) + 1
    return (
        f"A probe is slow if it is sent at least {p.slow_ms} ms before the unlock. Our fixed schedule sends "
        f"{on_schedule} by then, and we count that many to within one. A repeating timer on Windows rounds "
        f"{p.probe_every_ms} ms up to {period_ms:.0f} ms, and would send {drifting}. That fits the published counts, "
        "though we have not run the article's harness to confirm it. The stall is the same; the probes are denser."
    )


def _by_survivors(cell: CellResult, comparison: Comparison) -> str | None:
    stall = ("first_probe_ms", "slow_probes", "connection_seconds")
    if comparison.figure not in stall or not any(cell.values("never_settled")):
        return None
    survivors = wording.quantity([cell], "active_at_unlock")
    return (
        "The size of this stall depends on how many queries survive a race between two cancels; see the last section. "
        f"Here {survivors} survived. The published 12.7 and 24.1 connection-seconds are what two and four would give."
    )


def _by_idle_worker(cell: CellResult, comparison: Comparison) -> str | None:
    if cell.case != "search-drop-queued" or comparison.figure == "final_result_ms":
        return None
    p = WorkersParameters()
    # An idle worker runs searches back to back until the last keystroke, and then that one.
    expected = -(-(p.keystrokes - 1) * p.keystroke_ms // p.search_ms) + 1
    if abs(statistics.median(cell.values("dispatches")) - expected) > 1:
        return None
    return (
        "An idle worker starts the first search at once, and another whenever it finishes one, so dropping queued "
        f"jobs leaves {expected} to run, not one. A single dispatch needs a debounce longer than the time between "
        "keystrokes, or a worker that is busy throughout: the last table tries both."
    )


def _stalling(run: Run) -> list[CellResult]:
    study = run.studies.get("starvation")
    cells = study.select(subject="postgres-js", mode="cancel-aware", case=["base", "stall"]) if study else []
    return [cell for cell in cells if cell.version.startswith("3.") and cell.values("probes")]


def _judged(cells: Sequence[CellResult]) -> list[TrialResult]:
    return [trial for cell in cells for trial in cell.trials if trial.judgement.metrics]


def wrong_rows(run: Run) -> list[str]:
    trials = _judged(_stalling(run))
    if not trials:
        return ["This run has no cancel-aware starvation trial on postgres.js 3.x."]
    got = [
        [
            str(nonces[0]).partition(":")[0] in trial.evidence.named(ABANDONED)
            for name, nonces in trial.evidence.wrong_results().items()
            if nonces and name in trial.evidence.named(PROBE)
        ]
        for trial in trials
    ]
    hit = sum(any(probes) for probes in got)
    return [
        f"{'Yes' if hit else 'Not in this run'}: a probe received a cancelled query's row in {hit} of "
        f"{wording.counted(len(trials), 'trial')}. In all, {wording.counted(sum(map(sum, got)), 'probe')} got such a "
        f"row, and {sum(len(probes) - sum(probes) for probes in got)} got another probe's."
    ]


def stall_table(run: Run) -> Html:
    """The trials grouped by how many abandoned queries were still on the server at the unlock."""
    groups: dict[int, list[TrialResult]] = {}
    for trial in _judged(_stalling(run)):
        groups.setdefault(int(trial.judgement.metrics["active_at_unlock"] or 0), []).append(trial)
    headings = {
        "never_settled": "Never settled",
        "connection_seconds": "Connection-seconds",
        "slow_probes": "Slow probes",
        "first_probe_ms": "First probe (ms)",
        "wrong_results": "Wrong results",
    }

    def column(trials: list[TrialResult], metric: str) -> str:
        values = (trial.judgement.metrics[metric] for trial in trials)
        return wording.median_and_range(spread(value for value in values if value is not None))

    return display.table(
        [
            {
                "Survivors": survivors,
                "Trials": len(trials),
                "Which": " ".join(sorted({name for t in trials for name in _survivors(t)}, key=lambda n: int(n[1:]))),
                **{heading: column(trials, metric) for metric, heading in headings.items()},
            }
            for survivors, trials in sorted(groups.items())
        ]
    )


def _survivors(trial: TrialResult) -> list[str]:
    evidence = trial.evidence
    poll = evidence.poll_before(evidence.time("unlock") or 0)
    return [name for name in evidence.named(ABANDONED) if evidence.active([name])[poll]]


def stall_reading(run: Run) -> list[str]:
    metrics = [trial.judgement.metrics for trial in _judged(_stalling(run))]
    if not metrics:
        return []
    pool_size = run.studies["starvation"].parameters.pool_size
    fits = sum(
        m["slow_probes"] == m["active_at_unlock"]
        if m["active_at_unlock"] != pool_size
        else (m["slow_probes"] or 0) > pool_size
        for m in metrics
    )
    return [f"The number of survivors predicts the slow probes in this way in {fits} of {len(metrics)} trials."]
