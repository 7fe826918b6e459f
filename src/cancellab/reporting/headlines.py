"""The few findings that matter most. Each is stated only if this run shows it."""

from collections.abc import Iterator

from cancellab.analysis import CellResult, Run
from cancellab.reporting import wording
from cancellab.reporting.stacks import Stack
from cancellab.reporting.wording import by_verdict, listed, quantity

Headline = tuple[str, str]  # the claim, and its figures


def headlines(run: Run, stacks: list[Stack]) -> list[Headline]:
    return [*_starvation(run), *_signals(stacks), *_alarms(stacks), *_http(run)]


def _starvation(run: Run) -> Iterator[Headline]:
    if not (study := run.studies.get("starvation")):
        return
    starved = by_verdict(study.select(case="base", mode="naive")).get("starved")
    healthy = by_verdict(study.select(case="base", mode="cancel-aware")).get("healthy")
    if starved and (waited := wording.pooled(starved, "first_probe_ms")):
        p = study.parameters
        text = f"Behind {p.requests} of them on a pool of {p.pool_size}, "
        text += f"a healthy query waited {wording.number(waited.median)} ms."
        if healthy and (spared := wording.pooled(healthy, "first_probe_ms")):
            text += f" Cancelling cut that to {wording.number(spared.median)} ms"
            text += f" on {wording.counted(len(healthy), 'stack')}."
        yield "Abandoned queries starve the pool.", text
    grown = by_verdict(study.select(case="waves")).get("overloaded")
    if grown and (peak := wording.pooled(grown, "peak_active")) and peak.median > study.parameters.pool_size:
        stacks = wording.counted(len({cell.subject for cell in grown}), "stack")
        left = quantity(grown, "peak_active", "queries")
        text = f"On {stacks} a pool of {study.parameters.pool_size} left {left} running."
        yield "A healthy pool can hide an overloaded server.", text


def _signals(stacks: list[Stack]) -> Iterator[Headline]:
    def stopping(mode: str) -> tuple[list[str], int]:
        cells = [c for stack in stacks for c in stack.modes.get(mode, []) if c.experiment.name == "stop"]
        cells = [cell for cell in cells if cell.values("wrong_results")]  # those with a verdict
        return [wording.stack(cell) for cell in cells if set(cell.verdicts) == {"stopped"}], len(cells)

    (stopped, tried), (under_anyio, tried_anyio) = stopping("signal"), stopping("anyio")
    if tried:
        claim = (
            "The platform's signal was enough."
            if len(stopped) == tried
            else "A signal alone does not always stop the query."
        )
        text = f"It sufficed on {len(stopped)} of {wording.counted(tried, 'stack')}"
        yield (
            claim,
            text + (f", and an anyio cancel scope on {len(under_anyio)} of {tried_anyio}." if tried_anyio else "."),
        )


def _only_bare(cells: list[CellResult] | None) -> bool:
    return bool(cells) and all(cell.factors.get("pool") == "bare" for cell in cells or ())


def _alarms(stacks: list[Stack]) -> Iterator[Headline]:
    def showing(verdict: str) -> list[str]:
        return [
            stack.name + (" with no pool" if _only_bare(stack.alarms.get(verdict)) else "")
            for stack in stacks
            if verdict in stack.alarms or any(verdict in c.verdicts for cells in stack.modes.values() for c in cells)
        ]

    if wrong := showing("wrong-rows"):
        yield "A cancel can hand one request another's rows.", f"It did on {listed(wrong)}."
    if committed := showing("write-committed"):
        yield (
            "An abandoned write can still commit.",
            f"It did on {wording.counted(len(committed), 'stack')}, not counting aborts during COMMIT.",
        )


def _http(run: Run) -> Iterator[Headline]:
    cells = (
        [cell for cell in run.studies["http"].part("disconnect") if cell.mode == "signal"]
        if "http" in run.studies
        else []
    )
    if deaf := by_verdict(cells).get("orphaned"):
        yield (
            "An HTTP disconnect may never reach the database.",
            f"The query ran on in {len(deaf)} of {len(cells)} kinds of handler.",
        )
