"""Runs the sources that must be polled, each on a thread of its own."""

import threading
import time
from collections.abc import Mapping
from typing import Protocol

import structlog

from config.errors import SpolaError

log = structlog.get_logger()

_LONGEST_BACKOFF = 60


class Watcher(Protocol):
    @property
    def interval(self) -> float:
        """Seconds from the end of one poll to the start of the next."""

    def poll(self) -> None:
        """Stores what is new, catching up after any gap. A SpolaError says what is wrong with the source."""


class Watching:
    def __init__(self, watchers: Mapping[str, Watcher]) -> None:
        self._problems: dict[str, str] = {}
        for name, watcher in watchers.items():
            threading.Thread(target=self._watch, args=(name, watcher), daemon=True, name=name).start()

    def _watch(self, name: str, watcher: Watcher) -> None:
        failures = 0
        while True:
            try:
                watcher.poll()
                self._problems.pop(name, None)
                failures, wait = 0, watcher.interval
            except Exception as error:
                if not isinstance(error, SpolaError):
                    log.exception("a source failed", source=name)
                elif name not in self._problems:
                    log.warning("a source has a problem", source=name, error=error)
                self._problems[name] = f"{name}: {error}"
                failures += 1
                wait = max(min(2 ** min(failures - 1, 6), _LONGEST_BACKOFF), getattr(error, "retry_after", 0))
                if getattr(error, "lasting", False):
                    wait = watcher.interval  # Neither sooner nor later would help, and the rest of it may work.
            time.sleep(wait)

    def problems(self) -> list[str]:
        return list(self._problems.values())

    def check(self) -> None:
        if problems := self.problems():
            raise SpolaError("; ".join(problems))
