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
    "anyio": "in Python, an anyio cancel scope, as Starlette and FastAPI use",
    "double-cancel": "in Python, task.cancel() twice: the second lands in the clean-up after the first",
}


@dataclass(frozen=True)
class SubjectSpec:
    name: str
    dialect: Dialect | None  # None needs no server
    adapter: Path
    description: str
    packages: tuple[str, ...] = ()  # what NAME@VERSION sets the version of
    companions: tuple[str, ...] = ()  # what is installed beside them
    versions: tuple[str | None, ...] = (None,)  # what the bare name means; None is cancellab's own environment
    known_bad: str | None = None  # a version that joins the base cases, as a control
    version: str | None = None  # the one chosen
    kind: str = "driver"  # which experiments it can run
    python: Path | None = None  # the user's own interpreter

    @property
    def language(self) -> str:
        return "Node.js" if self.adapter.suffix == ".mjs" else "Python"

    @property
    def usual_modes(self) -> list[str]:
        every_mode = self.kind == "driver" and self.language == "Python" and self.name != "psycopg-pipeline"
        return list(MODES) if every_mode else ["naive", "signal", "cancel-aware"]

    @property
    def label(self) -> str:
        return f"{self.name}@{self.version}" if self.version else self.name


_PYTHON = Path(__file__).parent / "python/adapters"
_NODE = Path(__file__).parent / "node/adapters"
_PSYCOPG = ("psycopg", "psycopg-binary")
_WEB = ("uvicorn", *_PSYCOPG, "psycopg-pool")

# fmt: off
_SPECS = (
    SubjectSpec("psycopg", "postgres", _PYTHON / "psycopg_async.py", "psycopg 3, async, in psycopg_pool",
                _PSYCOPG, ("psycopg-pool",), known_bad="3.1.8"),
    SubjectSpec("psycopg-sync", "postgres", _PYTHON / "psycopg_sync.py", "psycopg 3 in threads, in psycopg_pool",
                _PSYCOPG, ("psycopg-pool",)),
    SubjectSpec("psycopg-pipeline", "postgres", _PYTHON / "psycopg_pipeline.py",
                "our own postgres.js-style pool on psycopg's pipeline mode", _PSYCOPG, ("psycopg-pool",)),
    SubjectSpec("psycopg2", "postgres", _PYTHON / "psycopg2_threads.py",
                "psycopg2 in threads, in SQLAlchemy's QueuePool", ("psycopg2-binary",), ("sqlalchemy",)),
    SubjectSpec("asyncpg", "postgres", _PYTHON / "asyncpg_pool.py", "asyncpg", ("asyncpg",)),
    SubjectSpec("pymysql", "mysql", _PYTHON / "pymysql_threads.py", "PyMySQL in threads, in SQLAlchemy's QueuePool",
                ("pymysql",), ("sqlalchemy", "cryptography")),
    SubjectSpec("aiomysql", "mysql", _PYTHON / "aiomysql_pool.py", "aiomysql", ("aiomysql",), ("cryptography",)),
    SubjectSpec("asyncmy", "mysql", _PYTHON / "asyncmy_pool.py", "asyncmy", ("asyncmy",), ("cryptography",)),
    SubjectSpec("mysql-connector", "mysql", _PYTHON / "mysql_connector.py", "mysql-connector's asyncio API",
                ("mysql-connector-python",), ("cryptography",)),
    SubjectSpec("sqlalchemy-asyncpg", "postgres", _PYTHON / "sqlalchemy_asyncpg.py",
                "SQLAlchemy's async engine over asyncpg", ("sqlalchemy",), ("greenlet", "asyncpg")),
    SubjectSpec("sqlalchemy-psycopg", "postgres", _PYTHON / "sqlalchemy_psycopg.py",
                "SQLAlchemy's async engine over psycopg", ("sqlalchemy",), ("greenlet", *_PSYCOPG)),
    SubjectSpec("sqlalchemy-aiomysql", "mysql", _PYTHON / "sqlalchemy_aiomysql.py",
                "SQLAlchemy's async engine over aiomysql", ("sqlalchemy",), ("greenlet", "aiomysql", "cryptography")),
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
    SubjectSpec("fastapi", "postgres", _PYTHON / "fastapi_app.py", "FastAPI on uvicorn, over psycopg",
                ("fastapi",), _WEB, kind="http"),
    SubjectSpec("django", "postgres", _PYTHON / "django_app.py", "Django on uvicorn, over psycopg",
                ("django",), _WEB, kind="http"),
    *(SubjectSpec(name, None, _PYTHON / f"{adapter}.py", description, packages, kind="workers")
      for name, adapter, description, packages in (
        ("workers-process", "workers_process", "cancellab.workers, with processes", ()),
        ("workers-thread", "workers_thread", "cancellab.workers, with threads", ()),
        ("futures-process", "futures_process", "concurrent.futures, with processes", ()),
        ("futures-thread", "futures_thread", "concurrent.futures, with threads", ()),
        ("pebble", "pebble_process", "pebble's process pool", ()),
        ("anyio-process", "anyio_process", "anyio.to_process", ()),
    )),
)
# fmt: on
SUBJECTS = {spec.name: spec for spec in _SPECS}
DRIVERS = tuple(spec.name for spec in _SPECS if spec.kind == "driver" and spec.name != "psycopg-pipeline")
PYTHON_DRIVERS = tuple(spec.name for spec in _SPECS if "anyio" in spec.usual_modes)


def choose(typed: str) -> list[SubjectSpec]:
    """NAME is each version that the report shows; NAME@VERSION is that one; FILE.py is the user's adapter."""
    if typed.strip().lower().endswith(".py") and "://" not in typed:
        from cancellab.subjects import own

        return [own.from_file(Path(typed.strip()).expanduser())]
    name, at, version = (typed, "", "") if ":" in typed else typed.strip().partition("@")
    spec = SUBJECTS[names.resolve("subject", name, SUBJECTS)]
    if not at:
        return [replace(spec, version=version) for version in spec.versions]
    if not spec.packages:
        raise BadInput(f"{spec.name} runs only at the version installed with cancellab.")
    if (version, spec.language) != ("latest", "Node.js") and not re.fullmatch(r"\d+\.\d+\.\d+[\w.+-]*", version):
        raise BadInput(f"{spec.name}@{version}: give an exact version, with all three of its numbers.")
    return [replace(spec, version=version)]


def everyone() -> list[SubjectSpec]:
    controls = [replace(spec, version=spec.known_bad) for spec in _SPECS if spec.known_bad]
    return [*(spec for name in SUBJECTS for spec in choose(name)), *controls]
