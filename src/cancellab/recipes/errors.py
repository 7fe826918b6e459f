"""What a recipe raises of its own."""


class RolledBack(Exception):
    """The work returned, but its transaction had failed, so it was not committed."""


class Closed(RuntimeError):
    """The recipe was closed before the work's transaction was committed."""


class NotSent(Exception):
    """A cancel never left, so it cannot arrive late and hit other work. Callers do not see this one."""
