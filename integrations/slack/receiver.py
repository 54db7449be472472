"""Verifies and stores Slack's events. An event is acknowledged only once it is stored."""

import asyncio
import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slack_sdk.signature import SignatureVerifier

from integrations.slack.api import SlackApi
from integrations.slack.parse import parse
from integrations.slack.sender import METADATA_TYPE
from store.database import Database
from store.intake import threads, triggers
from store.intake.batches import Intake
from store.intake.threads import Thread
from store.intake.triggers import Arrival
from triggers import payloads
from triggers.errors import BadSignature

_MISPLACED = ("reaction", "button")


class SlackReceiver:
    def __init__(self, database: Database, workspace: str, api: SlackApi) -> None:
        self._database, self._workspace, self._api = database, workspace, api
        self._intake = Intake(database, workspace)

    def store(self, envelope: Any) -> None:
        """For one that came over a connection which Slack has authenticated."""
        if arrival := _to_store(envelope):
            self._intake.record(self._placed(arrival)).result()

    def _placed(self, arrival: Arrival) -> Arrival:
        """A reaction names its message, but not that message's thread. A button's team may be the presser's own."""
        if arrival.event.kind not in _MISPLACED:
            return arrival
        with self._database.tx(self._workspace) as tx:
            if arrival.event.kind == "button":
                sql = "select * from threads where source = 'slack' and address @> cast(:address as jsonb) order by key"
                return replace(arrival, place=tx.first(Thread, sql, address=arrival.place.address) or arrival.place)
            target = triggers.versions(tx, arrival.event.detail["reacts_to"])
            return replace(arrival, place=threads.get(tx, target[0].thread_id)) if target else arrival

    async def receive(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
        """On the edge's own loop, since a thread for each event would cost more than storing it."""
        envelope = self._verified(body, headers)
        if arrival := _to_store(envelope):
            if arrival.event.kind in _MISPLACED:
                arrival = await asyncio.to_thread(self._placed, arrival)
            await asyncio.wrap_future(self._intake.record(arrival))
        is_challenge = envelope["type"] == "url_verification"
        return 200, json.dumps({"challenge": envelope.get("challenge")} if is_challenge else {"ok": True})

    def _verified(self, body: bytes, headers: Mapping[str, str]) -> Any:
        """Not through Bolt, which would parse the bytes before it checks the signature."""
        secret = self._api.settings.signing_secret
        if secret is None:
            raise BadSignature("this workspace has no slack.signing_secret, so it takes no events over HTTP")
        timestamp, signature = headers.get("x-slack-request-timestamp", ""), headers.get("x-slack-signature", "")
        try:
            signed = SignatureVerifier(secret.get_secret_value()).is_valid(body, timestamp, signature)
        except UnicodeDecodeError:
            raise BadSignature("the body is not UTF-8, so Slack did not sign it") from None
        except (ValueError, TypeError, OverflowError):
            signed = False
        if not signed:
            raise BadSignature(
                "the signature is wrong or over five minutes old; check slack.signing_secret and the clock"
            )
        return payloads.read(body)


def _to_store(envelope: Any) -> Arrival | None:
    """Nothing for the echo of Spola's own post."""
    arrival = parse(envelope)
    return arrival if arrival and arrival.event.detail["metadata_type"] != METADATA_TYPE else None
