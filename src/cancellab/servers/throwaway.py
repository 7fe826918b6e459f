"""A database server that lasts as long as a `with` block."""

import secrets
from contextlib import closing
from functools import partial
from typing import Self

from cancellab.servers.engine import Connection, Engine, execute
from cancellab.servers.supervised import Supervised
from cancellab.servers.target import Target


class Throwaway:
    """Entering starts the server in the background; `ready` waits for it."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._prefix = engine.install()

    def __enter__(self) -> Self:
        self.process = Supervised(type(self._engine).__name__, partial(self._engine.launch, self._prefix))
        return self

    def __exit__(self, *_: object) -> None:
        self.process.close()

    def ready(self) -> Target:
        """An ordinary account on the running server."""
        with closing(self.process.wait_for(self.connect_as_owner, self._engine.errors)) as owner:
            target = Target(
                dialect=self._engine.dialect,
                host="127.0.0.1",
                port=self.process.port,
                user="cancellab",
                database="cancellab",
                password=secrets.token_hex(16),
                options=self._engine.throwaway_options,
            )
            for statement in self._engine.account_sql(target):
                execute(owner, statement)
        return target

    def restart(self) -> None:
        """Crash the server, and wait until it has recovered."""
        self.process.restart()
        self.process.wait_for(self.connect_as_owner, self._engine.errors).close()

    def connect_as_owner(self) -> Connection:
        return self._engine.connect_as_owner(self.process.folder, self.process.port)
