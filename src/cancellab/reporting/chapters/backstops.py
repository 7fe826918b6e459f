"""The `backstops` notebook's tables, figure and sentences."""

import statistics

import seaborn as sns

from cancellab.analysis import CellResult, Study
from cancellab.reporting import display, figures, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity


def _name(cell: CellResult) -> str:
    closing = ", sockets closed" if cell.mode == "anyio" else ""
    return f"{cell.case} ({cell.subject}{'' if cell.server in ('postgres', 'mysql') else f', {cell.server}'}{closing})"


def ranked(study: Study) -> list[CellResult]:
    """By slow probes, then wanted queries killed, then work saved. Coarsely, so that noise does not decide."""

    def score(cell: CellResult) -> tuple[float, ...]:
        slow, killed, saved = (
            statistics.median(cell.values(m)) for m in ("slow_probes", "wanted_killed", "saved_percent")
        )
        return -(-slow // 5), killed, -round(saved / 5)

    return sorted((cell for cell in study.cells if cell.values("saved_percent")), key=score)


def ranking(study: Study) -> Html:
    metrics = ("slow_probes", "first_probe_ms", "saved_percent", "peak_active")
    rows = [
        {
            "Remedy": display.lines([cell.case, display.small(f"{wording.stack(cell)}, {cell.mode}")]),
            "Verdict, of n": display.verdicts(cell),
            **{study.experiment.metrics[name]: display.metric(cell, name) for name in metrics},
            "Wanted work killed": display.note("killed")(cell) or "none",
        }
        for cell in ranked(study)
    ]
    reasons = [f"{_name(cell)}: {reason}" for cell in study.cells for reason in cell.reasons]
    return display.together(display.table(rows, display.MEDIAN_CAPTION), display.bullets(reasons) if reasons else "")


def errors(study: Study) -> Html:
    naive = [cell for cell in ranked(study) if cell.mode == "naive" and cell.case != "none"]
    return display.table([{"Setting": _name(c), "Code and message": display.note("error")(c)} for c in naive])


def trade(study: Study) -> Html:
    if not (cells := ranked(study)):
        return Html()
    frame = figures.trial_frame(cells)
    frame["remedy"] = [_name(cell) for cell in cells for _ in cell.trials]
    frame["wanted"] = frame["wanted_killed"].map({0: "none killed", 1: "one killed", 2: "both killed"})
    palette = {"none killed": figures.BLUE, "one killed": figures.ORANGE, "both killed": figures.VERMILION}
    with figures.canvas(1.1 + 0.22 * len(cells)) as figure:
        axes = figure.subplots()
        sns.scatterplot(
            frame, x="saved_percent", y="remedy", hue="wanted", style="wanted", palette=palette, s=50, ax=axes
        )
        axes.set(xlabel="Abandoned work saved on the server (%)", ylabel="", ylim=(len(cells) - 0.4, -0.6))
        sns.move_legend(axes, "lower center", bbox_to_anchor=(0.5, 1), ncol=3, title=None, frameon=False)
        return figures.embed(figure, "Work saved and wanted queries killed, in ranked order.")


def best_setting(study: Study) -> list[str]:
    """Not those behind the pooler, whose wanted queries are another service's and so easier to spare."""
    settings = [c for c in ranked(study) if c.mode == "naive" and c.case != "none" and c.server != "pgbouncer"]
    if not settings:
        return []
    best = settings[:1]
    sentences = [
        f"The setting that helped most was {_name(best[0])} at {study.parameters.timeout_ms:,} ms. It left "
        f"{quantity(best, 'slow_probes', 'slow probes')} of {quantity(best, 'probes')}, saved "
        f"{quantity(best, 'saved_percent', 'percent')} of the abandoned work, and killed "
        f"{quantity(best, 'wanted_killed')} of 2 wanted queries."
    ]
    gentle = [
        cell for cell in settings if not max(cell.values("wanted_killed")) and min(cell.values("saved_percent")) > 10
    ]
    if gentle and gentle[0] is not best[0]:
        slow = quantity(gentle[:1], "slow_probes", "slow probes")
        sentences.append(f"The best that killed none was {_name(gentle[0])}, with {slow}.")
    if worse := [cell for cell in settings if max(cell.values("saved_percent")) < -10]:
        sentences.append(f"With {wording.listed(map(_name, worse))} the server carried more than with no setting.")
    return sentences


def findings(study: Study) -> list[str]:
    best = (
        [f"In order, the best remedies were {wording.listed(map(_name, cells[:5]))}."]
        if (cells := ranked(study))
        else []
    )
    return [*best, *best_setting(study)]
