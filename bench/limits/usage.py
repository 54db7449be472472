"""The memory and the processor time of all the daemon's processes, embedded servers included."""

import contextlib
from collections import Counter
from collections.abc import Callable

import psutil

from tests.world import World


def _kind(name: str) -> str:
    if name.startswith("spola"):
        return "Worker processes" if "worker" in name else name.partition("-")[2] or "parent"
    return {"postgres": "PostgreSQL", "valkey-server": "Redis"}.get(name, "sandboxes and helpers")


def _by_kind(world: World, read: Callable[[psutil.Process], float]) -> Counter[str]:
    found: Counter[str] = Counter()
    for process in world.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            found[_kind(process.name())] += read(process)
    return found


def megabytes(world: World) -> Counter[str]:
    """PSS, in millions of bytes: a page that several processes share is divided among them."""
    return _by_kind(world, lambda process: process.memory_full_info().pss / 1e6)


def cpu_seconds(world: World) -> Counter[str]:
    """A process that has ended counts with its parent."""
    return _by_kind(world, lambda process: sum(process.cpu_times()[:4]))


def shares(usage: Counter[str], scale: float = 1) -> str:
    return ", ".join(f"{kind} {amount * scale:.3g}" for kind, amount in usage.most_common())
