"""The memory of a daemon that was started and left alone."""

import time

from bench.limits import stage, usage
from bench.limits.figures import Figure

_SETTLING_SECONDS = 10


def measure() -> list[Figure]:
    with stage.daemon() as world:
        time.sleep(_SETTLING_SECONDS)
        used = usage.megabytes(world)
    return [Figure("Memory (PSS), idle", used.total(), " MB", ("under", 350), usage.shares(used))]
