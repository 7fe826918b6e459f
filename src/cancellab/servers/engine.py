"""What cancellab needs to know about a kind of database."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cancellab.servers.target import Dialect, Target

Connection = Any  # a DB-API connection in autocommit
Rows = list[tuple[Any, ...]]


def execute(connection: Connection, sql: str) -> Rows:
    with connection.cursor() as cursor:
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []


@dataclass(frozen=True)
class Identity:
    product: str  # the name that results carry
    version: str
    free_connections: int


@dataclass(frozen=True)
class Launch:
    """Commands for a throwaway, run in its private folder."""

    initialise: list[str]
    serve: list[str]
    stop_signal: int


class Engine(ABC):
    """SQL is built from names and numbers that cancellab makes itself, never from a user's text."""

    dialect: Dialect
    errors: type[Exception]
    throwaway_options: dict[str, str | bool]

    @abstractmethod
    def connect(self, target: Target) -> Connection: ...

    @abstractmethod
    def identify(self, connection: Connection) -> Identity: ...

    @abstractmethod
    def prepare_poll(self, connection: Connection, prefix: str) -> str:
        """SQL for one text: a line `session|wait|head of statement` per active statement under `prefix`."""

    @abstractmethod
    def end_sessions(self, connection: Connection, prefix: str) -> None:
        """End this account's sessions that are running a statement that starts with `prefix`."""

    @abstractmethod
    def sleep(self, duration_ms: int) -> str:
        """An expression that takes this long."""

    @abstractmethod
    def install(self) -> Path: ...

    @abstractmethod
    def launch(self, prefix: Path, folder: Path, port: int) -> Launch: ...

    @abstractmethod
    def connect_as_owner(self, folder: Path, port: int) -> Connection:
        """Reach a throwaway through the socket in its private folder, which needs no password."""

    @abstractmethod
    def account_sql(self, target: Target) -> list[str]:
        """Make an ordinary account, and a database for it."""
