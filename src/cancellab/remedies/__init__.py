"""The complete files that the report tells people to use. The `remedy` cases run them as they are printed."""

from pathlib import Path

FOLDER = Path(__file__).parent


def file_for(subject: str, version: str) -> Path | None:
    """`with_<subject>_<major version>` if that version needs a file of its own, else `with_<subject>`."""
    stem = "with_" + subject.replace("-", "_")
    stems = (f"{stem}_{version.partition('.')[0]}", stem)
    files = (FOLDER / f"{name}{suffix}" for name in stems for suffix in (".py", ".mjs"))
    return next((file for file in files if file.is_file()), None)
