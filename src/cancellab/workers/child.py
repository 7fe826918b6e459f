"""The inside of a worker process."""

import fcntl
import mmap
import multiprocessing.spawn
import os
import pickle
import socket
import struct
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any, BinaryIO

from cancellab.workers import replies
from cancellab.workers.leaving import flush_output, leave
from cancellab.workers.stop import FLAG_BYTES, Stop, run_job

HEADER = struct.Struct("<qq")  # a job's id, and the length of what follows

importing_main = False


def frame(job_id: int, body: bytes) -> bytes:
    return HEADER.pack(job_id, len(body)) + body


def _frames(stream: BinaryIO, flag: memoryview) -> Iterator[tuple[int, bytes]]:
    while header := stream.read(HEADER.size):
        job_id, length = HEADER.unpack(header)
        flag[1] = job_id  # before the rest is read: a job too large to hold would kill each worker that it was given to
        yield job_id, stream.read(length)


def _call(packed: bytes) -> Any:
    return pickle.loads(packed)()


def main() -> None:
    try:
        _serve()
    except BaseException as error:
        leave(error)  # a thread that a job left would keep a broken worker alive, and its caller waiting


def _serve() -> None:
    global importing_main
    descriptors = channel_fd, flag_fd, messages, lifeline = [int(number) for number in sys.argv[1:5]]
    for descriptor in descriptors:
        os.set_inheritable(descriptor, False)
    # When the parent dies, Linux sends SIGIO, which ends even a process that is stuck in a C call.
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)
    flag = memoryview(mmap.mmap(flag_fd, FLAG_BYTES)).cast("q")
    channel = socket.socket(fileno=channel_fd)
    channel.setblocking(True)  # it is not, if the parent has called socket.setdefaulttimeout
    frames = _frames(channel.makefile("rb"), flag)
    worker_pid = os.getpid()

    def answer(job_id: int, body: bytes) -> None:
        if os.getpid() != worker_pid:  # importing or pickling forked
            leave(None)
        flush_output()  # a worker ends by being killed
        channel.sendall(frame(job_id, body))

    importing_main = True
    multiprocessing.spawn.prepare(pickle.loads(next(frames)[1]))
    importing_main = False
    answer(0, b"")
    for job_id, packed in frames:
        answer(job_id, replies.pack(run_job(Stop(flag, messages, job_id), partial(_call, packed))))
