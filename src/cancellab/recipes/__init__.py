"""Make a pooled query stop when the task that awaits it is cancelled.

Each `for_*` module binds a pool to the logic in `core`, and `sessions` knows the drivers. Start reading at `lease`.
"""

from cancellab.recipes.errors import Closed, RolledBack

__all__ = ["Closed", "RolledBack"]
