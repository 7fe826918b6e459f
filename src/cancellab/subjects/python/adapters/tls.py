"""A target's TLS options and password, for drivers that need them in another form."""

import ssl
from typing import Any


def context(target: dict[str, Any]) -> ssl.SSLContext | None:
    """The options may be in libpq's words or PyMySQL's."""
    if not target["tls"]:
        return None
    options = target["options"]
    mode = options.get("sslmode", "")
    check_name = mode == "verify-full" or options.get("ssl_verify_identity", False)
    verify = check_name or mode == "verify-ca" or options.get("ssl_verify_cert", False)
    authority, certificate = (
        options.get(a) or options.get(b) for a, b in (("sslrootcert", "ssl_ca"), ("sslcert", "ssl_cert"))
    )
    made = ssl.create_default_context(cafile=authority)
    made.check_hostname = check_name
    made.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    if certificate:
        made.load_cert_chain(certificate, options.get("sslkey") or options.get("ssl_key"))
    return made


def asyncpg_options(target: dict[str, Any]) -> dict[str, Any]:
    options = target["options"]
    unprepared = {"statement_cache_size": 0} if target["pooled"] else {}  # as its FAQ says for PgBouncer
    settings = {name: options[name] for name in ("options", "application_name") if name in options}
    return {"ssl": context(target) or False, "server_settings": settings, **unprepared}


def latin1_spelling(password: str) -> str:
    """For drivers that send a password in Latin-1: the text whose bytes are then its UTF-8, as the server expects."""
    return password.encode().decode("latin1")
