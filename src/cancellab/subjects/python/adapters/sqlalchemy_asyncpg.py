"""SQLAlchemy's async engine over asyncpg."""

from typing import Any

import asyncpg  # noqa: F401
import sqlalchemy.dialects.postgresql.asyncpg  # noqa: F401  # once, before subjects are forked

from cancellab.subjects.python.adapter import Settings
from cancellab.subjects.python.adapters import tls
from cancellab.subjects.python.adapters.sqlalchemy_common import SqlalchemyAdapter


class Adapter(SqlalchemyAdapter):
    packages = ("sqlalchemy", "asyncpg")
    scheme = "postgresql+asyncpg"

    def connect_arguments(self, settings: Settings) -> dict[str, Any]:
        return settings.account() | tls.asyncpg_options(settings.target)
