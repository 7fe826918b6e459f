"""Executed notebooks and computed findings as one self-contained HTML page."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

from bs4 import BeautifulSoup
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from nbconvert import HTMLExporter
from nbformat import NotebookNode
from pygments.formatters import HtmlFormatter

from cancellab.analysis import Run
from cancellab.reporting import front


@dataclass(frozen=True)
class Chapter:
    name: str
    title: str
    body: Markup


def render(run: Run, notebooks: Mapping[str, NotebookNode]) -> str:
    templates = Environment(loader=PackageLoader("cancellab.reporting"), autoescape=True, undefined=StrictUndefined)
    return templates.get_template("report.html").render(
        findings=front.findings(run),
        chapters=[_chapter(name, notebook) for name, notebook in notebooks.items()],
        provenance=front.provenance(run),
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
        heading["id"] = f"{name}-{re.sub(r'[^a-z0-9]+', '-', heading.text.lower()).strip('-')[:60]}"
    for code in soup.select("div.input"):
        fold = code.wrap(soup.new_tag("details", attrs={"class": "code"}))
        fold.insert(0, soup.new_tag("summary", string="Code"))
    title = soup.select("h2")[0].extract().text
    return Chapter(name, title, Markup(soup.decode()))
