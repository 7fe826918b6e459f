"""The subjects and modes that cancellab knows."""

from dataclasses import dataclass
from pathlib import Path

from cancellab import names
from cancellab.servers.target import Dialect

MODES = {
    "naive": "nothing notices that the caller left",
    "signal": "the platform's own signal, and nothing else",
    "cancel-aware": "skips what has not started, and cancels what is running",
}

_PYTHON_ADAPTERS = Path(__file__).parent / "python" / "adapters"


@dataclass(frozen=True)
class SubjectSpec:
    name: str
    dialect: Dialect
    adapter: Path
    description: str


def _python(name: str, dialect: Dialect, adapter: str, description: str) -> SubjectSpec:
    return SubjectSpec(name, dialect, _PYTHON_ADAPTERS / adapter, description)


SUBJECTS = {
    spec.name: spec
    for spec in (
        _python("psycopg", "postgres", "psycopg_async.py", "psycopg 3, async, in psycopg_pool"),
        _python("psycopg-sync", "postgres", "psycopg_sync.py", "psycopg 3 in threads, in psycopg_pool"),
        _python("pymysql", "mysql", "pymysql_threads.py", "PyMySQL in threads, in SQLAlchemy's QueuePool"),
    )
}


def choose(typed: str) -> SubjectSpec:
    return SUBJECTS[names.resolve("subject", typed, SUBJECTS)]
