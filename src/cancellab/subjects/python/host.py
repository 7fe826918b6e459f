"""A Python subject's loop: obey commands on standard input, and report stamped events."""

import asyncio
import json
import os
import platform
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib import metadata
from typing import Any

from cancellab.subjects.python.adapter import BaseAdapter, Request, Rows, Settings

# A thread for every request: with asyncio's default, results would depend on the number of cores.
MOST_THREADS = 10_000


def versions(adapter_class: type[BaseAdapter]) -> dict[str, str]:
    packages = {package: metadata.version(package) for package in adapter_class.packages}
    return packages | adapter_class.library_versions() | {"python": platform.python_version()}


class Host:
    def __init__(self, adapter: BaseAdapter) -> None:
        self._adapter = adapter
        self._mode = ""
        self._tasks: dict[str, asyncio.Task[Rows]] = {}
        self._events = os.fdopen(os.dup(1), "w")
        self._events_lock = threading.Lock()
        os.dup2(2, 1)  # what a driver prints must not pass for an event

    def emit(self, event: str, **detail: Any) -> None:
        line = json.dumps({"t_ns": time.monotonic_ns(), "event": event, **detail}, default=str)
        with self._events_lock:
            print(line, file=self._events, flush=True)

    async def obey(self) -> None:
        loop = asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(MOST_THREADS))
        commands: asyncio.Queue[dict[str, Any]] = asyncio.Queue()

        def read() -> None:
            # In a thread, so the subject ends with its input even when a driver blocks the loop.
            for line in sys.stdin:
                loop.call_soon_threadsafe(commands.put_nowait, json.loads(line))
            os._exit(0)

        threading.Thread(target=read, daemon=True).start()
        while True:
            command = await commands.get()
            await getattr(self, f"_{command.pop('do')}")(**command)

    async def _open(self, **fields: Any) -> None:
        settings = Settings(**fields)
        self._mode = settings.mode
        await self._adapter.open(settings)
        self.emit("opened", route=self._adapter.route)

    async def _submit(self, requests: list[dict[str, Any]]) -> None:
        for request in requests:
            report = partial(self.emit, request=request["name"])
            report("submitted")
            task = asyncio.create_task(self._adapter.serve(Request(request["steps"], report)))
            task.add_done_callback(partial(self._settled, request["name"]))
            self._tasks[request["name"]] = task

    async def _abort(self, requests: list[str]) -> None:
        for name in requests:
            self.emit("aborted", request=name)
            if self._mode != "naive":
                self._tasks[name].cancel()

    def _settled(self, name: str, task: asyncio.Task[Rows]) -> None:
        if task.cancelled():
            self.emit("settled", request=name, outcome="rejected", code=None, error="CancelledError")
        elif error := task.exception():
            self.emit("settled", request=name, outcome="rejected", **self._adapter.describe(error))
        else:
            self.emit("settled", request=name, outcome="resolved", rows=task.result())


def serve(adapter_class: type[BaseAdapter], known_versions: dict[str, str]) -> None:
    host = Host(adapter_class())
    host.emit(
        "hello",
        pid=os.getpid(),
        version=known_versions[adapter_class.packages[0]],
        versions=known_versions,
        modes=adapter_class.modes,
        factors=adapter_class.factors,
    )
    # Not asyncio.run: after a failure it would wait for blocked threads before the error is shown.
    asyncio.new_event_loop().run_until_complete(host.obey())
