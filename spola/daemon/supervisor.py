"""Forks the daemon's parts from one preloaded parent, and starts again whichever ends.

The parent has no thread and no connection when it forks, so each child starts clean and shares its memory.
"""

import contextlib
import ctypes
import gc
import os
import select
import signal
import sys
import threading
import time
from collections.abc import Callable, Mapping
from typing import NoReturn

import structlog

from config.errors import SpolaError
from store import tracing

log = structlog.get_logger()

Part = Callable[[], None]

_DRAIN_SECONDS = 15
_STEADY_SECONDS = 10
_PR_SET_PDEATHSIG, _PR_SET_NAME = 1, 15


class Supervisor:
    def __init__(self, parts: Mapping[str, Part], tend: Callable[[], None]) -> None:
        self._parts, self._tend = parts, tend
        self._running: dict[int, tuple[str, float]] = {}
        self._due = dict.fromkeys(parts, 0.0)
        self._failures = dict.fromkeys(parts, 0)
        self._stops = 0
        # Children watch this pipe. It closes when the parent dies, however it dies.
        self._lifeline, self._held = os.pipe()
        self._bell, self._rope = os.pipe()

    def run(self) -> None:
        os.set_blocking(self._rope, False)
        signal.set_wakeup_fd(self._rope)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, self._ask_to_stop)
        gc.freeze()
        while not self._stops:
            self._reap()
            for name in [name for name, due in self._due.items() if due <= time.monotonic()]:
                self._fork(name)
            self._sleep(0.2 if self._due else 1)
            try:
                if not self._stops:
                    self._tend()
            except SpolaError as error:
                log.error("an embedded server is down", error=error)
        self._drain()

    def _ask_to_stop(self, *_: object) -> None:
        self._stops += 1

    def _sleep(self, seconds: float) -> None:
        if select.select([self._bell], [], [], seconds)[0]:
            os.read(self._bell, 4096)

    def _fork(self, name: str) -> None:
        del self._due[name]
        if pid := os.fork():
            self._running[pid] = (name, time.monotonic())
        else:
            self._become(name)

    def _become(self, name: str) -> NoReturn:
        try:
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            # A terminal sends these to the whole group. The parent turns them into an orderly drain.
            for number in (signal.SIGINT, signal.SIGHUP):
                signal.signal(number, lambda *_: None)
            os.close(self._held)
            if sys.platform == "linux":
                prctl = ctypes.CDLL(None).prctl
                # A frozen child cannot watch the lifeline, and would keep the locks and the port from the next daemon.
                prctl(_PR_SET_PDEATHSIG, signal.SIGKILL.value)
                prctl(_PR_SET_NAME, f"spola-{name}".encode())  # So that `top` tells the parts apart.
            threading.Thread(target=self._die_with_parent, daemon=True, name="lifeline").start()
            structlog.contextvars.bind_contextvars(part=name)
            self._parts[name]()
            tracing.flush()
            os._exit(0)
        except BaseException as error:
            log.error("a part failed", error=error, exc_info=not isinstance(error, SpolaError))
        finally:
            os._exit(1)

    def _die_with_parent(self) -> None:
        os.read(self._lifeline, 1)
        os._exit(1)

    def _reap(self) -> None:
        for pid, (name, began) in list(self._running.items()):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                del self._running[pid]
                self._failures[name] = 0 if time.monotonic() - began > _STEADY_SECONDS else self._failures[name] + 1
                self._due[name] = time.monotonic() + min(0.5 * self._failures[name], 5)
                if not self._stops:
                    log.warning("a part ended, and starts again", part=name, exit=os.waitstatus_to_exitcode(status))

    def _drain(self) -> None:
        """A second signal cuts the wait short."""
        log.info("stopping")
        deadline = time.monotonic() + _DRAIN_SECONDS
        self._signal(signal.SIGTERM)
        while self._running:
            if time.monotonic() > deadline or self._stops > 1:
                self._signal(signal.SIGKILL)
            self._sleep(0.1)
            self._reap()

    def _signal(self, number: signal.Signals) -> None:
        for pid in self._running:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
