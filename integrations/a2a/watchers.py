"""Watches remote agents: their cards, and the tasks that Workers wait for. The SDK is imported when first needed."""

import contextlib
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

import structlog

from config.process.backoff import retry_delay
from config.tables.mcp_and_a2a import RemoteAgent
from kernel.models.caller import Halted
from ports.errors import ServiceError
from store.database import Database
from store.tasks import delegations, workers
from store.tasks.delegations import Delegation, Watched
from work.tasks import lifecycle, remote_tasks
from work.tasks.remote_tasks import News

if TYPE_CHECKING:
    from integrations.a2a.client import Remote

log = structlog.get_logger()

_QUICKEST, _SLOWEST = 0.25, 10
_LONGEST_PROGRESS = 400
_BROKEN_STREAMS = 3
_SLOWEST_PROGRESS = 30


class Follower:
    """Follows one remote task on a thread of its own. It writes nothing: the watcher reads its attributes."""

    def __init__(self, delegation: Delegation, settings: RemoteAgent) -> None:
        self._delegation, self._settings, self._task_id = delegation, settings, delegation.task_id or ""
        self._answered, self._broken_streams = delegation.question, 0
        self._waits, self._retry_after, self._failing_since = 0, 0.0, 0.0
        self.halt = threading.Event()
        self.progress = self.problem = ""
        self.shown, self.edits, self.next_edit = "", 0, 0.0  # The watcher's record of the progress line in chat.
        self.has_looked = False
        self.ending: News | None = None
        threading.Thread(target=self._run, daemon=True, name=f"delegation {delegation.id}").start()

    def _run(self) -> None:
        from integrations.a2a.client import Remote

        try:
            with contextlib.suppress(Halted), Remote(self._delegation.agent, self._settings, self.halt) as remote:
                while not self.halt.is_set():
                    self.ending = self._look(remote)
                    self.has_looked = True
                    if self.ending:
                        return
                    self._wait(remote)
        except Exception as error:
            log.exception("a delegation could not be followed", delegation=self._delegation.id)
            self.ending = self.ending or News("failed", f"The task could not be followed: {error!r}")

    def _look(self, remote: "Remote") -> News | None:
        try:
            news = remote.get(self._task_id)
        except ServiceError as error:
            self.problem, self._failing_since = str(error), self._failing_since or time.monotonic()
            self._retry_after = error.retry_after
            hopeless = error.permanent or time.monotonic() - self._failing_since > self._settings.patience
            return News("failed", f"The task was given up: {error}") if hopeless else None
        self.problem, self._failing_since = "", 0
        if news.status == "working":
            self._answered = None
            self._note_progress(news.text)
            return None
        return None if news.status == "question" and news.digest == self._answered else news

    def _wait(self, remote: "Remote") -> None:
        """Listens to the task's stream if it has one that works, and waits out the rest of the pause."""
        began = time.monotonic()
        if not self.problem and self._broken_streams < _BROKEN_STREAMS and remote.discover().capabilities.streaming:
            try:
                remote.stream(self._task_id, self._note_progress)
            except ServiceError as error:
                self._broken_streams += _BROKEN_STREAMS if error.permanent else error.code != "unreachable"
        self._waits += 1
        pause = retry_delay(self._waits, first=_QUICKEST, factor=1.3, longest=_SLOWEST, at_least=self._retry_after)
        self._retry_after = 0
        self.halt.wait(max(began + pause - time.monotonic(), 0))

    def _note_progress(self, text: str) -> None:
        self.progress = " ".join(text[:_LONGEST_PROGRESS].split()) or self.progress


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
            if item.state == "working" and item.agent in self._agents and (item.id, item.turn) not in self._followers:
                self._followers[item.id, item.turn] = Follower(item, self._agents[item.agent])
            follower = self._followers.get((item.id, item.turn))
            if news := self._ending(item, follower):
                with self._database.tx(self._workspace) as tx:
                    tx.name = "a delegation's news"
                    if delegations.lock_if_current(tx, item):
                        remote_tasks.conclude(tx, item, news)
            elif follower:
                self._show(item, follower)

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
