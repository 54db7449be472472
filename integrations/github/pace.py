"""The pace of all polls that share one of GitHub's rate limits. Replies and pushes do not wait for it."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from integrations.github.api import Answer
from ports.errors import ServiceError

# GitHub takes 900 reads a minute, and counts those that it answers with 304.
REQUESTS_A_MINUTE = 400
_BURST = 100
KEPT_PERCENT = 30  # Of the hourly limit, for replies and pushes.
_LONGEST_WAIT = 30  # Even where others have spent the rest, polls creep on, so that `stop` is still heard.


@dataclass
class _Bucket:
    """It fills at `rate` a second, up to `size`."""

    size: float
    rate: float
    level: float
    at: float

    def fill(self, now: float) -> None:
        self.level, self.at = min(self.size, self.level + max(now - self.at, 0) * self.rate), now

    @property
    def wait(self) -> float:
        return max(1 - self.level, 0) / self.rate


class Pace:
    """Requests take turns, so each one sees what the one before it left of the limit."""

    def __init__(self, clock: Callable[[], float] = time.time, sleep: Callable[[float], None] = time.sleep) -> None:
        self._clock, self._sleep, self._turn = clock, sleep, threading.Lock()
        self._minute = _Bucket(_BURST, REQUESTS_A_MINUTE / 60, _BURST, clock())
        self._hour: _Bucket | None = None  # Until an answer states a limit. An Enterprise Server may have none.
        self._left, self._not_before = 0, 0.0

    def run(self, request: Callable[[], Answer]) -> Answer:
        with self._turn:
            self._wait()
            try:
                answer = request()
            except ServiceError as error:
                self._not_before = self._clock() + error.retry_after
                raise
            self._count(answer)
            return answer

    def _wait(self) -> None:
        now, buckets = self._clock(), [self._minute, *filter(None, [self._hour])]
        if now < self._not_before:
            message = "polling waits for GitHub's rate limit, and then catches up"
            raise ServiceError(message, retry_after=self._not_before - now)
        for bucket in buckets:
            bucket.fill(now)
        if wait := max(bucket.wait for bucket in buckets):
            self._sleep(wait)
        self._minute.fill(self._clock())
        self._minute.level -= 1

    def _count(self, answer: Answer) -> None:
        """Spreads what may be spent over the time until the limit is renewed. A 304 costs none of it."""
        stated = [answer.headers.get(f"x-ratelimit-{name}", "") for name in ("limit", "remaining", "reset")]
        if not all(map(str.isdecimal, stated)):
            return
        (limit, left, reset), now = map(int, stated), self._clock()
        seconds, spare = min(max(reset - now, 1), 3600), left - limit * KEPT_PERCENT // 100
        was_charged, self._left = answer.data is not None or left < self._left, left
        size, rate = max(spare / 4, 1), max(spare / seconds, 1 / _LONGEST_WAIT)
        level = size
        if self._hour:
            self._hour.fill(now)
            level = min(self._hour.level, size)
        self._hour = _Bucket(size, rate, level - was_charged, now)
