"""Send a subject's requests through the very file that the report prints as its remedy."""

import importlib
import sys
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

from cancellab import remedies
from cancellab.subjects.python.adapter import BaseAdapter, Request, Rows, Settings
from cancellab.subjects.python.adapters import tls

Target = dict[str, Any]


def _as_given(target: Target) -> dict[str, Any]:
    return dict(target["options"])


def _ssl_context(target: Target) -> dict[str, Any]:
    return {"ssl": tls.context(target)}


@dataclass(frozen=True)
class Stack:
    subject: str
    scheme: str
    options: Callable[[Target], dict[str, Any]]  # the server's, in the driver's words


# By the name of the subject's adapter file.
_STACKS = {
    "psycopg_async": Stack("psycopg", "postgresql", _as_given),
    "psycopg_sync": Stack("psycopg-sync", "postgresql", _as_given),
    "psycopg2_threads": Stack("psycopg2", "postgresql", _as_given),
    "asyncpg_pool": Stack("asyncpg", "postgresql", tls.asyncpg_options),
    "pymysql_threads": Stack("pymysql", "mysql", _as_given),
    "aiomysql_pool": Stack("aiomysql", "mysql", _ssl_context),
    "asyncmy_pool": Stack("asyncmy", "mysql", _ssl_context),
    "mysql_connector": Stack("mysql-connector", "mysql", _as_given),
    "sqlalchemy_asyncpg": Stack("sqlalchemy-asyncpg", "postgresql", tls.asyncpg_options),
    "sqlalchemy_psycopg": Stack("sqlalchemy-psycopg", "postgresql", _as_given),
    "sqlalchemy_aiomysql": Stack("sqlalchemy-aiomysql", "mysql", _ssl_context),
}


def stack_of(adapter_class: type[BaseAdapter]) -> Stack | None:
    """None for a user's own adapter, even one that extends ours: no file is printed for it."""
    file = Path(sys.modules[adapter_class.__module__].__file__ or "")
    return _STACKS.get(file.stem) if file.parent == Path(tls.__file__).parent else None


class RemedyAdapter(BaseAdapter):
    """Stands in for a subject's adapter. The file is a black box, so `sent` comes before any wait for a connection."""

    def __init__(self, replaced: BaseAdapter, version: str) -> None:
        self._replaced, self._version = replaced, version
        self._held_open = AsyncExitStack()
        self.digest: str | None = None

    async def open(self, settings: Settings) -> None:
        """Leaves `route` unset, which means unsupported, if this version of the driver cannot run the file."""
        stack = stack_of(type(self._replaced))
        file = remedies.file_for(stack.subject, self._version) if stack else None
        if not stack or not file or _psycopg_is_too_old():
            return
        try:
            self._printed = importlib.import_module(f"{remedies.__name__}.{file.stem}")
        except ImportError:
            return
        self.digest = remedies.digest(file)
        target = settings.target
        options = stack.options(target)
        if socket_file := settings.account().get("unix_socket"):
            options["unix_socket"] = socket_file
        database = self._printed.database(_url(stack.scheme, target), settings.pool_size, **options)
        self._db = await self._held_open.enter_async_context(database)
        self.route = "KILL QUERY" if stack.scheme == "mysql" else "cancel request"

    async def serve(self, request: Request) -> Rows:
        [step] = request.steps
        with self.reporting(request) as rows:
            rows += await self._printed.query(self._db, step["sql"])
        return rows

    def error_code(self, error: BaseException) -> str | None:
        return self._replaced.error_code(error)


def _psycopg_is_too_old() -> bool:
    """Before 3.2 the files still import, and only their cancels fail."""
    psycopg = sys.modules.get("psycopg")
    return psycopg is not None and not hasattr(psycopg.Connection, "cancel_safe")


def _url(scheme: str, target: Target) -> str:
    user, password, database = (quote(target[part], safe="") for part in ("user", "password", "database"))
    if target["host"].startswith("/"):
        where = urlencode({"host": target["host"], "port": target["port"]})
        tail = f"/{database}?{where}" if scheme == "postgresql" else f"localhost/{database}"
        return f"{scheme}://{user}:{password}@{tail}"
    host = f"[{target['host']}]" if ":" in target["host"] else target["host"]
    return f"{scheme}://{user}:{password}@{host}:{target['port']}/{database}"
