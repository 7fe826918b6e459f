"""The complete files that the report tells people to use. The `remedy` cases run them as they are printed."""

import hashlib
import re
from pathlib import Path

FOLDER = Path(__file__).parent
SIBLING_IMPORT = re.compile(r'^from (?:cancellab\.remedies)?\.?(\w+) import |from "\./(\w+\.mjs)";$', re.MULTILINE)


def file_for(subject: str, version: str) -> Path | None:
    """`with_<subject>_<major version>` if that version needs a file of its own, else `with_<subject>`."""
    stem = "with_" + subject.replace("-", "_")
    stems = (f"{stem}_{version.partition('.')[0]}", stem)
    files = (FOLDER / f"{name}{suffix}" for name in stems for suffix in (".py", ".mjs"))
    return next((file for file in files if file.is_file()), None)


def needed_by(file: Path) -> list[Path]:
    """The files beside it that it imports, directly or not."""
    found = [file]
    for importer in found:
        for module, script in SIBLING_IMPORT.findall(importer.read_text(encoding="utf-8")):
            sibling = FOLDER / (script or f"{module}.py")
            if sibling.is_file() and sibling not in found:
                found.append(sibling)
    return found[1:]


def digest(file: Path) -> str:
    """Of the text that is printed for it: its own, and that of the files it needs."""
    texts = (each.read_text(encoding="utf-8") for each in (file, *needed_by(file)))
    return hashlib.sha256("\0".join(texts).encode()).hexdigest()[:16]
