"""The evidence behind a cell of the matrix: one trial's timeline and transcript, and how to run it again."""

import shlex
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from cancellab.analysis import CellResult, Run, TrialResult
from cancellab.evidence import Evidence
from cancellab.experiments.starvation import ABANDONED, PROBE
from cancellab.experiments.stop import FOLLOW_UP, QUERY
from cancellab.reporting import display, figures
from cancellab.reporting.display import Html
from cancellab.subjects.catalog import SUBJECTS

WIDTH, LEFT, HEIGHT = 420, 100, 84
SAID = {
    "submitted": "is submitted",
    "sent": "goes to the driver",
    "aborted": "is abandoned by its caller",
    "cancelling": "is sent a cancel by the recipe",
}


def exhibit(run: Run, cell: CellResult) -> Html:
    trial = _worst(cell)
    command = Html("<pre><code>{}</code></pre>").format(rerun_command(run, cell))
    if not trial.judgement.metrics or "races" in trial.judgement.metrics:  # a race has no one timeline
        return display.together(display.prose(cell.reasons), command)
    transcript = Html('<pre class="transcript">{}</pre>').format("\n".join(_transcript(trial.evidence)))
    return display.together(_timeline(trial), transcript, command)


def rerun_command(run: Run, cell: CellResult) -> str:
    study = run.studies[cell.experiment.name]
    spec = SUBJECTS.get(cell.subject)
    changed = study.parameters.model_dump(exclude_defaults=True, exclude={"repeats", "article_repeats"})
    words = [
        "cancellab",
        "run",
        cell.experiment.name,
        "--subject",
        f"{cell.subject}@{cell.version}" if spec else f"path/to/{cell.subject}",
    ]
    words += ["--mode", cell.mode, *(["--case", cell.case] if cell.case != "base" else [])]
    if (server := study.record.servers.get(cell.server)) and not server.throwaway:
        words += ["--server", "YOUR_URL"]
    elif not spec or cell.server != spec.dialect:
        words += ["--server", cell.server]
    return shlex.join([*words, *(f"--set={name}={value}" for name, value in changed.items())])


def adapter_files(subjects: Iterable[str]) -> dict[str, Path]:
    return {name: SUBJECTS[name].adapter for name in subjects if name in SUBJECTS}


def shared_files(adapters: Iterable[Path]) -> list[Path]:
    """What those adapters build on."""
    adapters = list(adapters)
    text = "".join(path.read_text(encoding="utf-8") for path in adapters)
    nearby = {file for path in adapters for folder in (path.parent, path.parent.parent) for file in folder.glob("*.*")}
    return sorted(f for f in nearby - set(adapters) if f".{f.stem} import" in text or f'/{f.name}"' in text)


def _worst(cell: CellResult) -> TrialResult:
    """A trial with the cell's worst verdict, among those that have measurements if any has."""
    order = list(cell.verdicts)
    return max(cell.trials, key=lambda trial: (bool(trial.judgement.metrics), order.index(trial.judgement.verdict)))


def _cast(evidence: Evidence) -> tuple[list[str], list[str]]:
    """The abandoned requests, and the healthy ones."""
    return evidence.named(ABANDONED) or [QUERY], evidence.named(PROBE) or [FOLLOW_UP]


def _transcript(evidence: Evidence) -> list[str]:
    abandoned, healthy = _cast(evidence)
    seen = [name for name in abandoned if evidence.last_seen(name)]
    wrong = evidence.wrong_results()
    lost = [name for name in abandoned if evidence.fate(name) == "never_settled"]
    lines: list[tuple[int, str]] = []
    for name in dict.fromkeys([*seen[:1], *lost[:1], healthy[0], *list(wrong)[:1]]):
        events = SAID if name in seen[:1] else ["submitted"]
        lines += [(t_ns, f"{name} {SAID[event]}") for event in events if (t_ns := evidence.time(event, name))]
        got = f"the rows of {str(wrong[name][0]).partition(':')[0]}" if wrong.get(name) else evidence.caller_saw(name)
        settled_ns = evidence.time("settled", name)
        lines.append(
            (
                settled_ns or evidence.time("end") or 0,
                f"{name}'s caller gets {got}" if settled_ns else f"{name} has not settled",
            )
        )
    polls = np.flatnonzero(active := evidence.active(abandoned))
    lines.append((int(evidence.poll_end_ns[polls[0]]), "the server shows it running"))
    if polls[-1] + 1 < len(active):
        lines.append((int(evidence.poll_end_ns[polls[-1] + 1]), "the server shows no abandoned query"))
    if unlock_ns := evidence.time("unlock"):
        lines.append((unlock_ns, f"the row is unlocked, with {active[evidence.poll_before(unlock_ns)]} waiting for it"))
    origin_ns = min(t_ns for t_ns, _ in lines)
    return [f"{(t_ns - origin_ns) / 1e6:7.1f} ms  {text}" for t_ns, text in sorted(lines)]


def _timeline(trial: TrialResult) -> Html:
    """Drawn directly: there are two for each cell of the matrix, and a plotting library's would weigh megabytes."""
    evidence = trial.evidence
    abandoned, healthy = _cast(evidence)
    start_ns, end_ns = evidence.time("begin") or 0, int(evidence.poll_end_ns[-1])

    def x(t_ns: float | None) -> float:
        return round(LEFT + (WIDTH - LEFT - 4) * max((t_ns or end_ns) - start_ns, 0) / (end_ns - start_ns), 1)

    active = evidence.active(abandoned)
    steps = "".join(
        f"H{x(evidence.poll_end_ns[i])}V{30 - 24 * active[i] / active.max():.0f}"
        for i in np.flatnonzero(np.diff(active)) + 1
    )

    def waiting(name: str, y: int, colour: str) -> str:
        left = x(evidence.time("submitted", name))
        width = max(x(evidence.time("settled", name)) - left, 1.5)
        return f'<rect x="{left}" y="{y}" width="{width:.1f}" height="8" fill="{colour}"/>'

    abort = x(evidence.time("aborted", abandoned[0]))
    shapes = (
        f'<path d="M{LEFT} 30{steps}H{x(end_ns)}V30Z" fill="{figures.VERMILION}"/>'
        f"{waiting(abandoned[0], 37, figures.GREY)}{waiting(healthy[0], 53, figures.BLUE)}"
        f'<path d="M{abort} 2V68M{LEFT} 68H{WIDTH - 4}" stroke="#333" stroke-dasharray="2" fill="none"/>'
        f'<text y="24">server, {active.max()} at most</text>'
        '<text y="45">caller waits</text><text y="61">next query waits</text>'
        f'<text x="{min(abort, WIDTH - 70)}" y="80" text-anchor="middle">abort</text>'
        f'<text x="{WIDTH - 4}" y="80" text-anchor="end">{(end_ns - start_ns) / 1e9:.1f} s</text>'
    )
    label = f"Timeline of one trial, judged {trial.judgement.verdict}; the transcript follows."
    return Html(
        f'<svg class="timeline" viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{{}}">{shapes}</svg>'
    ).format(label)
