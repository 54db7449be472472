"""Fetches what Slack said while Spola was down or deaf, in rounds that go on where a rate limit stopped them."""

import contextlib
import time
from dataclasses import replace

from integrations.slack.api import Identity, Json, SlackApi
from integrations.slack.parse import SlackMessage, mentions, parse
from ports.errors import BadPayload, ServiceError, suppress_permanent
from ports.events import Arrival
from store.database import Database, Tx
from store.intake import cursors, triggers

CURSOR = "slack"
_EVERY_SECONDS = 600
# After a long absence, what was not said to Spola is taken from a day before the channel's latest message.
_DAY = 86_400
_WEEK = 7 * _DAY  # After a gap, threads that began this long ago are looked at for new replies.
_MOST_THREADS = 50


class ChannelReading:
    """After an error, `fetch` goes on from where it stopped."""

    def __init__(self, tx: Tx, channel: str, first: str, began: str, after_gap: bool) -> None:
        self._channel, self._name = channel, f"slack:{channel}"
        if (cursor := cursors.get(tx, self._name)) is None:
            cursors.put(tx, self._name, cursor := {"ts": first})
        self._since: str = cursor["ts"]
        self._threads = _threads(tx, channel, after_gap)
        self._unread: list[str] | None = None
        self._messages: dict[str, Json] = {}
        self._began, self._reach = float(began), _WEEK if after_gap else _DAY
        self._me, self._summons, self._looked_at = Identity("", "", "", ""), "", 0.0

    def fetch(self, api: SlackApi) -> None:
        if self._unread is None:
            self._me, self._summons = api.identity(), api.settings.summon_reaction
            self._looked_at = self._looked_at or time.time()
            # History lists no replies, but it tells when each thread had its last, and which messages were edited.
            oldest = min(self._since, f"{self._looked_at - self._reach:.6f}", key=float)
            for message in api.history(self._channel, oldest, min(self._messages, key=float, default=None)):
                self._messages[message["ts"]] = message
            ours = [root for root, followed in self._threads.items() if followed or root not in self._messages]
            answered = [ts for ts, message in self._messages.items() if self._has_new_replies(message)]
            self._unread = sorted({*ours, *answered}, key=float)
        while self._unread:
            with suppress_permanent():
                self._messages |= {message["ts"]: message for message in api.replies(self._channel, self._unread[-1])}
            self._unread.pop()

    def _has_new_replies(self, message: Json) -> bool:
        return bool(message.get("reply_count")) and float(message.get("latest_reply") or "inf") > float(self._since)

    def store(self, tx: Tx) -> None:
        since, messages = float(self._since), sorted(self._messages.values(), key=lambda message: float(message["ts"]))
        changed = [item for item in messages if float(_changed_at(item)) > since or item.get("subtype") == "tombstone"]
        refs = {message["ts"]: f"slack:{self._me.team}:{self._channel}:{message['ts']}" for message in changed}
        known = cursors.were_heard(tx, list(refs.values()))
        newest = max([since, *(float(_changed_at(message)) for message in changed)])
        for message in changed:
            ref = refs[message["ts"]]
            if message.get("subtype") == "tombstone":
                if ref in known:
                    self._record(tx, message)
            elif newest - float(_changed_at(message)) < _DAY or self._is_for_us(message):
                is_new = float(message["ts"]) > since and not known.get(ref)
                self._record(tx, message | {"edited": None} if is_new else message)
        for message in messages:
            if float(message["ts"]) > max(self._began, self._looked_at - _DAY):
                self._record_summons(tx, message)
        # Threads are read after the history, and what they showed of later times does not vouch for it.
        times = [_changed_at(message) for message in changed if float(_changed_at(message)) <= self._looked_at]
        if (latest := max([self._since, *times], key=float)) != self._since:
            cursors.put(tx, self._name, {"ts": latest})

    def _is_for_us(self, message: Json) -> bool:
        followed = self._threads.get(message.get("thread_ts", ""), False)
        return followed or self._channel.startswith("D") or self._me.user in mentions(message)

    def _record(self, tx: Tx, message: Json) -> None:
        arrival = self._parsed(message | {"type": "message"})
        if arrival and not SlackMessage.of(arrival.event).is_our_post:
            triggers.record(tx, arrival)

    def _record_summons(self, tx: Tx, message: Json) -> None:
        """A reaction has no time, so each is offered in every round, and its key makes it count once."""
        reacted = [item.get("users", []) for item in message.get("reactions", []) if item.get("name") == self._summons]
        event = {"type": "reaction_added", "item": {"type": "message", "channel": self._channel, "ts": message["ts"]}}
        for user in (user for users in reacted for user in users):
            reaction = self._parsed(event | {"user": user, "reaction": self._summons})
            if reaction and (target := self._parsed(message | {"type": "message"})):
                triggers.record(tx, replace(reaction, place=target.place))

    def _parsed(self, event: Json) -> Arrival | None:
        with contextlib.suppress(BadPayload):
            return parse(
                {"type": "event_callback", "team_id": self._me.team, "event": event | {"channel": self._channel}}
            )
        return None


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
            heard = {channel: ref.rpartition(":")[2] for channel, ref in cursors.active_channels(tx, "slack").items()}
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
        with suppress_permanent():
            return [item["id"] for item in self._api.joined("public_channel,private_channel,im,mpim")]
        return []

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


def _changed_at(message: Json) -> str:
    return str((message.get("edited") or {}).get("ts") or message["ts"])


def _threads(tx: Tx, channel: str, after_gap: bool) -> dict[str, bool]:
    """The roots of the threads where a reply may be for us, and whether a Worker follows each."""
    found = cursors.live_threads(tx, "slack", channel, f"slack:{channel}", after_gap, _MOST_THREADS)
    return {address["thread_ts"]: followed for address, followed in found if address.get("thread_ts")}
