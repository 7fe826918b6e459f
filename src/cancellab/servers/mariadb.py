"""MariaDB Server, which speaks MySQL's protocol and most of its SQL."""

import os
import pwd
import signal
from pathlib import Path

import pymysql

from cancellab.servers import distribution
from cancellab.servers.engine import Connection, Launch
from cancellab.servers.mysql import MySQL


def _login_name() -> str:
    return pwd.getpwuid(os.geteuid()).pw_name


class MariaDB(MySQL):
    def set_statement_timeout(self, duration_ms: int) -> str:
        return f"SET max_statement_time = {duration_ms / 1000}"

    def install(self) -> Path:
        return distribution.program("mariadbd", "mariadb-server-core", "mariadb-client-core")

    def launch(self, prefix: Path, folder: Path, port: int) -> Launch:
        base = prefix.resolve().parents[1]
        common = [
            *("--no-defaults", f"--basedir={base}", f"--datadir={folder}/data", f"--tmpdir={folder}"),
            *("--skip-name-resolve", "--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"),
            "--innodb-use-native-aio=0",
        ]
        return Launch(
            # The owner is known by the socket's peer, and has no password.
            initialise=[
                *(str(base / "bin/mariadb-install-db"), *common, "--skip-test-db"),
                f"--auth-root-socket-user={_login_name()}",
            ],
            serve=[
                *(str(prefix), *common, "--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"),
                *(f"--pid-file={folder}/pid", "--max-connections=1000", "--character-set-server=utf8mb4"),
            ],
            stop_signal=signal.SIGKILL,
            environment=distribution.environment(prefix),
        )

    def connect_as_owner(self, folder: Path, port: int) -> Connection:
        return pymysql.connect(unix_socket=f"{folder}/socket", user=_login_name(), autocommit=True, ssl_disabled=True)
