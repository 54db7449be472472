"""Takes Slack's events through Bolt, over HTTP or Socket Mode. An event is acknowledged only once it is stored."""

import json
import logging
from collections.abc import Mapping
from typing import Any

from slack_bolt import App, BoltRequest, BoltResponse
from slack_bolt.adapter.socket_mode.builtin import SocketModeHandler
from slack_sdk.errors import SlackClientError
from slack_sdk.signature import SignatureVerifier

from connectors.errors import ServiceError
from connectors.slack.api import SlackApi
from connectors.slack.sender import METADATA_TYPE
from store import triggers
from store.database import Database, StoreDown
from triggers.errors import BadPayload, BadSignature
from triggers.slack.parse import parse


class SlackReceiver:
    def __init__(self, database: Database, workspace: str, api: SlackApi) -> None:
        self._database, self._workspace, self._api = database, workspace, api
        self._socket: SocketModeHandler | None = None
        # Bolt would call auth.test here and run listeners after its answer. The policy does the first, later;
        # the second would lose events, so storing is a middleware, which runs before the answer.
        self._app = App(
            client=api.client, process_before_response=True, request_verification_enabled=False,
            token_verification_enabled=False, ignoring_self_events_enabled=False, ssl_check_enabled=False,
            before_authorize=self._store, logger=logging.getLogger("slack"),
        )  # fmt: skip

    def _store(self, body: dict[str, Any]) -> BoltResponse:
        try:
            arrival = parse(body)
            if body["type"] == "url_verification":
                return BoltResponse(status=200, body={"challenge": body.get("challenge")})
            if arrival and arrival.event.detail["metadata_type"] != METADATA_TYPE:
                with self._database.tx(self._workspace) as tx:
                    triggers.record(tx, arrival)
        except BadPayload as error:
            return BoltResponse(status=400, body={"error": str(error)})
        except StoreDown:
            return BoltResponse(status=503, body={"error": "the event could not be stored; send it again"})
        return BoltResponse(status=200, body={"ok": True})

    def receive(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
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
            envelope = json.loads(body)
            parse(envelope)  # Bolt takes the envelope's form for granted.
            request = BoltRequest(body=envelope, mode="socket_mode")
        except (ValueError, TypeError, AttributeError, KeyError, IndexError, RecursionError) as error:
            raise BadPayload(f"the body is not a Slack event in JSON: {error}") from None
        response = self._app.dispatch(request)
        return response.status, response.body

    interval = 2.0

    def poll(self) -> None:
        """Opens Socket Mode where it is set up. Once open, the SDK reconnects by itself."""
        token = self._api.settings.app_token
        if token is None:
            return
        if self._socket is None:
            socket = SocketModeHandler(self._app, token.get_secret_value())
            try:
                socket.connect()  # type: ignore[no-untyped-call]
            except (SlackClientError, OSError) as error:
                socket.close()  # type: ignore[no-untyped-call]
                raise ServiceError(f"Slack's Socket Mode cannot connect; check slack.app_token: {error}") from None
            self._socket = socket
        if not self._socket.client.is_connected():
            raise ServiceError("Slack's Socket Mode is reconnecting")
