"""The subjects and modes that cancellab knows."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from cancellab import names
from cancellab.errors import BadInput
from cancellab.servers.target import Dialect

MODES = {
    "naive": "nothing notices that the caller left",
    "signal": "the platform's own signal, and nothing else",
    "cancel-aware": "skips what has not started, and cancels what is running",
}


@dataclass(frozen=True)
class SubjectSpec:
    name: str
    dialect: Dialect
    adapter: Path
    description: str
    packages: tuple[str, ...] = ()  # what NAME@VERSION sets the version of
    companions: tuple[str, ...] = ()  # what is installed beside them
    versions: tuple[str | None, ...] = (None,)  # what the bare name means; None is cancellab's own environment
    version: str | None = None  # the one chosen

    @property
    def language(self) -> str:
        return "Node.js" if self.adapter.suffix == ".mjs" else "Python"

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


_PYTHON = Path(__file__).parent / "python/adapters"
_NODE = Path(__file__).parent / "node/adapters"

# fmt: off
_SPECS = (
    SubjectSpec("psycopg", "postgres", _PYTHON / "psycopg_async.py", "psycopg 3, async, in psycopg_pool"),
    SubjectSpec("psycopg-sync", "postgres", _PYTHON / "psycopg_sync.py", "psycopg 3 in threads, in psycopg_pool"),
    SubjectSpec("psycopg-pipeline", "postgres", _PYTHON / "psycopg_pipeline.py",
                "our own postgres.js-style pool on psycopg's pipeline mode"),
    SubjectSpec("pymysql", "mysql", _PYTHON / "pymysql_threads.py", "PyMySQL in threads, in SQLAlchemy's QueuePool"),
    SubjectSpec("node-pg", "postgres", _NODE / "pg.mjs", "node-postgres", ("pg",), versions=("8.23.1",)),
    SubjectSpec("postgres-js", "postgres", _NODE / "postgres_js.mjs", "postgres.js",
                ("postgres",), versions=("3.4.9", "4.0.0", "4.4.0")),
    SubjectSpec("node-mysql2", "mysql", _NODE / "mysql2.mjs", "mysql2", ("mysql2",), versions=("3.24.6",)),
    SubjectSpec("node-mariadb", "mysql", _NODE / "mariadb.mjs", "the MariaDB connector for Node.js",
                ("mariadb",), versions=("3.5.4",)),
    SubjectSpec("kysely-pg", "postgres", _NODE / "kysely_pg.mjs", "Kysely over node-postgres",
                ("kysely",), ("pg",), ("0.29.10",)),
    SubjectSpec("kysely-mysql2", "mysql", _NODE / "kysely_mysql2.mjs", "Kysely over mysql2",
                ("kysely",), ("mysql2",), ("0.29.10",)),
    SubjectSpec("mikro-orm", "postgres", _NODE / "mikro_orm.mjs", "MikroORM on PostgreSQL",
                ("@mikro-orm/core", "@mikro-orm/postgresql"), ("kysely", "pg"), ("7.2.16",)),
)
# fmt: on
SUBJECTS = {spec.name: spec for spec in _SPECS}


def choose(typed: str) -> list[SubjectSpec]:
    """NAME is each version that the report shows; NAME@VERSION is that one."""
    name, at, version = (typed, "", "") if ":" in typed else typed.strip().partition("@")
    spec = SUBJECTS[names.resolve("subject", name, SUBJECTS)]
    if not at:
        return [replace(spec, version=version) for version in spec.versions]
    if not spec.packages:
        raise BadInput(f"{spec.name} runs only at the version installed with cancellab.")
    if not re.fullmatch(r"\d+\.\d+\.\d+[\w.+-]*", version):
        raise BadInput(f"{spec.name}@{version}: give an exact version, such as {spec.name}@{spec.versions[-1]}.")
    return [replace(spec, version=version)]


def everyone() -> list[SubjectSpec]:
    return [spec for name in SUBJECTS for spec in choose(name)]
