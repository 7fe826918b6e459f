"""The `starvation` notebook's tables, figures and sentences."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from cancellab.analysis import CellResult, Study, TrialResult
from cancellab.experiments.starvation import ABANDONED, PROBE
from cancellab.reporting import display, figures, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity

OUTCOMES = {
    "healthy": "the pool stayed healthy",
    "overloaded": "probes looked fine while abandoned queries kept running",
    "starved": "the pool starved",
    "stuck": "some requests never settled",
    "wrong-rows": "requests got other requests' rows",
}


def results(cells: Sequence[CellResult]) -> Html:
    """What healthy callers felt, beside what the server carried."""
    metrics = (
        "first_probe_ms",
        "slow_probes",
        "probes",
        "connection_seconds",
        "peak_active",
        "active_at_unlock",
    )
    return display.cell_table(cells, metrics)


def fates(cells: Sequence[CellResult]) -> Html:
    metrics = ("rejected", "finished", "skipped", "never_settled", "unsettled_probes", "wrong_results")
    return display.cell_table(cells, metrics)


def expectation(study: Study) -> list[str]:
    """What the pool and the lock dictate when nothing is cancelled, beside what was measured."""
    p = study.parameters
    naive = study.select(mode="naive", case="base")
    if p.requests < p.pool_size or not naive:
        return []
    return [
        f"With nothing cancelled, arithmetic says that the first probe waits {p.hold_ms - p.probe_start_ms:,} ms "
        f"(the lock, less the probe's late start) and that the server carries "
        f"{wording.number(p.pool_size * p.hold_ms / 1000)} connection-seconds (the pool times the lock). "
        f"The naive rows measured {quantity(naive, 'first_probe_ms', 'ms')} "
        f"and {quantity(naive, 'connection_seconds', 'connection-seconds')}."
    ]


def strategy_findings(study: Study) -> list[str]:
    """What goes wrong under the query builders' strategies that do cancel."""
    cancelling = [cell for cell in study.cells if cell.factors.get("strategy", "ignore query") != "ignore query"]
    sentences = []
    for verdict, words in (("stuck", "the pool did not recover after the unlock"), ("crashed", "the process crashed")):
        for case, group in groupby(wording.by_verdict(cancelling).get(verdict, []), lambda cell: cell.case):
            sentences.append(f"Under {case}, {words} on {wording.who(list(group), study.select(case=case))}.")
    return sentences


def timelines(study: Study) -> Html:
    """One figure for each pattern of verdicts, drawn from the first stack that shows it."""
    patterns: dict[tuple[object, ...], list[list[CellResult]]] = {}
    for _, group in groupby(study.select(case="base", mode=["naive", "signal", "cancel-aware"]), wording.stack):
        if cells := [cell for cell in group if any(trial.judgement.metrics for trial in cell.trials)]:
            patterns.setdefault(tuple((c.mode, [*c.verdicts][-1]) for c in cells), []).append(cells)
    most = max((len(first) for first, *_ in patterns.values()), default=0)
    return display.together(
        *(
            timeline(first, [wording.stack(cells[0]) for cells in alike])
            for first, *alike in patterns.values()
            if len(first) == most
        )
    )


def timeline(cells: Sequence[CellResult], alike: Sequence[str] = ()) -> Html:
    with figures.canvas(3.6) as figure:
        grid = figure.subplots(2, len(cells), sharex=True, sharey="row", squeeze=False)
        for cell, (above, below) in zip(cells, grid.T, strict=True):
            trial = next(trial for trial in cell.trials if trial.judgement.metrics)
            above.set_title(f"{cell.mode}: {trial.judgement.verdict}")
            _draw_trial(trial, above, below)
        grid[0, 0].set(ylabel="Abandoned queries\non the server", ylim=(-0.2, grid[0, 0].get_ylim()[1] * 1.3))
        grid[0, 0].yaxis.set_major_locator(MaxNLocator(5, integer=True))
        grid[1, 0].set(ylabel="Probe latency\n(ms, log scale)", yscale="log")
        grid[1, 0].yaxis.set_major_formatter(figures.PLAIN_NUMBERS)
        grid[1, 0].tick_params(axis="y", which="minor", labelleft=False)
        figure.suptitle(wording.stack(cells[0]))
        same = f" The verdicts were the same on {wording.listed(alike)}." if alike else ""
        return figures.embed(
            figure,
            f"The first trial of each mode on {wording.stack(cells[0])}: abandoned queries active on the server, "
            f"above each probe's latency at the time it was sent. A cross is a probe that never settled.{same}",
        )


