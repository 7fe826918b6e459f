"""psycopg2."""

import ctypes
import weakref
from typing import Any

import psycopg2

from cancellab.recipes.sessions.libpq import LibpqSession
from cancellab.recipes.threaded import Threads

# psycopg2's own cancel() holds the GIL, so a silent server would freeze the whole process.
# ctypes lets go of it, and finds in the extension module the very libpq that psycopg2 uses.
_libpq = ctypes.CDLL(psycopg2._psycopg.__file__)
_libpq.PQgetCancel.restype = ctypes.c_void_p


class Psycopg2Session(LibpqSession):
    threads: Threads

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self._cancel_key = ctypes.c_void_p(_libpq.PQgetCancel(ctypes.c_void_p(connection.pgconn_ptr)))
        weakref.finalize(self, _libpq.PQfreeCancel, self._cancel_key).atexit = False

    def status(self) -> int:
        status: int = self.connection.get_transaction_status()
        return status

    async def commit(self) -> None:
        self.connection.commit()
        self._end_manual_transaction("COMMIT")

    async def roll_back(self) -> None:
        self.connection.rollback()
        self._end_manual_transaction("ROLLBACK")

    def _end_manual_transaction(self, statement: str) -> None:
        if self.in_transaction():  # psycopg2 ignores a BEGIN that it did not send
            self.connection.cursor().execute(statement)

    async def interrupt(self) -> None:
        await self.threads.run(self._send_cancel)

    kill = interrupt

    def _send_cancel(self) -> None:
        message = ctypes.create_string_buffer(256)
        if not _libpq.PQcancel(self._cancel_key, message, len(message)):
            raise psycopg2.OperationalError(message.value.decode(errors="replace"))
