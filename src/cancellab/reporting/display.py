"""HTML fragments that show in a notebook, in the report and in its PDF. Text given to them stays text."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import get_lexer_by_name

from cancellab import noise
from cancellab.analysis import CellResult, Study, spread
from cancellab.model.outcomes import GRADES, Anomaly
from cancellab.paths import PACKAGE
from cancellab.reporting import wording
from cancellab.subjects.catalog import MODES

SYMBOLS = {"good": "✓", "doubtful": "▲", "bad": "✗", "alarming": "‼", "neutral": "○"}
MEDIAN_CAPTION = "The median, with the range below it where trials differ."

Column = Callable[[CellResult], object]


class Html(Markup):
    def _repr_html_(self) -> str:
        return str(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text("<HTML>")  # or a notebook stores every figure twice


def together(*parts: object) -> Html:
    return Html("\n").join(parts)  # type: ignore[arg-type]


def prose(sentences: Iterable[str]) -> Html:
    return together(*(Html("<p>{}</p>").format(sentence) for sentence in sentences))


def bullets(items: Iterable[object]) -> Html:
    return Html("<ul>{}</ul>").format(together(*(Html("<li>{}</li>").format(item) for item in items)))


def lines(items: Iterable[object]) -> Html:
    return Html("<br>").join(items)  # type: ignore[arg-type]


def notice(text: str) -> Html:
    return Html('<p class="notice"><strong>{}</strong></p>').format(text)


def small(text: object) -> Html:
    return Html('<small class="aside">{}</small>').format(text)


def name(text: str) -> Html:
    return Html('<span class="name">{}</span>').format(text)


def table(rows: Sequence[Mapping[str, object]], caption: str = "") -> Html:
    if not rows:
        return prose(["This run has no trials of this kind."])

    def line(tag: str, values: Iterable[object]) -> Html:
        return Html("<tr>{}</tr>").format(Html("").join(Html(f"<{tag}>{{}}</{tag}>").format(v) for v in values))

    head = list(dict.fromkeys(key for row in rows for key in row))
    body = together(*(line("td", (row.get(key, "") for key in head)) for row in rows))
    shown = Html('<div class="scroll" tabindex="0"><table><thead>{}</thead><tbody>{}</tbody></table></div>')
    return shown.format(line("th", head), body) + (Html("<p>{}</p>").format(small(caption)) if caption else "")


def grade(verdict: str) -> str:
    return GRADES[verdict]


def badge(verdict: str, tail: str = "", *, beside_a_harm: bool = False) -> Html:
    shown_grade = "doubtful" if beside_a_harm and grade(verdict) in ("good", "neutral") else grade(verdict)
    shown = Html('<span class="verdict {}">{}\N{NO-BREAK SPACE}{}</span>')
    return shown.format(shown_grade, SYMBOLS[shown_grade], f"{verdict} {tail}".strip())


def verdicts(cell: CellResult) -> Html:
    """With its anomalies below. A cell that has one never looks like a pass."""
    n, harmed = len(cell.trials), bool(cell.anomalies)
    badges = [badge(verdict, f"{count}/{n}", beside_a_harm=harmed) for verdict, count in cell.verdicts.items()]
    shown = Html('<small class="anomaly {}">+\N{NO-BREAK SPACE}{}\N{NO-BREAK SPACE}{}/{}</small>')
    further = wording.further_anomalies(cell).items()
    return lines([*badges, *(shown.format(anomaly.grade, anomaly.value, count, n) for anomaly, count in further)])


def anomaly_legend() -> Html:
    return table([{"Anomaly": badge(anomaly.value), "Found when": anomaly.meaning} for anomaly in Anomaly])


def metric(cell: CellResult, name: str) -> Html:
    """The median; below it the range, and n if some trials have no value."""
    values = cell.values(name)
    if not (found := spread(values)):
        return Html("\N{EN DASH}")
    below = [wording.span(found).replace(" to ", "\N{EN DASH}")] if " " in wording.span(found) else []
    below += [f"n={len(values)}"] if len(values) < len(cell.trials) else []
    return lines([wording.number(found.median), *map(small, below)])


def note(name: str) -> Column:
    def column(cell: CellResult) -> Html:
        counts = cell.notes(name)
        return lines(text if n == len(cell.trials) else f"{text} ({n})" for text, n in counts.most_common())

    return column


def cell_table(cells: Sequence[CellResult], metrics: Sequence[str], extra: Mapping[str, Column] | None = None) -> Html:
    """A row a cell: who, the verdicts out of n, then these metrics. Reasons follow the table."""
    several_cases = len({cell.case for cell in cells}) > 1
    rows = [
        {
            "Subject": lines([name(cell.subject), small(wording.edition(cell))]),
            "Mode": lines([name(cell.mode), *([small(cell.case)] if several_cases else [])]),
            "Verdict, of n": verdicts(cell),
            **{cell.experiment.metrics[key]: metric(cell, key) for key in metrics},
            **{heading: column(cell) for heading, column in (extra or {}).items()},
        }
        for cell in cells
    ]
    reasons = [f"{wording.cell_name(cell)}: {reason}" for cell in cells for reason in cell.reasons]
    caption = MEDIAN_CAPTION if metrics else ""
    return together(table(rows, caption), bullets(reasons) if reasons else "")


def matrix(cells: Sequence[CellResult], below: Column | None = None, across: str = "mode") -> Html:
    """A row a stack, a column a mode or case."""
    present = [getattr(cell, across) for cell in cells]
    columns = [*(mode for mode in MODES if mode in present), *present]
    rows: dict[str, dict[str, object]] = {}
    for cell in cells:
        row = rows.setdefault(wording.stack(cell), {"Stack": name(wording.stack(cell)), **dict.fromkeys(columns, "")})
        remark = below(cell) if below and any(trial.judgement.metrics for trial in cell.trials) else None
        row[getattr(cell, across)] = lines([verdicts(cell), *([small(remark)] if remark else [])])
    return table(list(rows.values()))


def overview(study: Study) -> Html:
    """What was run, in the run's own words."""
    settings = ", ".join(f"{name} = {value}" for name, value in study.record.parameters.items())
    servers = [f"{name} {server.version}" for name, server in study.record.servers.items()]
    where = f" on {wording.listed(servers)}" if servers else ""
    return together(
        notice(f"This run is partial: {study.shortfall}.") if study.shortfall else "",
        notice(busy) if (busy := noise.warning(study)) else "",
        prose([f"{wording.counted(study.trial_count, 'trial')}{where}, with {settings}."]),
    )


