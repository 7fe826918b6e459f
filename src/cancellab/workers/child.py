"""The inside of a worker process."""

import fcntl
import mmap
import multiprocessing.spawn
import os
import pickle
import socket
import struct
import sys
import traceback
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from cancellab.workers.stop import FLAG_BYTES, Outcome, Stop, run_job

HEADER = struct.Struct("<qq")  # a job's id, and the length of what follows

importing_main = False


def frame(job_id: int, body: bytes) -> bytes:
    return HEADER.pack(job_id, len(body)) + body


def _frames(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    while header := stream.read(HEADER.size):
        job_id, length = HEADER.unpack(header)
        yield job_id, stream.read(length)


def _call(packed: bytes) -> Any:
    return pickle.loads(packed)()


def _pack(outcome: Outcome) -> bytes:
    returned, value = outcome
    if not returned:  # a traceback does not survive pickling
        value.add_note("In the worker:\n" + "".join(traceback.format_tb(value.__traceback__)))
    try:
        packed = pickle.dumps(outcome, pickle.HIGHEST_PROTOCOL)
        if not returned:
            pickle.loads(packed)  # many exception classes can be pickled but not rebuilt
        return packed
    except Exception as error:
        if returned:
            return pickle.dumps((False, pickle.PicklingError(f"the job's result cannot be sent back: {error}")))
        told = "".join(traceback.format_exception_only(value))
        return pickle.dumps((False, RuntimeError(f"the job raised what cannot be sent back: {told}")))


def main() -> None:
    global importing_main
    descriptors = channel_fd, flag_fd, messages, lifeline = [int(number) for number in sys.argv[1:5]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    # When the parent dies, Linux sends SIGIO, which ends even a process that is stuck in a C call.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    flag = memoryview(mmap.mmap(flag_fd, FLAG_BYTES)).cast("q")
    channel = socket.socket(fileno=channel_fd)
    frames = _frames(channel.makefile("rb"))

    importing_main = True
    multiprocessing.spawn.prepare(pickle.loads(next(frames)[1]))
    importing_main = False
    channel.sendall(frame(0, b""))
    for job_id, packed in frames:
        reply = _pack(run_job(Stop(flag, messages, job_id), partial(_call, packed)))
        for stream in (sys.stdout, sys.stderr):
            stream.flush()  # a worker ends by being killed
        channel.sendall(frame(job_id, reply))
