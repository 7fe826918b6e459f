"""The report's own pages, computed from a run: findings first, provenance last."""

from importlib import import_module

from cancellab.analysis import Run, Study
from cancellab.experiments.base import OTHER_VERDICTS
from cancellab.replication.checks import check_all
from cancellab.reporting import display, wording
from cancellab.reporting.chapters import replication
from cancellab.reporting.display import Html


def findings(run: Run) -> Html:
    parts = [display.notice(f"This run is partial: {run.partial}.")] if run.partial else []
    for name, study in run.studies.items():
        sentences = import_module(f"cancellab.reporting.chapters.{name}").findings(study)
        question = study.experiment.description
        parts += [
            Html("<h3>{}</h3>").format(question[0].upper() + question[1:]),
            display.matrix(base) if (base := study.select(case="base")) else Html(),
            display.bullets([*sentences, *_without_verdict(study)]),
        ]
    parts += [Html("<h3>Do the articles' figures hold?</h3>"), display.prose(replication.tally(check_all(run)))]
    return display.together(*parts)


def _without_verdict(study: Study) -> list[str]:
    counts = {name: sum(cell.verdicts.get(name, 0) for cell in study.cells) for name in OTHER_VERDICTS}
    found = [f"{count} {name}" for name, count in counts.items() if count]
    return [f"Trials with no verdict of this kind: {wording.listed(found)}. The chapter says why."] if found else []


def provenance(run: Run) -> Html:
    experiments = [
        {
            "Experiment": name,
            "Started": study.record.started_at,
            "Trials": study.trial_count,
            "Most at once": study.record.jobs,
            "cancellab": f"{study.record.cancellab}, commit {study.record.commit or 'unknown'}",
            "Machine": display.lines(
                dict.fromkeys(
                    ", ".join(f"{key} {value}" for key, value in machine.items())
                    for machine in [source.machine for source in study.record.sources] or [study.record.machine]
                )
            ),
        }
        for name, study in run.studies.items()
    ]
    software: dict[tuple[str, str], None] = {}
    for study in run.studies.values():
        for name, server in study.record.servers.items():
            software[name, f"{server.version}, {'throwaway' if server.throwaway else 'given by URL'}"] = None
        for name, versions in study.record.subjects.items():
            software[name, ", ".join(f"{part} {version}" for part, version in versions.items())] = None
    versions_table = display.table([{"Server or subject": name, "Versions": text} for name, text in software])
    return display.together(display.table(experiments), versions_table)
