"""Cancel-safe queries on psycopg2 connections in SQLAlchemy's QueuePool."""

import asyncio
import concurrent.futures
import ctypes
import threading
from typing import Any

import psycopg2
from sqlalchemy.pool import PoolProxiedConnection

from cancellab.recipes.core import shut_down
from cancellab.recipes.queue_pool import QueuePoolRecipe

# psycopg2's own cancel() holds the GIL, so a silent server would freeze the whole process.
# ctypes lets go of it, and finds in the extension module the very libpq that psycopg2 uses.
_libpq = ctypes.CDLL(psycopg2._psycopg.__file__)
_libpq.PQgetCancel.restype = ctypes.c_void_p


def _send_cancel(handle: ctypes.c_void_p, taken: concurrent.futures.Future[None]) -> None:
    message = ctypes.create_string_buffer(256)
    sent = _libpq.PQcancel(handle, message, len(message))
    _libpq.PQfreeCancel(handle)
    if sent:
        taken.set_result(None)
    else:
        taken.set_exception(psycopg2.OperationalError(message.value.decode(errors="replace")))


class ThreadedCancelSafe(QueuePoolRecipe):
    def end(self, connection: PoolProxiedConnection, commit: bool) -> None:
        if not connection.autocommit:
            (connection.commit if commit else connection.rollback)()
        elif connection.get_transaction_status() != psycopg2.extensions.TRANSACTION_STATUS_IDLE:
            connection.cursor().execute("COMMIT" if commit else "ROLLBACK")  # commit() ignores a manual BEGIN

    async def interrupt(self, connection: PoolProxiedConnection, job: asyncio.Future[Any]) -> None:
        handle = ctypes.c_void_p(_libpq.PQgetCancel(ctypes.c_void_p(connection.pgconn_ptr)))
        taken: concurrent.futures.Future[None] = concurrent.futures.Future()
        taken.set_running_or_notify_cancel()
        # A thread of its own, since PQcancel has no timeout and may never give it back.
        threading.Thread(target=_send_cancel, args=(handle, taken), daemon=True).start()
        await asyncio.wrap_future(taken)

    def sever(self, connection: PoolProxiedConnection, job: asyncio.Future[Any]) -> None:
        shut_down(connection.fileno())
