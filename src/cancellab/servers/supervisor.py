"""A program: keep one throwaway server for as long as standard input stays open.

It prints the server's private folder, reads a `Launch` as one JSON line, and runs it. The kernel closes
standard input however the parent ends, `kill -9` included; the server and its folder then go.
Any further line stops the server as a crash would, and starts it again on the same data.
"""

import ctypes
import json
import os
import pwd
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import partial
from select import select
from typing import Any

PR_SET_PDEATHSIG = 1


def _account() -> dict[str, Any]:
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")  # PostgreSQL refuses to run as root
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _run(command: list[str], folder: str, stop_signal: int, environment: dict[str, str]) -> int | None:
    """The command's exit status, or None if standard input had a line, or closed, first."""

    def die_with_supervisor() -> None:
        # Runs after the change of user, which would clear it.
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, stop_signal)

    with open(os.path.join(folder, "log"), "ab") as log:
        child = subprocess.Popen(
            command,
            cwd=folder,
            env={"PATH": os.defpath, "LC_ALL": "C", **environment},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            start_new_session=True,
            preexec_fn=die_with_supervisor,
            **_account(),
        )
    try:
        while child.poll() is None:
            if select([sys.stdin], [], [], 0.05)[0]:
                return None
        return child.returncode
    finally:
        child.send_signal(stop_signal)
        with suppress(subprocess.TimeoutExpired):
            child.wait(10)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, signal.SIGKILL)


def supervise(folder: str) -> None:
    if account := _account():
        os.chown(folder, account["user"], account["group"])
    print(folder, flush=True)
    if not (line := sys.stdin.readline()):
        return
    launch = json.loads(line)
    status = _run(launch["initialise"], folder, signal.SIGKILL, launch["environment"])
    if status == 0:
        serve = partial(_run, launch["serve"], folder, launch["stop_signal"], launch["environment"])
        while (status := serve()) is None and sys.stdin.readline():
            print("stopped", flush=True)
    if status is not None:
        with open(os.path.join(folder, "log"), errors="replace") as log:
            sys.exit("".join(log.readlines()[-5:]))


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit("the server was told to stop"))
    # Root's TMPDIR is often closed to `nobody`.
    folder = tempfile.mkdtemp(prefix="cancellab-", dir="/tmp" if os.geteuid() == 0 else None)
    try:
        supervise(folder)
    except PermissionError as error:
        sys.exit(f"{error}. Root's servers run as `nobody`: set CANCELLAB_CACHE to a folder open to others.")
    finally:
        for _ in range(20):  # a killed initialiser's children may still be writing
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.exists(folder):
                break
            time.sleep(0.1)


if __name__ == "__main__":
    main()
