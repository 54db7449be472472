"""Runs the sources that must be polled, each on a thread of its own."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import structlog

from config.errors import SpolaError
from config.process.backoff import retry_delay
from ports.source import Watcher
from spola.daemon.supervisor import in_background
from store.coordination.heartbeats import ProcessWarning

log = structlog.get_logger()


@dataclass(frozen=True)
class WatcherId:
    workspace: str
    name: str
    kind: str = "other"

    def __str__(self) -> str:
        return f"{self.workspace}: {self.name}"


class Watching:
    def __init__(self, watchers: Mapping[WatcherId, Watcher], stopping: threading.Event) -> None:
        self._stopping = stopping
        self._problems: dict[WatcherId, ProcessWarning] = {}
        for source, watcher in watchers.items():
            in_background(str(source), partial(self._watch, source, watcher))

    def _watch(self, source: WatcherId, watcher: Watcher) -> None:
        failures, wait = 0, 0.0
        while not self._stopping.wait(wait):
            try:
                watcher.poll()
                self._problems.pop(source, None)
                failures, wait = 0, watcher.interval
            except Exception as error:
                if not isinstance(error, SpolaError):
                    log.exception("a source failed", source=str(source))
                elif source not in self._problems:
                    log.warning("a source has a problem", source=str(source), error=error)
                self._problems[source] = ProcessWarning(f"{source}: {error}", source.workspace, source.kind)
                failures += 1
                wait = retry_delay(failures, at_least=getattr(error, "retry_after", 0))
                if getattr(error, "permanent", False):
                    wait = watcher.interval  # Backing off would not help, and the rest of the source may still work.

    def problems(self) -> list[ProcessWarning]:
        return list(self._problems.values())

    def check(self) -> None:
        if problems := self.problems():
            raise SpolaError("; ".join(problem.text for problem in problems))
