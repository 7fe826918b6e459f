"""What your own adapter imports. CONTRIBUTING.md walks through one."""

from cancellab.subjects.python.adapter import AsyncAdapter, Rows, Settings, ThreadedAdapter

__all__ = ["AsyncAdapter", "Rows", "Settings", "ThreadedAdapter"]
