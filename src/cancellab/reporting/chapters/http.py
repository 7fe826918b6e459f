"""The `http` notebook's tables and sentences."""

from cancellab.analysis import Study
from cancellab.reporting import display, wording
from cancellab.reporting.chapters import starvation
from cancellab.reporting.display import Html
from cancellab.reporting.wording import quantity


def disconnects(study: Study) -> Html:
    metrics = ("handler_told_ms", "cancel_sent_ms", "server_stop_ms", "connection_free_ms")
    return display.cell_table(study.part("disconnect"), metrics)


def pile_ups(study: Study) -> Html:
    return starvation.results(study.part("pile-up"))


def writes(study: Study) -> Html:
    return display.cell_table(study.part("write"), ["rows_written"])


def findings(study: Study) -> list[str]:
    sentences = []
    for mode, lead in (("signal", "With the framework alone"), ("cancel-aware", "With our middleware")):
        cells = [cell for cell in study.part("disconnect") if cell.mode == mode]
        if not cells:
            continue
        stopped = wording.by_verdict(cells).get("stopped", [])
        sentence = (
            f"{lead}, a disconnect stopped the query in {len(stopped)} of {wording.counted(len(cells), 'set-up')}"
        )
        if stopped and len(stopped) < len(cells):
            sentence += f" ({wording.listed(f'{cell.subject} {cell.case}' for cell in stopped)})"
        sentences.append(sentence + (f", after {quantity(stopped, 'server_stop_ms', 'ms')}." if stopped else "."))
        if piled := [cell for cell in study.part("pile-up") if cell.mode == mode]:
            sentences[-1] += (
                f" In the pile-up the first healthy request waited {quantity(piled, 'first_probe_ms', 'ms')}."
            )
    if torn := wording.by_verdict(study.part("write")).get("torn-write"):
        where = wording.listed(f"{cell.subject} ({cell.mode}, {cell.case})" for cell in torn)
        sentences.append(f"A POST was left half-written on {where}.")
    return sentences
