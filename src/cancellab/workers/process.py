"""A worker that is a process. It is started afresh, never forked, so the parent may have threads."""

import asyncio
import mmap
import os
import pickle
import signal
import socket
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from cancellab.workers import replies
from cancellab.workers.child import HEADER, frame
from cancellab.workers.errors import describe
from cancellab.workers.stop import FLAG_BYTES
from cancellab.workers.worker import Owner, Worker

_BOOT = "import sys; sys.path[:] = sys.argv[5:]; from cancellab.workers.child import main; main()"


def _preparation() -> dict[str, Any]:
    """What lets a child unpickle functions from `__main__`, in the form that multiprocessing's spawn takes."""
    main = sys.modules["__main__"]
    if name := getattr(main.__spec__, "name", None):
        return {"sys_argv": sys.argv, "init_main_from_name": name}
    path = getattr(main, "__file__", "")
    return {"sys_argv": sys.argv} | ({"init_main_from_path": os.path.abspath(path)} if os.path.isfile(path) else {})


class ProcessWorker(Worker):
    can_be_terminated = True

    def __init__(self, owner: Owner) -> None:
        # A file with no name, so that nothing is left behind however the program ends.
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._file.truncate(FLAG_BYTES)
        self._memory = mmap.mmap(self._file.fileno(), FLAG_BYTES)
        super().__init__(owner, self._memory)
        self._process: asyncio.subprocess.Process | None = None
        self._retired = False
        self._owed_id: int | None = 0  # the job that it must answer next; 0 says that it is ready
        self._fault: str | None = None

    @staticmethod
    def pack(call: Callable[[], Any]) -> bytes:
        return pickle.dumps(call, pickle.HIGHEST_PROTOCOL)

    async def live(self) -> str:
        with ExitStack() as ours:
            for close in (self._file.close, self._memory.close, self.release):
                ours.callback(close)
            try:
                reader = await self._spawn(ours)
            except OSError as error:
                return f"it could not be started: {error}"
            assert self._process
            ours.callback(asyncio.create_task(self._listen(reader)).cancel)
            try:
                if self._retired:
                    self.retire()
                status = await self._process.wait()
            finally:
                self._kill_group()  # what the job started goes too
            return self._fault or (
                f"it was killed by {signal.strsignal(-status)!r}" if status < 0 else f"it exited with status {status}"
            )

    async def _spawn(self, ours: ExitStack) -> asyncio.StreamReader:
        channel, their_channel = socket.socketpair()
        their_lifeline, lifeline = os.pipe()
        ours.callback(os.close, lifeline)
        with their_channel, open(their_lifeline):
            reader, self._writer = await asyncio.open_connection(sock=channel)
            ours.callback(self._writer.transport.abort)
            passed = their_channel.fileno(), self._file.fileno(), self.messages, their_lifeline
            self._process = await asyncio.create_subprocess_exec(
                *(sys.executable, "-c", _BOOT, *map(str, passed), *map(str, sys.path)),
                stdin=asyncio.subprocess.DEVNULL,
                pass_fds=passed,
                start_new_session=True,  # Ctrl-C is for the parent, which decides what to abort
            )
        self._writer.write(frame(0, pickle.dumps(_preparation())))
        return reader

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            await self._read_reply(reader)
            self.owner.worker_ready(self)
            while True:
                outcome = replies.unpack(await self._read_reply(reader))
                if not self._retired:  # a worker that is being killed takes no further job
                    self.owner.job_ended(self, outcome)
                del outcome
        except (asyncio.IncompleteReadError, ConnectionError):
            pass  # it is ending, and its status says why
        except Exception as error:  # nothing more that it says can be trusted
            self._fault = f"it was killed, since its answer could not be taken: {describe(error)}"
            self.retire()

    async def _read_reply(self, reader: asyncio.StreamReader) -> bytes:
        job_id, length = HEADER.unpack(await reader.readexactly(HEADER.size))
        if job_id != self._owed_id:
            raise ValueError("it answered a job that it was not running")
        self._owed_id = None
        return await reader.readexactly(length)

    def start(self, job_id: int, packed: bytes) -> None:
        self._owed_id = job_id
        self._writer.write(frame(job_id, packed))

    def retire(self) -> None:
        self._retired = True
        if self._process and self._process.returncode is None:
            self._kill_group()

    def _kill_group(self) -> None:
        assert self._process
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
