"""Watches remote agents: their cards, and the tasks that Workers wait for. The SDK is imported when first needed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from config.remote_agents import RemoteAgent
from integrations.a2a.follower import Follower
from store.database import Database
from store.tasks import delegations, workers
from store.tasks.delegations import Watched
from work.tasks import lifecycle, remote_tasks
from work.tasks.remote_tasks import News

_SLOWEST_PROGRESS = 30


@dataclass(frozen=True)
class CardReader:
    database: Database
    workspace: str
    name: str
    settings: RemoteAgent
    interval: float = 600

    def poll(self) -> None:
        from integrations.a2a import client, updates

        with client.Remote(self.name, self.settings) as remote:
            summary = updates.summary(remote.discover())
        with self.database.tx(self.workspace) as tx:
            delegations.put_summary(tx, self.name, self.settings.url, summary)


@dataclass
class _Line:
    follower: Follower
    shown: str = ""
    edits: int = 0
    next_edit: float = 0


class DelegationWatcher:
    """Several edges may follow one task. The first to conclude it wakes the Worker, and the others find it changed."""

    def __init__(self, database: Database, workspace: str, agents: Mapping[str, RemoteAgent]) -> None:
        self._database, self._workspace, self._agents = database, workspace, agents
        self._lines: dict[tuple[str, int], _Line] = {}

    @property
    def interval(self) -> float:
        """With no agent set, all that is left is to end what earlier settings began."""
        return 0.25 if self._lines else 1 if self._agents else 3600

    def poll(self) -> None:
        with self._database.tx(self._workspace) as tx:
            watched = delegations.watched(tx)
        for gone in self._lines.keys() - {(item.id, item.turn) for item in watched}:
            self._lines.pop(gone).follower.halt.set()
        for item in watched:
            line = self._line(item)
            if news := self._ending(item, line.follower if line else None):
                with self._database.tx(self._workspace) as tx:
                    tx.name = "a delegation's news"
                    if delegations.lock_if_current(tx, item):
                        remote_tasks.conclude(tx, item, news)
            elif line:
                self._show(item, line)

    def _line(self, item: Watched) -> _Line | None:
        if item.state == "working" and item.agent in self._agents and (item.id, item.turn) not in self._lines:
            self._lines[item.id, item.turn] = _Line(Follower(item, self._agents[item.agent]))
        return self._lines.get((item.id, item.turn))

    def _ending(self, item: Watched, follower: Follower | None) -> News | None:
        if follower and follower.ending:
            return follower.ending
        if item.unsent:
            return News("failed", "Its message was cancelled before it was known to have arrived.")
        if item.state == "working" and follower is None:
            return News("failed", f"The remote agent {item.agent} is no longer in the settings.")
        # The time may have run out while this daemon was down, with the result waiting.
        if item.late and follower and follower.has_looked:
            problem = f" The last problem: {follower.problem}" if follower.problem else ""
            return News("failed", f"It timed out: there was no result within {item.seconds:g} s.{problem}")
        return None

    def _show(self, item: Watched, line: _Line) -> None:
        """Each line is an edit in chat, so a talkative agent is heard less and less often."""
        text = line.follower.problem or line.follower.progress
        if text == line.shown or time.monotonic() < line.next_edit:
            return
        with self._database.tx(self._workspace) as tx:
            shown = f"{item.agent}: {text}"
            if text and delegations.lock_if_current(tx, item) and workers.get(tx, item.worker_id).progress != shown:
                lifecycle.show_progress(tx, item.worker_id, shown)
        line.shown, line.edits = text, line.edits + 1
        line.next_edit = time.monotonic() + min(line.edits / 5, _SLOWEST_PROGRESS)
