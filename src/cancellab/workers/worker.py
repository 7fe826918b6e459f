"""What a pool needs from a worker, and a worker that is a thread."""

import asyncio
import os
import queue
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Protocol

from cancellab.workers.stop import FLAG_BYTES, Outcome, Stop, run_job


class Owner(Protocol):
    def worker_ready(self, worker: "Worker") -> None: ...

    def job_ended(self, worker: "Worker", outcome: Outcome) -> None: ...


class Worker(ABC):
    can_be_terminated = False

    def __init__(self, owner: Owner, memory: Any) -> None:
        self.owner = owner
        self.was_ready = False
        self.last_reached_by = 0  # a job's id, known once the worker is gone
        self.flag = memoryview(memory).cast("q")
        self.messages, self._message_writer = os.pipe()
        os.set_blocking(self.messages, False)
        os.set_blocking(self._message_writer, False)

    @staticmethod
    def pack(call: Callable[[], Any]) -> Any:
        """Ready a job for `start`. What cannot be sent fails here, in the caller."""
        return call

    @abstractmethod
    async def live(self) -> str:
        """Serve until the worker is gone, and then say why."""

    @abstractmethod
    def start(self, job_id: int, packed: Any) -> None: ...

    @abstractmethod
    def retire(self) -> None:
        """A process ends now; a thread after its job."""

    def ask_to_stop(self, job_id: int) -> None:
        self.flag[0] = job_id  # first: whoever gets the message must find it set
        with suppress(BlockingIOError):
            os.write(self._message_writer, b"!")

    def release(self) -> None:
        self.last_reached_by = self.flag[1]
        self.flag.release()
        os.close(self.messages)
        os.close(self._message_writer)


class ThreadWorker(Worker):
    def __init__(self, owner: Owner) -> None:
        super().__init__(owner, bytearray(FLAG_BYTES))
        self._inbox: queue.SimpleQueue[tuple[int, Callable[[], Any]] | None] = queue.SimpleQueue()

    async def live(self) -> str:
        loop, retired = asyncio.get_running_loop(), asyncio.Event()

        def serve() -> None:
            with suppress(RuntimeError):  # the loop has closed
                while job := self._inbox.get():
                    outcome = run_job(Stop(self.flag, self.messages, job[0]), job[1])
                    loop.call_soon_threadsafe(self.owner.job_ended, self, outcome)
                    del job, outcome
                self.release()
                loop.call_soon_threadsafe(retired.set)

        thread = threading.Thread(target=serve, name="cancellab-worker", daemon=True)
        thread.start()
        self.owner.worker_ready(self)
        await retired.wait()
        thread.join()
        return "its thread was retired"

    def start(self, job_id: int, packed: Any) -> None:
        self._inbox.put((job_id, packed))

    def retire(self) -> None:
        self._inbox.put(None)
