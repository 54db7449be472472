"""Fetches what Slack said while Spola was down or deaf. Messages get the keys that their events would have had."""

import time
from collections.abc import Iterator

from connectors.errors import ServiceError
from connectors.slack.api import Json, SlackApi
from connectors.slack.sender import METADATA_TYPE
from store import cursors, triggers
from store.database import Database
from triggers.errors import BadPayload
from triggers.slack.parse import parse

_EVERY_SECONDS = 600
# After a long absence, a day is as far back as an answer is still wanted.
_FURTHEST_SECONDS = 86_400
_MOST_THREADS = 50


class SlackCatchUp:
    """It runs at start, after each gap in the socket, and now and then, because Slack gives up on failed events."""

    interval = 1.0

    def __init__(self, database: Database, workspace: str, api: SlackApi) -> None:
        self._database, self._workspace, self._api = database, workspace, api
        self._due = 0.0

    def soon(self) -> None:
        self._due = 0

    def poll(self) -> None:
        if time.monotonic() < self._due:
            return
        self._due = time.monotonic() + _EVERY_SECONDS
        try:
            self._catch_up()
        except ServiceError as error:
            self._due = self._due if error.lasting else 0
            raise
        except BaseException:
            self._due = 0
            raise

    def _catch_up(self) -> None:
        with self._database.tx(self._workspace) as tx:
            start = cursors.get(tx, "slack")
            if start is None:  # A first start answers nothing old.
                cursors.put(tx, "slack", {"began": f"{time.time():.6f}"})
                return
            seen = tx.run(
                """select detail ->> 'channel', min(detail ->> 'ts')
                   from (select * from triggers order by seq desc limit 5000) recent
                   where source = 'slack' and kind = 'message' and not erased and detail ->> 'context' is null
                     and detail ->> 'channel' is not null group by 1"""
            )
            known: dict[str, str] = dict(seen.all())
        problem = None
        for channel in {*known, *self._joined()}:
            try:
                self._read(channel, min(known.get(channel, start["began"]), start["began"], key=float))
            except ServiceError as error:
                if not error.lasting:
                    raise
                problem = error if error.code == "missing_scope" else problem
        if problem:
            raise problem

    def _joined(self) -> list[str]:
        try:
            return [
                item["id"]
                for item in self._api.paged(
                    "users_conversations", "channels", types="public_channel,private_channel,im,mpim"
                )
            ]
        except ServiceError as error:
            if error.lasting:
                return []
            raise

    def _read(self, channel: str, first: str) -> None:
        name = f"slack:{channel}"
        with self._database.tx(self._workspace) as tx:
            since = (cursors.get(tx, name) or {"ts": first})["ts"]
            # History lists no replies, so the threads where one may be for us are read by themselves.
            roots = tx.values(
                """select address ->> 'thread_ts' from threads t
                   where source = 'slack' and address ->> 'channel' = :channel and address ->> 'thread_ts' is not null
                     and (exists (select from subscriptions join sessions s on s.id = worker_id
                                  where thread_id = t.id and (s.state not in ('done', 'failed', 'stopped')
                                                              or s.updated_at > now() - interval '1 day'))
                          or id in (select thread_id from triggers where lane = :lane order by seq desc limit 20))
                   order by 1 desc limit :most""",
                channel=channel, lane=name, most=_MOST_THREADS,
            )  # fmt: skip
        messages = {
            message["ts"]: message
            for message in self._since(channel, since, roots)
            if float(message["ts"]) > float(since)
        }
        newest, team = max([since, *messages], key=float), self._api.identity().team
        with self._database.tx(self._workspace) as tx:
            for ts in sorted(messages, key=float):
                event = {key: value for key, value in messages[ts].items() if key != "edited"} | {
                    "type": "message",
                    "channel": channel,
                }
                try:
                    arrival = parse({"type": "event_callback", "team_id": team, "event": event})
                except BadPayload:
                    continue
                if (
                    arrival
                    and arrival.event.detail["metadata_type"] != METADATA_TYPE
                    and float(newest) - float(ts) < _FURTHEST_SECONDS
                ):
                    triggers.record(tx, arrival)
            cursors.put(tx, name, {"ts": newest})

    def _since(self, channel: str, since: str, roots: list[str]) -> Iterator[Json]:
        history = list(self._api.history(channel, since))
        yield from history
        for root in dict.fromkeys([*roots, *(message["ts"] for message in history if message.get("reply_count"))]):
            try:
                yield from self._api.replies(channel, root)
            except ServiceError as error:
                if not error.lasting:
                    raise
