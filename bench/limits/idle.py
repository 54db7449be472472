"""What an idle daemon costs, with nothing stored and with 10,000 Workers waiting."""

import time

from bench.limits import stage, usage
from bench.limits.figures import Figure
from bench.limits.workers import WAITING

_SETTLING_SECONDS = 5
_SECONDS = 60  # So that it holds one of the Watchdog's patrols, and one round of housekeeping.


def measure() -> list[Figure]:
    with stage.daemon() as empty, stage.daemon() as full:
        stage.seed(full, WAITING, WAITING, "waiting")
        stage.tidy(full)
        time.sleep(_SETTLING_SECONDS)
        worlds = {"Idle": empty, f"Idle, {WAITING:,} waiting": full}
        before = {name: usage.cpu_seconds(world) for name, world in worlds.items()}
        time.sleep(_SECONDS)
        figures = []
        for name, world in worlds.items():
            used, scale = usage.cpu_seconds(world) - before[name], 100 / _SECONDS
            figures += [
                Figure(f"{name}: share of a core", used.total() * scale, "%", ("under", 1), usage.shares(used, scale)),
                Figure(f"{name}: model calls since the start", len(world.model.log), "", ("at most", 0)),
            ]
        return figures
