"""Install things into the cache once, safely beside other runs."""

import os
import shutil
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from cancellab import paths
from cancellab.errors import CannotMeasure

# Others must be able to read what root installs: its servers run as `nobody`.
READABLE_UMASK = 0o022


def installed(name: str, install: Callable[[Path], None]) -> Path:
    """The cache's folder `name`, filled by `install` unless an earlier call finished doing so."""
    folder = paths.cache() / name
    finished = folder / ".installed"
    if finished.exists():
        return folder
    previous_umask = os.umask(READABLE_UMASK)
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{folder}.lock"):
            if not finished.exists():
                print(f"installing {name} (first use only)", file=sys.stderr, flush=True)
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
                install(folder)
                finished.touch()
    except OSError as error:
        raise CannotMeasure(f"cannot install {name}: {error}. CANCELLAB_CACHE moves the cache.") from None
    finally:
        os.umask(previous_umask)
    return folder


def conda_prefix(package: str, version: str) -> Path:
    """A prefix that holds one conda-forge package. One each, since their ICU versions conflict."""

    def install(prefix: Path) -> None:
        command = [sys.executable, "-P", "-m", "cancellab.conda", f"{package}=={version}", str(prefix)]
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
        if done.returncode:
            raise CannotMeasure(f"cannot install {package} {version} from conda-forge: {done.stderr.strip()}")

    return installed(f"{package}-{version}", install)
