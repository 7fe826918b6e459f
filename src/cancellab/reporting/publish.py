"""Make a finished run the checkout's published data and report."""

import shutil
import tempfile
from pathlib import Path

from cancellab import paths
from cancellab.analysis import open_run
from cancellab.errors import BadInput
from cancellab.experiments import EXPERIMENTS
from cancellab.reporting.build import build_report
from cancellab.store.manifest import FILE_NAME


def publish_run(folder: Path | None) -> Path:
    root = paths.checkout()
    if not root:
        raise BadInput("publishing changes cancellab's source tree: run it from a checkout.")
    folder = folder or _newest(root / "data/runs")
    run = open_run(folder)
    if run.partial:
        raise BadInput(f"the run in {folder} is partial ({run.partial}), so it cannot be published.")
    if any(study.record.shard for study in run.studies.values()):
        raise BadInput(f"the run in {folder} is one shard: merge them all first.")
    if absent := [name for name in EXPERIMENTS if name not in run.studies]:
        raise BadInput(f"the run in {folder} lacks {', '.join(absent)}, so it cannot be published.")

    page = build_report(root / "report/build", folder, "full", ())
    reference = root / "data/reference"
    reference.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(dir=reference.parent, prefix=".draft-") as scratch:
        draft = Path(scratch, "new")
        for name in run.studies:
            shutil.copytree(folder / name, draft / name)
        shutil.copy(folder / FILE_NAME, draft)
        if reference.exists():
            reference.rename(Path(scratch, "old"))
        draft.rename(reference)
    return Path(shutil.copy(page, root / "report/index.html"))


def _newest(runs: Path) -> Path:
    if not (manifests := sorted(runs.glob(f"*/{FILE_NAME}"), key=lambda path: path.stat().st_mtime)):
        raise BadInput("data/runs holds no run: `make report` makes one.")
    return manifests[-1].parent
