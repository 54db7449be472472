"""Watches remote agents: their cards, and the tasks that Workers wait for. The SDK is imported when first needed."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from config.tables.mcp_and_a2a import RemoteAgent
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


class DelegationWatcher:
    """Several edges may follow one task. The first to conclude it wakes the Worker, and the others find it changed."""

    def __init__(self, database: Database, workspace: str, agents: Mapping[str, RemoteAgent]) -> None:
        self._database, self._workspace, self._agents = database, workspace, agents
        self._followers: dict[tuple[str, int], Follower] = {}

    @property
    def interval(self) -> float:
        """With no agent set, all that is left is to end what earlier settings began."""
        return 0.25 if self._followers else 1 if self._agents else 3600

    def poll(self) -> None:
        with self._database.tx(self._workspace) as tx:
            watched = delegations.watched(tx)
        for gone in self._followers.keys() - {(item.id, item.turn) for item in watched}:
            self._followers.pop(gone).halt.set()
        for item in watched:
            follower = self._follower_of(item)
            if news := self._ending(item, follower):
                with self._database.tx(self._workspace) as tx:
                    tx.name = "a delegation's news"
                    if delegations.lock_if_current(tx, item):
                        remote_tasks.conclude(tx, item, news)
            elif follower:
                self._show(item, follower)

    def _follower_of(self, item: Watched) -> Follower | None:
        if item.state == "working" and item.agent in self._agents and (item.id, item.turn) not in self._followers:
            self._followers[item.id, item.turn] = Follower(item, self._agents[item.agent])
        return self._followers.get((item.id, item.turn))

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

    def _show(self, item: Watched, follower: Follower) -> None:
        """Each update is an edit in chat, so those of a talkative agent are shown less and less often."""
        text = follower.problem or follower.progress
        if text == follower.shown or time.monotonic() < follower.next_edit:
            return
        with self._database.tx(self._workspace) as tx:
            shown = f"{item.agent}: {text}"
            if text and delegations.lock_if_current(tx, item) and workers.get(tx, item.worker_id).progress != shown:
                lifecycle.show_progress(tx, item.worker_id, shown)
        follower.shown, follower.edits = text, follower.edits + 1
        follower.next_edit = time.monotonic() + min(follower.edits / 5, _SLOWEST_PROGRESS)
