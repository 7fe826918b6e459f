"""The `harm` notebook's tables and sentences."""

from collections.abc import Sequence

from cancellab.analysis import CellResult, Study
from cancellab.experiments.harm.borrowers import PHASES
from cancellab.experiments.harm.writes import WHEN
from cancellab.reporting import display, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity, total


def _judged(cells: Sequence[CellResult], metric: str) -> int:
    return sum(len(cell.values(metric)) for cell in cells)


def writes(study: Study) -> Html:
    """A row a stack and mode. INSERT and UPDATE are pooled."""
    groups: dict[tuple[str, str], list[CellResult]] = {}
    for cell in study.part("writes"):
        groups.setdefault((wording.stack(cell), cell.mode), []).append(cell)

    def entry(cells: list[CellResult]) -> Html:
        if not cells:
            return Html()
        told = wording.listed(note for cell in cells for note in cell.notes("told") or ["nothing measured"])
        kept = f"in the table {total(cells, 'committed')} of {_judged(cells, 'committed')}"
        return display.lines([display.verdicts(wording.merged(cells)), display.small(f"told {told}; {kept}")])

    return display.table(
        [
            {
                "Stack": display.name(stack),
                "Mode": display.name(mode),
                **{
                    f"Aborted {words}": entry([c for c in cells if c.factors["when"] == w]) for w, words in WHEN.items()
                },
            }
            for (stack, mode), cells in groups.items()
        ]
    )


def retry_advice(study: Study) -> list[str]:
    sentences = []
    for when, words in WHEN.items():
        cells = [cell for cell in study.part("writes") if cell.factors["when"] == when]
        if surprised := [cell for cell in cells if total([cell], "surprise_commits")]:
            share = f"{total(cells, 'surprise_commits')} of {_judged(cells, 'committed')} trials"
            every = len(surprised) > len(cells) * 0.8
            who = "" if every else f", on {wording.listed(f'{cell.subject} ({cell.mode})' for cell in surprised)}"
            sentences.append(f"A write aborted {words} committed though its caller saw a failure in {share}{who}.")
    guarded = [c for c in study.part("writes") if (c.factors["when"], c.mode) == ("transaction", "cancel-aware")]
    if count := _judged(guarded, "committed"):
        sentences.append(
            f"With a recipe, a write aborted in a transaction before its COMMIT was in the table in "
            f"{wording.rate(total(guarded, 'committed'), count)}."
        )
    return sentences


def next_borrower(study: Study) -> Html:
    cells = study.part("next-borrower")
    pooled = [cell for cell in cells if cell.case == "next-borrower"]
    others = [cell for cell in cells if cell.case != "next-borrower"]
    counts = ("wrong_results", "innocent_killed", "open_transactions", "connections_lost")
    return display.together(display.matrix(pooled), display.cell_table(others, counts) if others else "")


def phases(study: Study) -> Html:
    def where(cell: CellResult) -> str:
        harmed = [phase for phase in PHASES if set(cell.notes(phase)) - {"unharmed", "no wait"}]
        return f"after {wording.listed(harmed)}" if harmed else ""

    return display.matrix(study.part("phases"), where)


def phase_coverage(study: Study) -> list[str]:
    cells = study.part("phases")
    landed = {p: sum(n for c in cells for word, n in c.notes(p).items() if word != "no wait") for p in PHASES}
    counts = ", ".join(f"{phase} {count}" for phase, count in landed.items())
    return [f"Trials in which an abort landed in each phase: {counts}."] if cells else []


def races(study: Study) -> Html:
    return display.table(
        [
            {
                "Stack": display.name(wording.stack(cell)),
                "Cancel": display.lines([display.note("route")(cell) or "the driver's own", display.small(cell.case)]),
                "Verdict, of n": display.verdicts(cell),
                "Innocents killed": wording.innocents_killed([cell]),
                "Before, after the end": f"{total([cell], 'landed_before')}, {total([cell], 'landed_after')}",
                "Wrong, lost, discarded": ", ".join(
                    str(total([cell], name)) for name in ("wrong_results", "connections_lost", "discarded")
                ),
            }
            for cell in study.part("race")
        ]
    )


def race_findings(study: Study) -> list[str]:
    races = [cell for cell in study.part("race") if cell.values("races")]
    recipes = [c for c in races if c.mode == "cancel-aware" and not c.factors.keys() & {"remedy", "library"}]
    groups = {
        "Sent and forgotten, cancels aimed at a query's end killed the next query in": [
            cell for cell in recipes if "cancel" in cell.factors
        ],
        "Awaited before the connection was reused, such cancels killed the next query in": [
            cell for cell in recipes if "cancel" not in cell.factors
        ],
    }
    sentences = [f"{lead} {wording.innocents_killed(cells)}." for lead, cells in groups.items() if cells]
    for factor, lead in (("library", "The library's own cancel"), ("remedy", "The printed remedy")):
        cells = [cell for cell in races if factor in cell.factors]
        killing = dict.fromkeys(wording.stack(cell) for cell in cells if total([cell], "innocent_killed"))
        if tried := set(map(wording.stack, cells)):
            who = f": {wording.listed(killing)}" if killing else ". The table of races gives each one's bound"
            sentences.append(
                f"{lead} killed the next query on {len(killing)} of {wording.counted(len(tried), 'stack')}{who}."
            )
    return sentences


def silence(study: Study) -> Html:
    metrics = ("caller_release_ms", "follow_up_ms")
    return display.cell_table(study.part("silence"), metrics, {"The query, at the end": display.note("server")})


def who(study: Study) -> Html:
    return display.table(
        [
            {
                "Stack": display.name(wording.stack(cell)),
                "Cancelled by": cell.factors["by"].replace("-", " "),
                "n": len(cell.trials),
                "Code": display.note("code")(cell),
                "The query's error": display.note("message")(cell) or display.lines(cell.reasons),
                "The canceller's error": display.lines(wording.without_numbers(cell.notes("refusal"))),
            }
            for cell in sorted(study.part("who"), key=wording.stack)
        ]
    )


def findings(study: Study) -> list[str]:
    sentences = [*retry_advice(study), *race_findings(study)]
    pools = [*study.select(case="next-borrower"), *study.select(case="next-borrower-bare"), *study.part("phases")]
    for verdict, cells in wording.by_verdict(pools).items():
        if verdict in study.experiment.verdicts and verdict != "unharmed":
            who = wording.listed(f"{wording.stack(cell)} ({cell.case}, {cell.mode})" for cell in cells)
            sentences.append(f"On {who}, {study.experiment.verdicts[verdict]}.")
    for cell in (cell for cell in study.part("silence") if total([cell], "callers_held")):
        wait = (
            f"for {quantity([cell], 'caller_release_ms', 'ms')}" if cell.values("caller_release_ms") else "to the end"
        )
        sentences.append(f"In {cell.case}, {wording.stack(cell)} ({cell.mode}) held its caller {wait}.")
    return sentences
