"""The `stop` notebook's tables, figure and sentences."""

from collections.abc import Sequence

import seaborn as sns

from cancellab.analysis import CellResult, Study
from cancellab.experiments.stop import PROMPT_MS
from cancellab.reporting import display, figures, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity

OUTCOMES = {
    "stopped": "the server stopped",
    "stopped-late": "the server stopped, but late",
    "orphaned": "the caller was let go while the query kept running",
    "ignored": "the query ran on and the caller kept waiting",
    "wrong-rows": "a request got another's rows",
}


def results(cells: Sequence[CellResult]) -> Html:
    metrics = ("server_stop_ms", "stop_bracket_ms", "caller_release_ms", "follow_up_ms", "wrong_results")
    return display.cell_table(cells, metrics)


def what_worked(study: Study) -> Html:
    """The article's first table: a row a driver and cancel route."""
    rows = []
    for cell in study.select(mode="cancel-aware", case=["base", "pg_cancel_backend"]):
        same = {key: getattr(cell, key) for key in ("subject", "version", "server")}
        signalled = [
            display.lines(
                [
                    display.verdicts(other),
                    display.small(f"idle after {quantity([other], 'server_stop_ms', 'ms')}"),
                ]
            )
            for other in study.select(mode="signal", case="base", **same)
        ]
        rows.append(
            {
                "Driver": cell.subject,
                "Version": wording.edition(cell),
                "Passing a signal": signalled[0] if signalled else "not run",
                "Explicit cancel": display.lines([display.verdicts(cell), display.note("route")(cell)]),
                "Time to stop after cancel (ms)": display.metric(cell, "server_stop_ms"),
            }
        )
    return display.table(rows)


def strategies(study: Study) -> list[CellResult]:
    return [cell for cell in study.cells if "strategy" in cell.factors]


def what_the_driver_saw(study: Study) -> Html:
    columns = {
        "Route": display.note("route"),
        "The driver's call": display.note("driver_saw"),
        "The caller got": display.note("caller_saw"),
    }
    return display.cell_table(
        study.select(mode="cancel-aware", case=["base", "pg_cancel_backend", "lock-wait"]), (), columns
    )


def silent_kills(study: Study) -> list[str]:
    """Where a cancelled sleep returned as if it had succeeded, and what a lock wait did there."""
    sleeps = wording.by_verdict(study.select(mode="cancel-aware", case="base")).get("stopped", [])
    if not (silent := [cell for cell in sleeps if cell.notes("driver_saw")["returned normally"]]):
        return []
    count, total = sum(c.notes("driver_saw")["returned normally"] for c in silent), sum(len(c.trials) for c in silent)
    stacks = list(map(wording.stack, silent))
    sentences = [f"On {wording.listed(stacks)}, the cancelled sleep returned normally in {count} of {total} trials."]
    for cell in study.select(mode="cancel-aware", case="lock-wait"):
        for saw, times in cell.notes("driver_saw").items() if wording.stack(cell) in stacks else ():
            sentences.append(f"On {wording.stack(cell)}, a cancelled lock wait {saw} in {times} of {len(cell.trials)}.")
    return sentences


def stop_times(cells: Sequence[CellResult]) -> Html:
    frame = figures.trial_frame(cells)
    frame = frame.dropna(subset="server_stop_ms") if cells else frame
    if frame.empty:
        return display.prose(["No trial has a stop time."])
    seen = [verdict for verdict in OUTCOMES if verdict in set(frame["verdict"])]
    with figures.canvas(1.2 + 0.24 * frame["cell"].nunique()) as figure:
        axes = figure.subplots()
        sns.scatterplot(
            frame,
            x="server_stop_ms",
            y="cell",
            hue="verdict",
            style="verdict",
            hue_order=seen,
            palette={verdict: figures.GRADE_COLOURS[display.grade(verdict)] for verdict in seen},
            markers=dict(zip(OUTCOMES, figures.MARKERS, strict=False)),
            alpha=0.75,
            s=36,
            ax=axes,
        )
        axes.axvline(PROMPT_MS, color=figures.GREY, linestyle=":")
        axes.set(xscale="log", xlabel="Abort to first seen idle (ms, log scale)", ylabel="")
        axes.set_ylim(frame["cell"].nunique() - 0.4, -0.6)
        axes.xaxis.set_major_formatter(figures.PLAIN_NUMBERS)
        axes.tick_params(axis="x", which="minor", labelbottom=False)
        sns.move_legend(axes, "lower center", bbox_to_anchor=(0.5, 1), ncol=len(seen), title=None, frameon=False)
        description = "Each trial's time from the abort until the server was idle. The dotted line is at 1 s."
        return figures.embed(figure, description)


def findings(study: Study) -> list[str]:
    return [
        f"{lead}, {OUTCOMES[verdict]} on {who}: idle {quantity(cells, 'server_stop_ms', 'ms')} after the abort."
        for lead, verdict, who, cells in wording.per_mode_and_verdict(study.select(case="base"))
    ]
