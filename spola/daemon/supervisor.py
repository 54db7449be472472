"""Forks the daemon's parts from one preloaded parent, and starts again whichever ends.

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


@dataclass(eq=False)
class Post:
    """A part, and the process that runs it for now."""

    name: str
    part: Part
    pid: int | None = None
    since: float = 0  # When its process began; with no process, when the next is due.
    failures: int = 0
    ready: bool = False
    relieved: bool = False


class Supervisor:
    def __init__(self) -> None:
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
        readable = select.select([self._bell, self._reports, *also], [], [], min(seconds, 0.2) if vacant else seconds)[
            0
        ]
        if self._reports in readable:
            ready = set(map(int, os.read(self._reports, 65536).split()))
            for post in self._posts:
                post.ready |= post.pid in ready
        if self._bell in readable:
            os.read(self._bell, 4096)
        for post in self._posts:
            self._reap(post)
        self._posts = [post for post in self._posts if post.pid or not (post.relieved or self.stops)]
        for post in self._posts:
            if post.pid is None and post.since <= time.monotonic():
                self._fork(post)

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
            post.part(shift.begin(post.name, self._lifeline, self._reporter))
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
