"""A subject's pool and recipe in this very process, with no harness around them."""

import asyncio
from dataclasses import asdict
from importlib import import_module
from typing import Any

from cancellab.servers.target import Target
from cancellab.subjects.catalog import SUBJECTS
from cancellab.subjects.python.adapter import Settings


async def open_adapter(name: str, target: Target, pool_size: int) -> Any:
    adapter = import_module(f"cancellab.subjects.python.adapters.{SUBJECTS[name].adapter.stem}").Adapter()
    await adapter.open(Settings(asdict(target), pool_size, "cancel-aware", {}))
    return adapter


async def close_adapter(adapter: Any) -> None:
    await adapter.recipe.close()
    pool = getattr(adapter, "engine", None) or adapter.pool
    close = next(getattr(pool, name) for name in ("dispose", "close_pool", "clear", "close") if hasattr(pool, name))
    if asyncio.iscoroutine(closing := close()):
        await closing
    if control := getattr(adapter, "control", None):
        await control.dispose()
