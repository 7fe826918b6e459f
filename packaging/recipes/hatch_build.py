"""Take this distribution's files from the full package's source, so that the repository holds them once."""

from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# Not cancellab/__init__.py. Without it this is a namespace package, which never hides a full cancellab on the path.
PARTS = ("recipes", "workers", "py.typed")


class SharedSources(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        here = Path(self.root)
        top = here if (here / "PKG-INFO").exists() else here.parents[1]  # an sdist has the repository's layout
        if self.target_name == "sdist":
            package, licence = "src/cancellab", "LICENSE"
        else:
            package, licence = "cancellab", f"cancellab_recipes-{self.metadata.version}.dist-info/licenses/LICENSE"
        files = {top / "src/cancellab" / part: f"{package}/{part}" for part in PARTS} | {top / "LICENSE": licence}
        build_data["force_include"].update({str(source): place for source, place in files.items()})
