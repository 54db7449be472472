"""Forks the daemon's parts from one preloaded parent, and starts again whichever ends or hangs.

The parent has no thread and no connection when it forks, so each child starts clean and shares its memory.
"""

import contextlib
import gc
import os
import select
import signal
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NoReturn

import structlog

from config.errors import SpolaError
from spola.daemon import shift
from spola.daemon.shift import Shift
from store import tracing

log = structlog.get_logger()

Part = Callable[[Shift], None]

_DRAIN_SECONDS = 15
_STEADY_SECONDS = 10
# A frozen part keeps its slots and its file locks. Its leases have long gone to others by the time that it is ended.
_SILENCE_SECONDS = 45
_BEATS_MISSED = 9


@dataclass(eq=False)
class Post:
    """A part, and the process that runs it for now."""

    name: str
    part: Part
    pid: int | None = None
    since: float = 0  # When its process began; with no process, when the next is due.
    failures: int = 0
    silent: float = 0  # Seconds since its process last gave a sign of life.
    ready: bool = False
    relieved: bool = False


class Supervisor:
    def __init__(self, silence: float = _SILENCE_SECONDS) -> None:
        self._silence, self._beat, self._looked = silence, silence / _BEATS_MISSED, time.monotonic()
        self._posts: list[Post] = []
        self.stops = 0
        self._lifeline, self._held = os.pipe()
        self._reports, self._reporter = os.pipe()
        self._bell, rope = os.pipe()
        os.set_blocking(rope, False)
        signal.set_wakeup_fd(rope)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def ask_to_stop(self, *_: object) -> None:
        self.stops += 1

    def start(self, parts: Mapping[str, Part]) -> list[Post]:
        """From now on a signal to stop is only counted, and `drain` is the caller's."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self.ask_to_stop)
        posts = [Post(name, part) for name, part in parts.items()]
        self._posts += posts
        gc.freeze()  # A collection in a child would copy every page that holds an object.
        for post in posts:
            self._fork(post)
        return posts

    def relieve(self, posts: Iterable[Post]) -> None:
        """Each finishes the work in its hands, takes no more, and is not started again."""
        for post in posts:
            post.relieved = True
            _signal(post, shift.RELIEVE)

    def watch(self, seconds: float, also: Sequence[int] = ()) -> None:
        """Sleeps until a signal comes, a part reports or one of `also` can be read, and then sees to the parts."""
        vacant = any(post.pid is None for post in self._posts)
        seconds = min(seconds, 0.2 if vacant else self._beat)
        readable = select.select([self._bell, self._reports, *also], [], [], seconds)[0]
        self._listen(os.read(self._reports, 65536).decode().splitlines() if self._reports in readable else [])
        if self._bell in readable:
            os.read(self._bell, 4096)
        for post in self._posts:
            self._reap(post)
        self._posts = [post for post in self._posts if post.pid or not (post.relieved or self.stops)]
        for post in self._posts:
            if post.pid is None and post.since <= time.monotonic():
                self._fork(post)

    def _listen(self, reports: Sequence[str]) -> None:
        """Time in which this process did not run does not count, so a machine may be suspended and wake."""
        now = time.monotonic()
        passed, self._looked = min(now - self._looked, self._beat), now
        for post in self._posts:
            post.ready |= f"{post.pid} {shift.READY}" in reports
            post.silent = 0 if post.pid is None or f"{post.pid} {shift.ALIVE}" in reports else post.silent + passed
            if post.silent > self._silence:
                log.warning("a part is frozen, and is ended", part=post.name, seconds=round(post.silent))
                _signal(post, signal.SIGKILL)
                post.silent = 0

    def _fork(self, post: Post) -> None:
        # A signal must not reach the child while it still has the parent's handlers.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            post.pid, post.since = os.fork() or self._become(post), time.monotonic()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def _become(self, post: Post) -> NoReturn:
        try:
            os.close(self._held)
            gc.enable()
            structlog.contextvars.bind_contextvars(part=post.name)
            post.part(shift.begin(post.name, self._lifeline, self._reporter, self._beat))
            tracing.flush()
            os._exit(0)
        except BaseException as error:
            log.error("a part failed", error=error, exc_info=not isinstance(error, SpolaError))
        finally:
            os._exit(1)

    def _reap(self, post: Post) -> None:
        ended, status = os.waitpid(post.pid, os.WNOHANG) if post.pid else (0, 0)
        if ended:
            post.failures = 0 if time.monotonic() - post.since > _STEADY_SECONDS else post.failures + 1
            post.pid, post.since = None, time.monotonic() + min(0.5 * post.failures, 5)
            if not (self.stops or post.relieved):
                log.warning("a part ended, and starts again", part=post.name, exit=os.waitstatus_to_exitcode(status))

    def drain(self) -> None:
        """A second signal cuts the wait short."""
        if self._posts:
            log.info("stopping")
        self.stops = max(self.stops, 1)
        deadline = time.monotonic() + _DRAIN_SECONDS
        for post in self._posts:
            _signal(post, signal.SIGTERM)
        while self._posts:
            for post in self._posts if time.monotonic() > deadline or self.stops > 1 else ():
                _signal(post, signal.SIGKILL)
            self.watch(0.1)


def _signal(post: Post, number: signal.Signals) -> None:
    if post.pid:
        with contextlib.suppress(ProcessLookupError):
            os.kill(post.pid, number)
