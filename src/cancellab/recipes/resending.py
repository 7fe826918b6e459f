"""When to send a cancel again. One that arrives before its statement does nothing."""

from collections.abc import Iterator

FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.05, 1.0


def pauses() -> Iterator[float]:
    """Each is twice the last, up to a limit: a server that is slow to cancel is already in trouble."""
    pause_s = FIRST_PAUSE_S
    while True:
        yield pause_s
        pause_s = min(2 * pause_s, LONGEST_PAUSE_S)
