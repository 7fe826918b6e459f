"""Checks of the published report. They need Chromium, so they are apart from the tests."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="session")
def page_file():
    return Path(os.environ.get("CANCELLAB_PAGE", ROOT / "report/index.html")).resolve()