def _draw_trial(trial: TrialResult, above: Axes, below: Axes) -> None:
    evidence = trial.evidence
    abandoned = evidence.named(ABANDONED)
    begin_ns = evidence.time("begin") or 0

    def seconds(event: str, request: str | None = None) -> float:
        return ((evidence.time(event, request) or begin_ns) - begin_ns) / 1e9

    times_s, active = (evidence.poll_end_ns - begin_ns) / 1e9, evidence.active(abandoned)
    corners = np.flatnonzero(np.diff(active, prepend=active[0], append=-1)[:-1])
    x, y = [0, *times_s[corners], times_s[-1]], [0, *active[corners], active[-1]]
    sns.lineplot(x=x, y=y, drawstyle="steps-post", estimator=None, sort=False, color=figures.VERMILION, ax=above)
    above.fill_between(x, y, step="post", color=figures.VERMILION, alpha=0.15, linewidth=0)

    waits = {seconds("submitted", probe): evidence.wait_ms(probe) for probe in evidence.named(PROBE)}
    answered = {sent: wait for sent, wait in waits.items() if wait is not None}
    sns.scatterplot(x=list(answered), y=list(answered.values()), color=figures.BLUE, s=12, linewidth=0, ax=below)
    lost = [sent for sent in waits if sent not in answered]
    below.plot(lost, [(times_s[-1] - sent) * 1000 for sent in lost], "x", color=figures.PURPLE, markersize=4)
    below.set_xlabel("Seconds from the first request")

    for label, at_s, side in (
        ("abort", seconds("aborted", abandoned[0]), 1),
        ("unlock", seconds("unlock"), -1),
    ):
        for axes in (above, below):
            axes.axvline(at_s, color="black", linestyle=":", linewidth=0.9)
        above.annotate(
            label,
            (at_s, 0.97),
            xycoords=("data", "axes fraction"),
            xytext=(3 * side, 0),
            textcoords="offset points",
            ha="left" if side > 0 else "right",
            va="top",
        )


def findings(study: Study) -> list[str]:
    return (
        [
            f"{lead}, {OUTCOMES[verdict]} on {who}: the first probe waited {quantity(cells, 'first_probe_ms', 'ms')}, "
            f"and abandoned queries held {quantity(cells, 'connection_seconds', 'connection-seconds')}."
            for lead, verdict, who, cells in wording.per_mode_and_verdict(study.select(case="base"))
        ]
        + overload_findings(study)
        + strategy_findings(study)
    )


def overload(study: Study) -> Html:
    def peak(cell: CellResult) -> str:
        return f"peak {quantity([cell], 'peak_active')}, {quantity([cell], 'slow_probes')} slow probes"

    return display.matrix(study.select(case="waves"), peak)


def overload_findings(study: Study) -> list[str]:
    sentences, size = [], study.parameters.pool_size
    waves = study.select(case="waves")
    grown = [c for c in wording.by_verdict(waves).get("overloaded", []) if min(c.values("peak_active")) > size]
    if grown:
        sentences.append(
            f"Over waves, {quantity(grown, 'peak_active', 'abandoned queries')} piled up on the server from a pool of "
            f"{size} while every probe looked healthy, on {wording.listed(f'{c.subject} ({c.mode})' for c in grown)}."
        )
    if stuck := wording.by_verdict(study.select(case="no-probes")).get("stuck"):
        who = wording.listed(f"{wording.stack(cell)} ({cell.mode})" for cell in stuck)
        sentences.append(f"A request that was already queued was never served on {who}.")
    return sentences


def sizes(study: Study) -> Html:
    """Each size beside what the pool and the lock dictate."""
    rows = []
    for cell in study.cells:
        if cell.subject == "psycopg" and cell.case.startswith("size-"):
            p = study.parameters.under(cell.factors)
            naive, held = cell.mode == "naive", min(p.pool_size, p.requests)
            wait_ms = p.hold_ms - p.probe_start_ms if naive and p.requests >= p.pool_size else 0
            rows.append(
                {
                    "Pool, requests, lock (ms)": f"{p.pool_size}, {p.requests}, {p.hold_ms:,}",
                    "Mode": display.name(cell.mode),
                    "Verdict, of n": display.verdicts(cell),
                    "First probe: model (ms)": f"{wait_ms:,}",
                    "Measured (ms)": display.metric(cell, "first_probe_ms"),
                    "Connection-seconds: model": wording.number(
                        held * (p.hold_ms if naive else p.abort_after_ms) / 1000
                    ),
                    "Measured": display.metric(cell, "connection_seconds"),
                }
            )
    return display.table(rows, display.MEDIAN_CAPTION)
