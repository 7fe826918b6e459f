"""A target's TLS options for drivers that take an SSLContext."""

import ssl
from typing import Any


def context(options: dict[str, Any]) -> ssl.SSLContext | None:
    """None unless the URL asks for TLS, in libpq's words or PyMySQL's."""
    mode = options.get("sslmode", "")
    check_name = mode == "verify-full" or options.get("ssl_verify_identity", False)
    verify = check_name or mode == "verify-ca" or options.get("ssl_verify_cert", False)
    authority, certificate = (
        options.get(a) or options.get(b) for a, b in (("sslrootcert", "ssl_ca"), ("sslcert", "ssl_cert"))
    )
    if (
        mode == "disable"
        or options.get("ssl_disabled")
        or not (verify or mode == "require" or authority or certificate)
    ):
        return None
    made = ssl.create_default_context(cafile=authority)
    made.check_hostname = check_name
    made.verify_mode = ssl.CERT_REQUIRED if verify else ssl.CERT_NONE
    if certificate:
        made.load_cert_chain(certificate, options.get("sslkey") or options.get("ssl_key"))
    return made


def asyncpg_options(target: dict[str, Any]) -> dict[str, Any]:
    options = target["options"]
    unprepared = {"statement_cache_size": 0} if target["pooled"] else {}  # as its FAQ says for PgBouncer
    settings = {"options": options["options"]} if "options" in options else {}
    return {"ssl": context(options) or options.get("sslmode", "prefer"), "server_settings": settings, **unprepared}
