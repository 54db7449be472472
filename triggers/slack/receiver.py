"""Takes Slack's events over HTTP, or through Bolt's Socket Mode. An event is acknowledged only once it is stored."""

import asyncio
import json
import logging
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import parse_qs

from slack_bolt import App, BoltResponse
from slack_bolt.adapter.socket_mode.builtin import SocketModeHandler
from slack_sdk.errors import SlackClientError
from slack_sdk.signature import SignatureVerifier

from connectors.errors import ServiceError
from connectors.slack.api import SlackApi
from connectors.slack.sender import METADATA_TYPE
from store import threads, triggers
from store.database import Database, StoreDown
from store.intake import Intake
from store.triggers import Arrival
from triggers.errors import BadPayload, BadSignature
from triggers.slack.parse import parse

_PING_SECONDS = 3


class SlackReceiver:
    def __init__(self, database: Database, workspace: str, api: SlackApi, after_gap: Callable[[], None]) -> None:
        self._database, self._workspace, self._api = database, workspace, api
        self._after_gap = after_gap
        self._intake = Intake(database, workspace)
        self._session, self._since = "", 0.0
        self._socket: SocketModeHandler | None = None
        # Bolt would call auth.test here and run listeners after its answer. The policy does the first, later;
        # the second would lose events, so storing is a middleware, which runs before the answer.
        self._app = App(
            name="spola",  # Without one, Bolt inspects the stack and every loaded module.
            client=api.client, process_before_response=True, request_verification_enabled=False,
            token_verification_enabled=False, ignoring_self_events_enabled=False, ssl_check_enabled=False,
            before_authorize=self._store, logger=logging.getLogger("slack"),
        )  # fmt: skip

    def _store(self, body: dict[str, Any]) -> BoltResponse:
        try:
            if arrival := _to_store(body):
                self._intake.record(self._placed(arrival)).result()
        except BadPayload as error:
            return BoltResponse(status=400, body={"error": str(error)})
        except StoreDown:
            return BoltResponse(status=503, body={"error": "the event could not be stored; send it again"})
        return BoltResponse(status=200, body={"ok": True})

    def _placed(self, arrival: Arrival) -> Arrival:
        """A reaction names its message, but not that message's thread."""
        if arrival.event.kind != "reaction":
            return arrival
        with self._database.tx(self._workspace) as tx:
            target = triggers.versions(tx, arrival.event.detail["reacts_to"])
            return replace(arrival, place=threads.get(tx, target[0].thread_id)) if target else arrival

    async def receive(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
        """On the edge's own loop, since a thread for each event would cost more than storing it."""
        envelope = self._verified(body, headers)
        if arrival := _to_store(envelope):
            if arrival.event.kind == "reaction":
                arrival = await asyncio.to_thread(self._placed, arrival)
            await asyncio.wrap_future(self._intake.record(arrival))
        is_challenge = envelope["type"] == "url_verification"
        return 200, json.dumps({"challenge": envelope.get("challenge")} if is_challenge else {"ok": True})

    def _verified(self, body: bytes, headers: Mapping[str, str]) -> Any:
        """Verifies the raw bytes first: Bolt would parse them before it checks the signature."""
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
        try:
            # Events come as JSON, and buttons as a form that holds JSON.
            return json.loads(parse_qs(body.decode())["payload"][0] if body.startswith(b"payload=") else body)
        except (ValueError, KeyError, RecursionError) as error:
            raise BadPayload(f"the body is not a Slack event in JSON: {error}") from None

    @property
    def interval(self) -> float:
        return 1 if self._api.settings.app_token else 3600

    def poll(self) -> None:
        """Opens Socket Mode where it is set up. Once open, the SDK reconnects by itself."""
        token = self._api.settings.app_token
        if token is None:
            return
        if self._socket is None:
            socket = SocketModeHandler(self._app, token.get_secret_value(), ping_interval=_PING_SECONDS)
            try:
                socket.connect()  # type: ignore[no-untyped-call]
            except (SlackClientError, OSError) as error:
                socket.close()  # type: ignore[no-untyped-call]
                raise ServiceError(f"Slack's Socket Mode cannot connect; check slack.app_token: {error}") from None
            self._socket = socket
        connection = self._socket.client.current_session
        if connection is None or not connection.is_active():
            raise ServiceError("Slack's Socket Mode is reconnecting")
        if connection.session_id != self._session:
            if self._session:
                self._after_gap()
            self._session, self._since = connection.session_id, time.time()
        # An open socket that answers no pings is deaf. The SDK replaces it after four; say so sooner.
        if time.time() - (connection.last_ping_pong_time or self._since) > _PING_SECONDS * 2.7:
            raise ServiceError("Slack's socket has stopped answering")

    def close(self) -> None:
        """Slack sends to another connection whatever this one has not acknowledged."""
        if self._socket:
            self._socket.close()  # type: ignore[no-untyped-call]


def _to_store(envelope: Any) -> Arrival | None:
    """Nothing for the echo of Spola's own post."""
    arrival = parse(envelope)
    return arrival if arrival and arrival.event.detail["metadata_type"] != METADATA_TYPE else None
