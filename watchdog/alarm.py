"""The Watchdog's own way out: direct requests, with no model, no outbox and no workspace's data."""

import json
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import structlog

from config.settings import Watchdog
from config.values import is_loopback
from watchdog.checks import Problem

log = structlog.get_logger()

_TIMEOUT_SECONDS = 5


class Alarm:
    """Tells of each problem once, and once of its end. What it has told is kept in a file, which needs no database."""

    def __init__(self, settings: Watchdog, file: Path, clock: Callable[[], float] = time.monotonic) -> None:
        self._settings, self._file, self._clock = settings, file, clock
        self._since: dict[str, float] = {}
        self._failing: set[str] = set()
        try:
            self._told: dict[str, str] = dict(json.loads(file.read_text()))
        except (OSError, ValueError, TypeError):
            self._told = {}
        self.active_problems: list[str] = []

    def update(self, problems: Iterable[Problem], complete: bool = True) -> None:
        """After a patrol that was not `complete`, a problem that is missing may only have gone unseen."""
        now, found = self._clock(), {problem.key: problem for problem in problems}
        self._since = {key: self._since.get(key, now) for key in found}
        permanent = {
            key: p.text for key, p in found.items() if key in self._told or now - self._since[key] >= p.patience
        }
        told = dict(self._told)
        for key, text in permanent.items():
            if key not in told and self._tell(key, "alarm", f"Spola needs attention. {text}"):
                told[key] = text
        for key, text in self._told.items():
            if complete and key not in found and self._tell(key, "recovered", f"Spola has recovered from this: {text}"):
                del told[key]
        if told != self._told:
            self._told = told
            self._save()
        self.active_problems = [
            *permanent.values(),
            *(f"watchdog.{name} cannot be reached." for name in sorted(self._failing)),
        ]

    def beat(self) -> None:
        self._send("heartbeat_url", "GET", self._settings.heartbeat_url)

    def _tell(self, key: str, state: str, text: str) -> bool:
        """False if it must be tried again after the next patrol."""
        sent = self._send("alarm_url", "POST", self._settings.alarm_url, {"text": text, "problem": key, "state": state})
        if sent:
            log.warning(text)
        return sent

    def _send(self, setting: str, method: str, url: str | None, body: dict[str, str] | None = None) -> bool:
        if url is None:
            return True
        try:
            proxied = not is_loopback(urlsplit(url).hostname or "")
            answer = httpx.request(method, url, json=body, timeout=_TIMEOUT_SECONDS, trust_env=proxied)
            fault = None if answer.is_success else f"it answered {answer.status_code}"
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            fault = type(error).__name__  # Its message may hold the address, which is a webhook's password.
        if fault is None:
            self._failing.discard(setting)
        elif setting not in self._failing:
            self._failing.add(setting)
            log.error(f"watchdog.{setting} cannot be reached, and will be tried after each patrol", fault=fault)
        return fault is None

    def _save(self) -> None:
        try:
            draft = self._file.with_suffix(".new")
            draft.write_text(json.dumps(self._told))
            draft.replace(self._file)
        except OSError as error:
            log.warning("the alarms could not be saved, so a restart may repeat them", error=error)
