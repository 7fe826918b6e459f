"""cancellab.workers, with a process for each worker."""

from cancellab.subjects.python.adapters.workers_common import OurPoolAdapter


class Adapter(OurPoolAdapter):
    kind = "process"
