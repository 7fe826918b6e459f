"""The `cancellab` command. Heavy modules are imported where they are used, so that help is quick."""

import json
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from cancellab import paths, shutdown
from cancellab.errors import BadInput, CancellabError
from cancellab.runner import DEFAULT_JOBS, MOST_JOBS

SERVER_VARIABLE = "CANCELLAB_SERVER"

app = typer.Typer(
    help="Measure, from the database's side, what happens to a query when its caller gives up.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # they can show local variables, and those can be passwords
    rich_markup_mode=None,
)

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Servers = Annotated[
    list[str] | None,
    typer.Option("--server", metavar="NAME|URL", help="A throwaway's name, or the URL of your own server."),
]


@app.command("list")
def list_names(as_json: AsJson = False) -> None:
    """Show the experiments with their cases and parameters, and the subjects, modes and servers."""
    from cancellab import listing

    print(json.dumps(listing.everything(), indent=2) if as_json else listing.as_text())


@app.command()
def run(
    experiments: Annotated[list[str], typer.Argument(metavar="EXPERIMENT...")],
    subject: Annotated[list[str] | None, typer.Option(metavar="NAME[@VERSION]", help="Default: all.")] = None,
    mode: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Default: all.")] = None,
    case: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A case's name, or 'all'.")] = None,
    server: Servers = None,
    settings: Annotated[list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Set a parameter.")] = None,
    repeats: Annotated[int | None, typer.Option(help="Trials in each cell. Default: 3.")] = None,
    jobs: Annotated[int, typer.Option(min=1, max=MOST_JOBS, help="Most trials at once.")] = DEFAULT_JOBS,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: new, in data/runs.")] = None,
) -> None:
    """Measure, store the raw data in a run folder, and print that folder's path."""
    from cancellab.plan import make_plan

    values: dict[str, object] = {}
    for setting in settings or ():
        name, equals, value = setting.partition("=")
        if not equals:
            raise BadInput(f"--set takes NAME=VALUE, and {name!r} has no '='.")
        values[name] = value.strip()
    if repeats is not None:
        values["repeats"] = repeats
    plan = make_plan(experiments, subject or (), mode or (), case or (), server or (), values)

    from cancellab.runner.run import measure

    folder = out or paths.new_run_folder()
    measure(plan, folder, jobs)
    print(folder)


@app.command()
def summary(folder: Annotated[Path, typer.Argument(metavar="RUN")], as_json: AsJson = False) -> None:
    """Recompute a stored run's verdicts and figures."""
    from cancellab.analysis import open_run
    from cancellab.reporting import terminal

    stored = open_run(folder)
    if stored.partial:
        print(f"This run is partial: {stored.partial}.", file=sys.stderr)
    if as_json:
        cells = [cell.summary() for study in stored.studies.values() for cell in study.cells]
        print(json.dumps([cell | {"partial": bool(stored.partial)} for cell in cells], indent=2))
    else:
        terminal.show(stored)


@app.command()
def report(
    stored: Annotated[
        Path | None, typer.Option("--from", metavar="RUN", help="Use this stored run; measure nothing.")
    ] = None,
    profile: Annotated[str, typer.Option(metavar="quick|full", help="Trials a cell: 1, or 3 to 5.")] = "full",
    server: Servers = None,
    out: Annotated[Path | None, typer.Option(metavar="FOLDER", help="Default: report/build.")] = None,
) -> None:
    """Run the notebooks, and write index.html and report.pdf."""
    from cancellab.reporting.build import build_report

    # make passes SERVER this way, since a password must not become a child's argument.
    servers = server or os.environ.pop(SERVER_VARIABLE, "").split()
    print(build_report(out or paths.project_folder("report/build"), stored, profile, servers))


@app.command()
def publish(
    folder: Annotated[Path | None, typer.Argument(metavar="[RUN]", help="Default: the newest run.")] = None,
) -> None:
    """Make a finished run this checkout's data/reference and report/index.html."""
    from cancellab.reporting.publish import publish_run

    print(publish_run(folder))


def main() -> None:
    shutdown.stop_like_ctrl_c()
    try:
        app()
    except CancellabError as error:
        print(f"cancellab: {error}", file=sys.stderr)
        sys.exit(error.exit_status)
    except OSError as error:
        print(f"cancellab: {error}", file=sys.stderr)
        sys.exit(CancellabError.exit_status)
