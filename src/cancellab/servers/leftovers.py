"""Remove what a killed run left on someone else's server, and nothing of a run that is still going.

A batch's tables carry its name, and its observer holds a lock of that name for as long as it lives.
"""

import re
from contextlib import closing, suppress

from cancellab.servers.engine import execute
from cancellab.servers.server import Server


def tag_prefix(batch: str) -> str:
    return f"/* cancellab {batch} "


def table_name(batch: str, number: int, pooled: bool) -> str:
    # Behind a pooler a session's lock proves nothing, so those tables get names that no sweep matches.
    return f"cancellab_{batch}_{'p' if pooled else ''}{number}"


def sweep(server: Server) -> None:
    engine = server.engine
    if server.target.pooled:
        return
    with closing(server.connect()) as connection:
        by_batch: dict[str, list[str]] = {}
        for (table,) in execute(connection, engine.own_tables):
            if match := re.fullmatch(r"cancellab_([0-9a-f]{12})_\d+", table):
                by_batch.setdefault(match[1], []).append(table)
        for batch, tables in by_batch.items():
            with suppress(engine.errors):  # another account's, perhaps
                if execute(connection, engine.try_lock(batch))[0][0]:
                    engine.end_sessions(connection, tag_prefix(batch))
                    execute(connection, f"DROP TABLE IF EXISTS {', '.join(tables)}")
