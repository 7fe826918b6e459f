"""A server that lasts as long as a `with` block."""

import json
import secrets
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Self

from cancellab.errors import CannotMeasure
from cancellab.servers.engine import Connection, Engine, execute
from cancellab.servers.target import Target

START_TIMEOUT_S = 120
PORT_ATTEMPTS = 3


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


class Throwaway:
    """Entering starts the server in the background, so that several start side by side; `ready` waits."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._prefix = engine.install()

    def __enter__(self) -> Self:
        self._start()
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(BrokenPipeError):
            self._supervisor.communicate()

    def ready(self) -> Target:
        """An ordinary account on the running server."""
        for _ in range(PORT_ATTEMPTS):
            if owner := self._wait_for_owner():
                return self._make_account(owner)
            log = self._supervisor.communicate()[1].strip()
            if "already in use" not in log:
                break
            self._start()  # another program took the port between our choosing and using it
        raise CannotMeasure(f"the throwaway {self._engine.dialect} server did not start: {log}")

    def connect_as_owner(self) -> Connection:
        return self._engine.connect_as_owner(self._folder, self._port)

    def _start(self) -> None:
        self._supervisor = subprocess.Popen(
            [sys.executable, "-I", str(Path(__file__).with_name("supervisor.py"))],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,  # a signal to our process group must leave it alive to clean up
        )
        assert self._supervisor.stdout
        self._folder = Path(self._supervisor.stdout.readline().strip())
        self._port = free_port()
        launch = self._engine.launch(self._prefix, self._folder, self._port)
        print(json.dumps(asdict(launch)), file=self._supervisor.stdin, flush=True)

    def _wait_for_owner(self) -> Connection | None:
        deadline = time.monotonic() + START_TIMEOUT_S
        while self._supervisor.poll() is None:
            try:
                return self.connect_as_owner()
            except self._engine.errors as error:
                if time.monotonic() > deadline:
                    raise CannotMeasure(f"the throwaway server does not answer: {error}") from None
                time.sleep(0.05)
        return None

    def _make_account(self, owner: Connection) -> Target:
        target = Target(
            dialect=self._engine.dialect,
            host="127.0.0.1",
            port=self._port,
            user="cancellab",
            database="cancellab",
            password=secrets.token_hex(16),
            options=self._engine.throwaway_options,
        )
        with closing(owner):
            for statement in self._engine.account_sql(target):
                execute(owner, statement)
        return target
