"""Where a server is, and how users name one."""

import os
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import parse_qsl, quote, unquote, urlencode, urlsplit

from cancellab import names
from cancellab.errors import BadInput

Dialect = Literal["postgres", "mysql"]

THROWAWAYS: dict[str, Dialect] = {"postgres": "postgres", "mysql": "mysql", "mariadb": "mysql", "pgbouncer": "postgres"}
PASSWORD_VARIABLES: dict[Dialect, str] = {"postgres": "PGPASSWORD", "mysql": "MYSQL_PWD"}

_SCHEMES: dict[str, Dialect] = {"postgresql": "postgres", "postgres": "postgres", "mysql": "mysql"}
_DEFAULT_PORTS: dict[Dialect, int] = {"postgres": 5432, "mysql": 3306}
_MYSQL_SWITCHES = ("ssl_disabled", "ssl_verify_cert", "ssl_verify_identity")
_OPTIONS: dict[Dialect, tuple[str, ...]] = {
    "postgres": ("sslmode", "sslrootcert", "sslcert", "sslkey", "channel_binding", "options"),
    "mysql": ("ssl_ca", "ssl_cert", "ssl_key", *_MYSQL_SWITCHES),
}
_URL_FORM = (
    "write it as postgresql://user@host:port/database or mysql://user@host:port/database, "
    "and percent-encode any / ? # [ ] in a password"
)


@dataclass(frozen=True)
class Target:
    dialect: Dialect
    host: str
    port: int
    user: str
    database: str
    password: str = field(default="", repr=False)
    options: dict[str, str | bool] = field(default_factory=dict)
    tls: bool = False  # our own connection came out encrypted, so every subject's must
    pooled: bool = False  # a pooler stands in between, so prepared statements may not work

    @property
    def url(self) -> str:
        """Without the password, so it may be shown and passed on."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        query = f"?{urlencode(self.options, quote_via=quote)}" if self.options else ""
        user, database = quote(self.user, safe=""), quote(self.database, safe="")
        return f"{self.dialect}://{user}@{host}:{self.port}/{database}{query}"

    def scrub(self, text: str) -> str:
        return text.replace(self.password, "***") if self.password else text


@dataclass(frozen=True)
class ServerChoice:
    """A throwaway to start or, with a target, a server of the user's."""

    name: str
    dialect: Dialect
    target: Target | None = None


def choose(typed: str) -> ServerChoice:
    if not any(mark in typed for mark in ":@=/"):
        name = names.resolve("server", typed, THROWAWAYS)
        return ServerChoice(name, THROWAWAYS[name])
    target = parse_url(typed)
    return ServerChoice(target.dialect, target.dialect, target)


def holds_password(typed: str) -> bool:
    authority = typed.partition("://")[2].rpartition("@")[0]
    return ":" in authority or "password=" in typed.lower()


def parse_url(url: str) -> Target:
    """No message repeats any part of the URL: in a malformed one, any part may be the password."""
    try:
        parts = urlsplit(url.strip())
        dialect, port = _SCHEMES[parts.scheme], parts.port
    except (ValueError, KeyError):
        raise BadInput(f"cannot read the server URL: {_URL_FORM}.") from None
    database = unquote(parts.path.removeprefix("/"))
    if parts.fragment or "@" in parts.path:
        raise BadInput(f"cannot read the server URL: {_URL_FORM}.")
    if not (parts.hostname and parts.username and database):
        raise BadInput(f"the server URL needs a user, a host and a database: {_URL_FORM}.")
    query = dict(parse_qsl(parts.query))
    password = query.pop("password", None) or unquote(parts.password or "")
    return Target(
        dialect=dialect,
        host=parts.hostname,
        port=port or _DEFAULT_PORTS[dialect],
        user=unquote(parts.username),
        database=database,
        password=password or os.environ.get(PASSWORD_VARIABLES[dialect], ""),
        options=_options(dialect, query),
    )


def _options(dialect: Dialect, query: dict[str, str]) -> dict[str, str | bool]:
    if not set(query) <= set(_OPTIONS[dialect]):
        raise BadInput(f"the server URL has an unknown option. Known: {', '.join(_OPTIONS[dialect])}.")
    options: dict[str, str | bool] = dict(query)
    for switch in set(query) & set(_MYSQL_SWITCHES):
        if query[switch].lower() not in ("true", "false"):
            raise BadInput(f"{switch} in the server URL must be true or false.")
        options[switch] = query[switch].lower() == "true"
    return options
