from pathlib import Path

from bs4 import BeautifulSoup

from cancellab.reporting.build import build_report

REFERENCE = Path(__file__).parent.parent / "data/reference"


def results(page):
    return [" ".join(found.text.split()) for found in BeautifulSoup(page.read_text(), "html.parser").select("tr, li")]


def test_the_published_tables_and_sentences_are_those_of_the_reference_run(page_file, tmp_path):
    assert results(page_file) == results(build_report(tmp_path, REFERENCE, "full", ())), (
        "run `make publish RUN=data/reference`"
    )


def test_the_reference_run_is_small():
    assert sum(path.stat().st_size for path in REFERENCE.rglob("*.*")) < 15_000_000
