"""PgBouncer in front of a throwaway PostgreSQL. Each trial gets one of its own, so none share a pool."""

import signal
import subprocess
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import psycopg

from cancellab.servers import distribution
from cancellab.servers.engine import Launch
from cancellab.servers.postgres import Postgres
from cancellab.servers.supervised import Supervised
from cancellab.servers.target import Target

# It looks passwords up on the server, through the private socket, so no file holds one.
_CONFIG = """
[databases]
{target.database} = host={socket_folder} port={target.port} auth_user=owner

[pgbouncer]
listen_addr = 127.0.0.1
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
pool_mode = {mode}
default_pool_size = {size}
max_client_conn = 1000
"""


def install() -> Path:
    return distribution.program("pgbouncer", "pgbouncer")


@dataclass(frozen=True)
class Pooler:
    program: Path
    socket_folder: Path  # PostgreSQL's

    @property
    def version(self) -> str:
        environment = distribution.environment(self.program)
        return subprocess.run(
            [self.program, "--version"], env=environment, capture_output=True, text=True
        ).stdout.split()[1]

    @contextmanager
    def in_front_of(self, target: Target, mode: str, size: int) -> Iterator[Target]:
        def launch(folder: Path, port: int) -> Launch:
            config = _CONFIG.format(target=target, socket_folder=self.socket_folder, port=port, mode=mode, size=size)
            return Launch(
                initialise=["/bin/sh", "-c", 'printf %s "$0" > pgbouncer.ini', config],
                serve=[str(self.program), "pgbouncer.ini"],
                stop_signal=signal.SIGKILL,
                environment=distribution.environment(self.program),
            )

        with closing(Supervised("pgbouncer", launch)) as process:
            connection = process.wait_for(lambda: Postgres().connect(replace(target, port=process.port)), psycopg.Error)
            connection.close()
            yield replace(target, port=process.port, pooled=True)
