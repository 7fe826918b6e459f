"""What all figures share: style, colours, and the way into a page."""

import base64
import io
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from cancellab.analysis import CellResult
from cancellab.reporting import display, wording
from cancellab.reporting.display import Html

WIDTH_IN = 8
# Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, VERMILION, PURPLE, GREEN, GREY = (
    "#0072B2",
    "#E69F00",
    "#D55E00",
    "#CC79A7",
    "#009E73",
    "#777777",
)
GRADE_COLOURS = {"good": BLUE, "doubtful": ORANGE, "bad": VERMILION, "alarming": PURPLE, "neutral": GREY}
MARKERS = "osD^vPX*"
PLAIN_NUMBERS = FuncFormatter(lambda value, _: f"{value:,g}")


@contextmanager
def canvas(height_in: float) -> Iterator[Figure]:
    settings: Any = {
        "svg.hashsalt": "cancellab",
        "svg.fonttype": "none",
        "text.parse_math": False,
        "font.sans-serif": ["DejaVu Sans", "Arial"],
    }
    with sns.axes_style("whitegrid"), sns.plotting_context("paper"), matplotlib.rc_context(settings):
        yield Figure(figsize=(WIDTH_IN, height_in), layout="constrained")


def embed(figure: Figure, description: str) -> Html:
    """`description` is both the caption and the alt text."""
    svg = io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    image = Html('<div class="scroll" tabindex="0"><img alt="{}" src="data:image/svg+xml;base64,{}"></div>')
    shown = image.format(description, base64.b64encode(svg.getvalue()).decode())
    return display.together(shown, display.prose([display.small(description)]))


def trial_frame(cells: Iterable[CellResult]) -> pd.DataFrame:
    """A row a trial, with its verdict and metrics."""
    return pd.DataFrame(
        {
            "cell": wording.cell_name(cell),
            **{key: getattr(cell, key) for key in ("subject", "version", "server", "mode", "case")},
            "verdict": trial.judgement.verdict,
            **{name: trial.judgement.metrics.get(name) for name in cell.experiment.metrics},
        }
        for cell in cells
        for trial in cell.trials
    )
