"""Takes Slack's events through Bolt's Socket Mode. An event is acknowledged only once it is stored."""

import logging
import time
from collections.abc import Callable
from typing import Any

from slack_bolt import App, BoltResponse
from slack_bolt.adapter.socket_mode.builtin import SocketModeHandler
from slack_sdk.errors import SlackClientError

from integrations.slack.api import SlackApi
from ports.errors import BadPayload, ServiceError
from store.database import StoreDown

_PING_SECONDS = 3


class SocketMode:
    interval = 1.0

    def __init__(self, api: SlackApi, token: str, store: Callable[[Any], None], after_gap: Callable[[], None]) -> None:
        self._token, self._store, self._after_gap = token, store, after_gap
        self._session, self._since = "", 0.0
        self._socket: SocketModeHandler | None = None
        # Bolt would call auth.test here and run listeners after its answer. The policy does the first, later;
        # the second would lose events, so storing is a middleware, which runs before the answer.
        self._app = App(
            name="spola",  # Without one, Bolt inspects the stack and every loaded module.
            client=api.client, process_before_response=True, request_verification_enabled=False,
            token_verification_enabled=False, ignoring_self_events_enabled=False, ssl_check_enabled=False,
            before_authorize=self._answer, logger=logging.getLogger("slack"),
        )  # fmt: skip

    def _answer(self, body: dict[str, Any]) -> BoltResponse:
        try:
            self._store(body)
        except BadPayload as error:
            return BoltResponse(status=400, body={"error": str(error)})
        except StoreDown:
            return BoltResponse(status=503, body={"error": "the event could not be stored; send it again"})
        return BoltResponse(status=200, body={"ok": True})

    def poll(self) -> None:
        """Opens Socket Mode. Once open, the SDK reconnects by itself."""
        if self._socket is None:
            socket = SocketModeHandler(self._app, self._token, ping_interval=_PING_SECONDS)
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

    def disconnect(self) -> None:
        """Slack sends to another connection whatever this one has not acknowledged."""
        if self._socket:
            self._socket.close()  # type: ignore[no-untyped-call]