def legend(study: Study) -> Html:
    return table([{"Verdict": badge(name), "Meaning": text} for name, text in study.experiment.verdicts.items()])


def code(text: str, language: str) -> Html:
    return Html(highlight(text, get_lexer_by_name(language), HtmlFormatter(wrapcode=True)))


def source(file: Path, anchor: str = "") -> Html:
    """One of the package's files, folded."""
    shown = Html('<details class="listing"><summary>{}</summary><div{}>{}</div></details>')
    return shown.format(
        file.relative_to(PACKAGE.parent),
        Html(' id="{}"').format(anchor) if anchor else "",
        _listing(file),
    )


def printed(file: Path, anchor: str) -> Html:
    """A file to be copied, whole and under its name."""
    shown = Html('<div class="printed" id="{}"><p><code>{}</code> {}</p><div tabindex="0">{}</div></div>')
    length = wording.counted(len(file.read_bytes().splitlines()), "line")
    return shown.format(anchor, file.name, small(length), _listing(file))


def _listing(file: Path) -> Html:
    return code(file.read_text(encoding="utf-8"), "js" if file.suffix == ".mjs" else "python")


def recipes(*patterns: str) -> Html:
    files = [file for pattern in patterns for file in sorted((PACKAGE / "recipes").glob(pattern))]
    return together(*map(source, files))
