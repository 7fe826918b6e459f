"""The `pooler` notebook's tables and sentences."""

from cancellab.analysis import Study
from cancellab.reporting import display, wording
from cancellab.reporting.chapters import harm
from cancellab.reporting.display import Html


def outcomes(study: Study, part: str) -> Html:
    return display.cell_table(study.part(part), ("ran_ms", "caller_release_ms", "innocent_killed"))


def findings(study: Study) -> list[str]:
    sentences = []
    for part, verdicts, words in (
        ("stored-pid", ["innocent-killed"], "Cancelling a stored backend pid killed another client's query"),
        ("cancel-request", ["stopped"], "A recipe's cancel request went through the pooler and stopped the query"),
        ("queued", ["orphaned", "ignored"], "A query aborted while queued inside the pooler later ran to its end"),
        ("disconnect", ["orphaned", "ignored"], "A client that just disconnected left its query running"),
    ):
        cells = [cell for cell in study.part(part) if any(trial.judgement.metrics for trial in cell.trials)]
        cells = [cell for cell in cells if part != "cancel-request" or cell.mode == "cancel-aware"]
        found = [cell for verdict in verdicts for cell in wording.by_verdict(cells).get(verdict, [])]
        if cells:
            count, total = (sum(len(cell.trials) for cell in group) for group in (found, cells))
            where = {"stored-pid": [c.case for c in found], "queued": [f"{c.subject} ({c.mode})" for c in found]}.get(
                part
            )
            sentences.append(f"{words} in {count} of {total} trials{f': {wording.listed(where)}' if where else ''}.")
    return [*sentences, *harm.race_findings(study)]
