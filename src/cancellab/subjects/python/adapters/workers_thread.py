"""cancellab.workers, with a thread for each worker."""

from cancellab.subjects.python.adapters.workers_common import OurPoolAdapter


class Adapter(OurPoolAdapter):
    kind = "thread"
