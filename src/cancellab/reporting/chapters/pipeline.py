"""The `pipeline` notebook's tables, figures and sentences."""

from collections import Counter
from collections.abc import Collection, Sequence

from cancellab.analysis import CellResult, Study, TrialResult
from cancellab.experiments.pipeline import ABANDONED, Story, stories
from cancellab.experiments.pipeline_cases import BLOCK_PLACES, BLOCKS, POLICIES, SCENARIOS
from cancellab.reporting import display, lanes, wording
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity

MOST_PANELS = 5


def policies() -> Html:
    return display.table([{"Our policy": display.name(name), "What it does": what} for name, what in POLICIES.items()])


def _who(cell: CellResult) -> str:
    if policy := cell.factors.get("policy"):
        return f"our {policy}"
    return wording.stack(cell) + (" signal" if cell.subject == "postgres-js" and cell.mode == "signal" else "")


def _in(study: Study, scenarios: Collection[str]) -> list[CellResult]:
    return [cell for cell in study.cells if cell.factors["scenario"] in scenarios]


def _stories(trial: TrialResult) -> list[Story]:
    return stories(trial.evidence, trial.evidence.time("aborted", trial.evidence.named(ABANDONED)[0]) or 0)


def _usual(cell: CellResult) -> TrialResult | None:
    """The first trial with the cell's commonest verdict."""
    judged = [trial for trial in cell.trials if trial.judgement.metrics]
    counts = Counter(trial.judgement.verdict for trial in judged)
    return max(judged, key=lambda trial: counts[trial.judgement.verdict], default=None)


def _account(cell: CellResult) -> Html:
    if not (trial := _usual(cell)):
        return display.lines(cell.reasons)
    groups: dict[str, list[str]] = {}
    for story in _stories(trial):
        kept = f", {story.writes_kept} of {wording.counted(story.writes, 'write')} kept" if story.writes else ""
        groups.setdefault(story.told + kept, []).append(story.name + "*" * story.aborted)
    return display.lines(f"{_names(names)}: {told}" for told, names in groups.items())


def _names(names: Sequence[str]) -> str:
    numbers = [int(name.strip("r*")) for name in names]
    in_a_row = len(names) > 3 and numbers[-1] - numbers[0] == len(names) - 1
    return f"{names[0]} to {names[-1]}" if in_a_row else " ".join(names)


def scenarios(study: Study, names: Collection[str]) -> Html:
    """For each scenario: a row a stack or policy, and a lane chart with a panel for each different course of events."""
    parts = []
    for name in names:
        if not (cells := _in(study, [name])):
            continue
        rows = [
            {
                "Who": display.name(_who(cell)),
                "Verdict, of n": display.verdicts(cell),
                "Running, sent behind, queued": " / ".join(
                    wording.span(found)
                    for state in ("running", "sent_behind", "queued")
                    if (found := wording.pooled([cell], state))
                ),
                "What callers got": _account(cell),
                "Abort to last caller free (ms)": display.metric(cell, "caller_release_ms"),
            }
            for cell in cells
        ]
        heading = Html("<h3>{}: {}</h3>").format(name, SCENARIOS[name].description)
        parts += [heading, display.table(rows), _lane_chart(name, cells)]
    return display.together(*parts) if parts else display.table([])


def _lane_chart(name: str, cells: Sequence[CellResult]) -> Html:
    courses: dict[tuple[Story, ...], tuple[TrialResult, list[str]]] = {}
    for cell in cells:
        if trial := _usual(cell):
            courses.setdefault(tuple(_stories(trial)), (trial, []))[1].append(_who(cell))
    panels = [
        (f"{who[0]}{f' and {len(who) - 1} alike' if who[1:] else ''}: {trial.judgement.verdict}", trial.evidence)
        for trial, who in courses.values()
    ]
    description = f"Scenario {name}: a row per connection and a bar per request, with what its caller got on the right."
    return lanes.chart(panels[:MOST_PANELS], description) if panels else Html()


