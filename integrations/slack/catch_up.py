"""Fetches what Slack said while Spola was down or deaf, in rounds that go on where a rate limit stopped them."""

import time

from integrations.slack.api import SlackApi
from integrations.slack.missed import ChannelReading
from ports.errors import ServiceError
from store.database import Database
from store.intake import catching_up, cursors

CURSOR = "slack"
_EVERY_SECONDS = 600


class SlackCatchUp:
    """A round begins at start, after each gap in the socket, and now and then, since Slack gives up on failed events."""

    interval = 1.0

    def __init__(self, database: Database, workspace: str, api: SlackApi) -> None:
        self._database, self._workspace, self._api = database, workspace, api
        self._after_gap, self._due, self._not_before = True, 0.0, 0.0
        self._left: list[ChannelReading] = []
        self._problem: ServiceError | None = None

    def soon(self) -> None:
        self._after_gap = True

    def poll(self) -> None:
        """Slack allows some 50 reads a minute, so in a large team a round meets its limit as a matter of course."""
        if time.monotonic() < self._not_before:
            return
        try:
            if self._after_gap or (not self._left and time.monotonic() >= self._due):
                self._begin()
            while self._left:
                self._read_next()
        except ServiceError as error:
            if not error.retry_after:
                raise
            self._not_before = time.monotonic() + error.retry_after
        if self._problem:
            raise self._problem.with_traceback(None)

    def _begin(self) -> None:
        after_gap, self._after_gap = self._after_gap, False
        try:
            self._left = self._channels(after_gap)
        except BaseException:
            self._after_gap |= after_gap
            raise
        self._due, self._problem = time.monotonic() + _EVERY_SECONDS, None

    def _channels(self, after_gap: bool) -> list[ChannelReading]:
        """The one that spoke last comes last, and is read first."""
        now = f"{time.time():.6f}"
        with self._database.tx(self._workspace) as tx:
            start = cursors.get(tx, CURSOR)
            cursors.put(tx, CURSOR, (start or {"began": now}) | {"round": now})
            if start is None:  # A first start answers nothing old.
                return []
            heard = {
                channel: ref.rpartition(":")[2] for channel, ref in catching_up.active_channels(tx, "slack").items()
            }
        # A channel that no earlier round listed was joined since. What was said there before is none of our business.
        listed = start.get("listed", start["began"])
        firsts = dict.fromkeys((channel for channel in self._joined() if channel not in heard), listed)
        firsts |= {channel: min(ts, listed, key=float) for channel, ts in heard.items()}
        with self._database.tx(self._workspace) as tx:
            readings = [
                ChannelReading(tx, channel, first, start["began"], after_gap) for channel, first in firsts.items()
            ]
            cursors.put(tx, CURSOR, start | {"round": now, "listed": now})
        return readings

    def _joined(self) -> list[str]:
        try:
            return [item["id"] for item in self._api.joined("public_channel,private_channel,im,mpim")]
        except ServiceError as error:
            if error.permanent:
                return []
            raise

    def _read_next(self) -> None:
        reading = self._left[-1]
        try:
            reading.fetch(self._api)
            with self._database.tx(self._workspace) as tx:
                reading.store(tx)
        except ServiceError as error:
            if not error.permanent:
                self._left.insert(0, self._left.pop())  # One channel that keeps failing must not hide the others.
                raise
            self._problem = error if error.code == "missing_scope" else self._problem
        self._left.pop()
