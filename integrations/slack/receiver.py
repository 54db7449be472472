"""Verifies and stores Slack's events. An event is acknowledged only once it is stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from slack_sdk.signature import SignatureVerifier

from config.settings import Workspace
from integrations.slack.parse import SlackMessage, parse
from integrations.slack.settings import Slack
from ports.errors import BadSignature
from ports.events import Arrival, Place
from store.database import Database, Tx
from store.intake import threads, triggers
from triggers import intake, payloads


class SlackReceiver:
    def __init__(self, database: Database, workspace: str, settings: Workspace) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def __call__(self, body: bytes, headers: Mapping[str, str]) -> Mapping[str, object]:
        self._verify(body, headers)
        self.store(envelope := payloads.read(body))
        return {"challenge": envelope.get("challenge")} if envelope["type"] == "url_verification" else {"ok": True}

    def store(self, envelope: Any) -> None:
        """For an event that is known to be Slack's. The echo of Spola's own post is left out."""
        if (arrival := parse(envelope)) and not SlackMessage.of(arrival.event).is_our_post:
            with self._database.tx(self._workspace) as tx:
                intake.record(tx, self._settings, replace(arrival, place=_true_place(tx, arrival) or arrival.place))

    def _verify(self, body: bytes, headers: Mapping[str, str]) -> None:
        """Not through Bolt, which would parse the bytes before it checks the signature."""
        secret = self._settings.table(Slack).signing_secret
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


def _true_place(tx: Tx, arrival: Arrival) -> Place | None:
    """A reaction names its message, but not that message's thread. A button's team may be the presser's own."""
    if arrival.event.kind == "button":
        return threads.at_address(tx, arrival.place)
    if arrival.event.kind == "reaction" and (target := triggers.versions(tx, SlackMessage.of(arrival.event).reacts_to)):
        return threads.get(tx, target[0].thread_id)
    return None