def _under(study: Study, policy: str) -> list[CellResult]:
    return [cell for cell in study.cells if cell.case.endswith(f":{policy}")]


def _harm(cells: Sequence[CellResult]) -> tuple[int, int]:
    """Trials in which a neighbour was harmed, and trials in which one shared a connection with an aborted request."""
    metrics = [trial.judgement.metrics for cell in cells for trial in cell.trials]
    at_risk = [m for m in metrics if m.get("neighbour_wait_ms") is not None and m["sent_behind"]]
    return sum(bool(m["innocent_killed"] or m["wrong_results"]) for m in at_risk), len(at_risk)


def policy_table(study: Study) -> Html:
    rows = []
    for policy in POLICIES:
        if cells := _under(study, policy):
            in_front = [cell for cell in cells if cell.factors["scenario"] == "in-front"]
            aborted = sum(sum(cell.values(fate)) for cell in cells for fate in ("rejected", "finished", "skipped"))
            ran_on = sum(sum(cell.values("ran_on")) for cell in cells)
            rows.append(
                {
                    "Our policy": display.name(policy),
                    "Trials that harmed a neighbour": wording.rate(*_harm(cells)),
                    "Aborted requests that ran on": f"{ran_on:.0f} of {aborted:.0f}",
                    "Abort to caller free (ms)": quantity(cells, "caller_release_ms"),
                    "Wait behind an aborted query (ms)": quantity(in_front, "neighbour_wait_ms") if in_front else "",
                }
            )
    return display.table(rows)


def price(study: Study) -> list[str]:
    guarded = _under(study, "guarded")
    controls = [*_under(study, "cancel-at-once"), *_under(study, "cancel-at-head")]
    if not _harm(guarded)[1]:
        return []
    sentence = f"Our guarded pipelining policy harmed a neighbour in {wording.rate(*_harm(guarded))}"
    if _harm(controls)[1]:
        sentence += f"; the two that cancel without looking did in {wording.rate(*_harm(controls))}"
    sentences = [f"{sentence}."]
    waiting, spared = ([c for c in cells if c.factors["scenario"] == "in-front"] for cells in (guarded, controls))
    if waiting and spared:
        sentences.append(
            "Its price is that a query with a wanted one behind it is never cancelled: that neighbour waited "
            f"{quantity(waiting, 'neighbour_wait_ms', 'ms')}, against {quantity(spared, 'neighbour_wait_ms', 'ms')}."
        )
    return sentences


def findings(study: Study) -> list[str]:
    sentences = []
    drivers = [cell for cell in study.cells if "policy" not in cell.factors]
    for verdict, words in (
        ("wrong-rows", "gave a request another's rows"),
        ("stuck", "left requests that never settled"),
        ("innocent-killed", "cancelled a request that was still wanted"),
        ("write-committed", "committed a write whose caller had left"),
    ):
        if cells := wording.by_verdict(drivers).get(verdict):
            same = [cell for cell in drivers if any((cell.case, cell.mode) == (c.case, c.mode) for c in cells)]
            where = wording.listed(cell.case for cell in cells)
            sentences.append(f"{wording.who(cells, same)} {words}, in {where}.")
    return [*sentences, *price(study)]


def blocks(study: Study) -> Html:
    cells = _in(study, BLOCKS)
    rows = [
        {
            "Cancelled": BLOCK_PLACES[cell.factors["block"]],
            "Stack": display.name(wording.stack(cell)),
            "Verdict, of n": display.verdicts(cell),
            "What the caller got": _account(cell),
            "Abort to caller free (ms)": display.metric(cell, "caller_release_ms"),
        }
        for cell in cells
    ]
    panels = [(BLOCK_PLACES[cell.factors["block"]], trial.evidence) for cell in cells if (trial := _usual(cell))]
    description = "The block's one request, for each place where the cancel lands."
    return display.together(display.table(rows), lanes.chart(panels, description) if panels else "")
