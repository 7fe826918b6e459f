"""What the psycopg subjects share."""

from typing import Any

import psycopg

from cancellab.recipes.for_psycopg import Route, pg_cancel_backend
from cancellab.subjects.python.adapter import BaseAdapter, Settings


def connect_arguments(settings: Settings) -> dict[str, Any]:
    target = settings.target
    account = {key: target[key] for key in ("host", "port", "user", "password")}
    return {**account, "dbname": target["database"], "autocommit": True, **target["options"]}


class PsycopgAdapter(BaseAdapter):
    packages = ("psycopg", "psycopg-pool")
    factors = {"route": ("pg_cancel_backend",)}  # noqa: RUF012

    @classmethod
    def library_versions(cls) -> dict[str, str]:
        major, minor = divmod(psycopg.pq.version(), 10_000)
        return {"libpq": f"{major}.{minor}"}

    def error_code(self, error: BaseException) -> str | None:
        return getattr(error, "sqlstate", None)

    async def cancel_route(self, settings: Settings) -> Route | None:
        self.route = settings.factors.get("route", "cancel request")
        if self.route == "pg_cancel_backend":
            return pg_cancel_backend(await psycopg.AsyncConnection.connect(**connect_arguments(settings)))
        return None
