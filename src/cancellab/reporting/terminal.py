"""A run's summary as plain text, a few lines a cell, so that it fits any terminal."""

import shutil
import textwrap

from cancellab.analysis import Run, spread
from cancellab.reporting import wording


def show(run: Run) -> None:
    width = max(shutil.get_terminal_size().columns, 60)
    for name, study in run.studies.items():
        settings = " ".join(f"{key}={value}" for key, value in study.record.parameters.items())
        print(textwrap.fill(f"{name}: {settings}", width, subsequent_indent="    "), end="\n\n")
        for cell in study.cells:
            print(f"  {cell.subject} {cell.version} on {cell.server}, {cell.mode}, {cell.case}: ", end="")
            print(wording.outcomes(cell))
            for metric in study.experiment.metrics:
                if found := spread(cell.values(metric)):
                    print(f"      {metric:<20}{wording.median_and_range(found)}")
            for reason in cell.reasons:
                print(f"      {reason!r}")  # quoted: it may hold a driver's or a server's text
        print()
