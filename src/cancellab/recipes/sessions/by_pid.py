"""psycopg, cancelled with pg_cancel_backend() from a second connection."""

from typing import Any

from psycopg import AsyncConnection
from psycopg.rows import tuple_row

from cancellab.recipes.controls import Control, Controls
from cancellab.recipes.errors import NotSent
from cancellab.recipes.sessions.base import result_of
from cancellab.recipes.sessions.of_psycopg import PsycopgSession

_SERVER = "concat(extract(epoch FROM pg_postmaster_start_time()), '/', current_setting('port'))"
_STARTED_US = "(extract(epoch FROM backend_start) * 1000000)::bigint"
_WHO = f"SELECT {_SERVER}, pid, {_STARTED_US} FROM pg_stat_activity WHERE pid = pg_backend_pid()"


async def _one_row(connection: Any, sql: str) -> Any:
    cursor = connection.cursor(row_factory=tuple_row)
    await result_of(cursor.execute(sql, prepare=False))
    return await result_of(cursor.fetchone())


class _Control(Control):
    def __init__(self, connection: AsyncConnection[Any], ours: bool) -> None:
        self._connection, self._ours = connection, ours

    async def ask_server(self) -> str:
        return str((await _one_row(self._connection, f"SELECT {_SERVER}"))[0])

    async def send(self, statement: str) -> None:
        if await _one_row(self._connection, statement) is None:
            raise NotSent("the control connection's role cannot see the session")

    def close(self) -> None:
        if self._ours:
            self._connection.pgconn.finish()


def pg_cancel_backend(control: AsyncConnection[Any]) -> Controls:
    """Cancel over `control`, an autocommit connection outside the pool. If it is lost, one like it is opened."""
    if not control.autocommit:
        raise ValueError("the control connection must be in autocommit")
    address, password = control.info.dsn, control.info.password

    async def connect() -> Control:
        return _Control(await AsyncConnection.connect(address, password=password or None, autocommit=True), ours=True)

    return Controls(connect, _Control(control, ours=False))


class ByPidSession(PsycopgSession):
    controls: Controls
    _asked = False
    _cancel: tuple[str, str] | None = None  # the server, and the statement that it is to be sent

    async def begin(self) -> None:
        await super().begin()
        if not self._asked:
            server, pid, started_us = await _one_row(self.connection, _WHO)
            await result_of(self.connection.rollback())
            self._asked = True
            # A pooler makes up the pid that it tells its clients, and lends the real one to others.
            if pid == self.connection.info.backend_pid and started_us:
                this_session = f"pid = {pid:d} AND {_STARTED_US} = {started_us:d}"
                self._cancel = str(server), f"SELECT pg_cancel_backend(pid) FROM pg_stat_activity WHERE {this_session}"

    async def interrupt(self) -> None:
        try:
            if not self._cancel:
                raise NotSent
            await self.controls.send(*self._cancel)
        except NotSent:
            await super().interrupt()  # the protocol's cancel request carries a secret, so it is safe anywhere
