"""Jobs for the pool's tests, importable by worker processes."""

import itertools
import os
import time
from pathlib import Path

from cancellab.workers import current_stop


def until_asked(marker, how):
    stop = current_stop()
    Path(marker).write_text(str(os.getpid()))
    if how == "wait":
        stop.wait()
    while not (stop.received() if how == "message" else stop.requested()):
        time.sleep(0.001)
    return "stopped"


def until_released(marker, release):
    """Ignores any abort."""
    Path(marker).write_text(str(os.getpid()))
    while not Path(release).exists():
        time.sleep(0.002)
    return "released"


def stuck(marker):
    Path(marker).write_text(str(os.getpid()))
    sum(itertools.repeat(1, 10**13))


def was_asked(seconds):
    stop = current_stop()
    return stop.wait(seconds) or stop.received()


def scripted(number, seconds, ending):
    stop = current_stop()
    if ending == "deaf":
        time.sleep(seconds)
    elif stop.wait(seconds):
        return "asked"
    if ending == "raise":
        raise KeyError(number)
    if ending == "die":
        os._exit(1)
    return number


def unpicklable():
    return lambda: None


class Picky(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_picky():
    raise Picky(1, 2)
