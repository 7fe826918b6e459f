"""Executed notebooks and computed findings as one self-contained HTML page."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

from bs4 import BeautifulSoup
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from cancellab import noise
from cancellab.analysis import Run
from cancellab.reporting import advice, closing, display, exhibits, stacks, wording
from cancellab.reporting.chapters import backstops
from cancellab.reporting.headlines import headlines

MODE_HINTS = {
    "naive": "nothing notices",
    "signal": "task.cancel(), AbortSignal",
    "cancel-aware": "an explicit cancel",
    "anyio": "a cancel scope",
    "double-cancel": "task.cancel() twice",
}


@dataclass(frozen=True)
class Chapter:
    name: str
    title: str
    sections: list[tuple[str, str]]  # each one's anchor and title
    body: Markup


def render(run: Run, notebooks: Mapping[str, NotebookNode]) -> str:
    templates = Environment(loader=PackageLoader("cancellab.reporting"), autoescape=True, undefined=StrictUndefined)
    templates.filters["verdicts"] = display.verdicts
    found = stacks.collect(run)
    advised = [advice.for_stack(stack) for stack in found]
    adapters = exhibits.adapter_files(stack.subject for stack in found)
    notices = [f"This run is partial: {run.partial}."] if run.partial else []
    if busy := [name for name, study in run.studies.items() if noise.warning(study)]:
        notices.append(f"The machine was busy during parts of {', '.join(busy)}: see Provenance before citing a time.")
    return templates.get_template("report.html").render(
        display=display,
        advice=advised,
        remedy_files=advice.shared_files(advised),
        trial_count=wording.counted(sum(study.trial_count for study in run.studies.values()), "trial"),
        notices=notices,
        headlines=headlines(run, found),
        stacks=found,
        modes=stacks.modes(found),
        mode_hints=MODE_HINTS,
        ranking=backstops.best_setting(run.studies["backstops"]) if "backstops" in notebooks else [],
        exhibit=partial(exhibits.exhibit, run),
        adapters=adapters,
        shared_files=exhibits.shared_files(adapters.values()),
        not_tested=closing.not_tested(run),
        chapters=[_chapter(name, notebook) for name, notebook in notebooks.items()],
        provenance=closing.provenance(run),
        code_style=Markup(HtmlFormatter().get_style_defs(".highlight")),
    )


def _chapter(name: str, notebook: NotebookNode) -> Chapter:
    # Injected parameters and progress lines name this machine's folders.
    notebook.cells = [cell for cell in notebook.cells if "injected-parameters" not in cell.metadata.tags]
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.get("name") != "stderr"]
    # The basic template, since the others load scripts from the network.
    exporter = HTMLExporter(
        template_name="basic",
        exclude_input_prompt=True,
        exclude_output_prompt=True,
        exclude_anchor_links=True,
    )
    soup = BeautifulSoup(exporter.from_notebook_node(notebook)[0], "html.parser")
    for element in soup.select("[id]"):
        del element["id"]
    for heading in soup.select("h1, h2, h3, h4"):
        heading.name = f"h{int(heading.name[1]) + 1}"
        heading["id"] = stacks.anchor(name, heading.text[:60])
    for code in soup.select("div.input"):
        fold = code.wrap(soup.new_tag("details", attrs={"class": "code"}))
        fold.insert(0, soup.new_tag("summary", string="Code"))
    title = soup.select("h2")[0].extract().text
    sections = [(str(heading["id"]), heading.text) for heading in soup.select("h3")]
    return Chapter(name, title, sections, Markup(soup.decode()))
