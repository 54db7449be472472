"""Follows one remote task on a thread of its own. It writes nothing: the watcher reads its attributes."""

import contextlib
import threading
import time
from typing import TYPE_CHECKING

import structlog

from config.process.backoff import retry_delay
from config.tables.mcp_and_a2a import RemoteAgent
from kernel.models.caller import Halted
from ports.errors import ServiceError
from store.tasks.delegations import Delegation
from work.tasks.remote_tasks import News

if TYPE_CHECKING:
    from integrations.a2a.client import Remote

log = structlog.get_logger()

_QUICKEST, _SLOWEST = 0.25, 10
_LONGEST_PROGRESS = 400
_BROKEN_STREAMS = 3


class Follower:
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
