"""The `workers` notebook's tables, figure and sentences."""

import seaborn as sns

from cancellab.analysis import CellResult, Study
from cancellab.experiments.workers.checking import CHECK_METRICS, LOOPS
from cancellab.experiments.workers.search import STRATEGIES
from cancellab.experiments.workers.states import STATES
from cancellab.reporting import display, figures, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity


def overview(study: Study) -> Html:
    return display.matrix(study.select(case=list(STATES), mode="signal"), across="case")


def states(study: Study) -> Html:
    metrics = ("worker_stop_ms", "slot_free_ms", "caller_release_ms", "cpu_after_abort_ms", "siblings_harmed")
    return display.cell_table(study.select(case=list(STATES)), metrics)


def _rows(heading: str, cells: dict[str, list[CellResult]], metrics: list[str]) -> Html:
    return display.table(
        [
            {
                heading: words,
                "n": len(cell.trials),
                **{cell.experiment.metrics[m]: display.metric(cell, m) for m in metrics},
            }
            for words, found in cells.items()
            for cell in found
        ]
    )


def check_costs(study: Study) -> Html:
    return _rows("One check", {"in a worker process": study.select(case="check-costs")}, list(CHECK_METRICS))


def intervals(study: Study) -> Html:
    cells = {words: study.select(case=f"loop-{loop}") for loop, words in LOOPS.items()}
    return _rows("The loop reads", cells, ["step_ns", "throughput_percent", "worker_stop_ms"])


def trade_off(study: Study) -> Html:
    cells = [cell for cell in study.cells if cell.factors.get("loop", "slow-steps") != "slow-steps"]
    frame = figures.trial_frame(cells)
    if frame.empty or frame["throughput_percent"].isna().all():
        return Html()
    frame["loop"] = frame["case"].str.removeprefix("loop-")
    with figures.canvas(3.2) as figure:
        axes = figure.subplots()
        sns.scatterplot(
            frame,
            x="worker_stop_ms",
            y="throughput_percent",
            hue="loop",
            style="loop",
            palette="colorblind",
            s=45,
            ax=axes,
        )
        axes.set(xscale="log", xlabel="Abort to worker stopped (ms, log scale)", ylabel="Throughput kept (%)")
        axes.xaxis.set_major_formatter(figures.PLAIN_NUMBERS)
        sns.move_legend(axes, "center left", bbox_to_anchor=(1, 0.5), title=None, frameon=False)
        return figures.embed(
            figure, "Each trial's stop time against the throughput that its loop kept. Top left is best."
        )


def _median(study: Study, case: str, metric: str) -> float | None:
    found = wording.pooled(study.select(case=case), metric)
    return found.median if found else None


def advice(study: Study) -> list[str]:
    """What holds in Python of the article's advice."""
    sentences = []
    flag, clock, mask = (_median(study, "check-costs", name) for name in ("flag_ns", "clock_ns", "mask_ns"))
    if flag and clock and mask:
        worth = "cannot pay" if clock >= flag else "saves little" if clock > flag / 2 else "pays"
        sentences.append(
            f"Reading the clock costs {clock:.0f} ns, a bit mask {mask:.0f} ns and the flag itself {flag:.0f} ns, "
            f"so asking the clock whether to read the flag {worth}."
        )
    rule, chunks = (study.select(case=case) for case in ("loop-mask-then-clock", "loop-chunks-4096"))
    if rule and chunks:
        sentences.append(
            f"On a tight loop the article's 8 ms rule stopped in {quantity(rule, 'worker_stop_ms', 'ms')} and kept "
            f"{quantity(rule, 'throughput_percent', 'percent')} of the throughput. Reading the flag between chunks of "
            f"4,096 steps stopped in {quantity(chunks, 'worker_stop_ms', 'ms')} and kept "
            f"{quantity(chunks, 'throughput_percent', 'percent')}."
        )
    return sentences


def search(study: Study) -> Html:
    cells = {words: study.select(case=f"search-{strategy}") for strategy, words in STRATEGIES.items()}
    return _rows("Strategy", cells, ["dispatches", "cpu_ms", "final_result_ms"])


def search_findings(study: Study) -> list[str]:
    whole_ms = _median(study, "search-none", "cpu_ms")
    savings = [
        f"{strategy} {1 - used_ms / whole_ms:.0%}"
        for strategy in list(STRATEGIES)[1:]
        if whole_ms and (used_ms := _median(study, f"search-{strategy}", "cpu_ms"))
    ]
    return (
        [f"In search-as-you-type, the CPU saved against cancelling nothing was: {', '.join(savings)}."]
        if savings
        else []
    )


def findings(study: Study) -> list[str]:
    sentences = []
    queued = study.select(case="queued", mode="signal")
    if started := wording.by_verdict(queued).get("started-anyway"):
        sentences.append(f"A job that was cancelled while queued started anyway on {wording.who(started, queued)}.")
    if killed := wording.by_verdict(study.select(case="stuck", mode="signal")).get("terminated"):
        times = (f"{quantity([cell], 'slot_free_ms', 'ms')} on {cell.subject}" for cell in killed)
        sentences.append(f"From aborting a job stuck in a C call to the next job running took {wording.listed(times)}.")
    return [*sentences, *advice(study), *search_findings(study)]
