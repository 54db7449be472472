"""Takes GitHub's webhooks, as JSON or form-encoded. One is acknowledged only once it is stored."""

import hashlib
import hmac
from collections.abc import Mapping
from dataclasses import replace

from config.settings import Workspace
from integrations.github.parse import parse
from store.database import Database, Tx
from store.intake import reviews, triggers
from store.intake.triggers import Arrival
from triggers import payloads, places
from triggers.errors import BadPayload, BadSignature


def record(tx: Tx, settings: Workspace, arrival: Arrival) -> str | None:
    """For the webhooks and the poller alike."""
    if arrival.place.source == "github" and arrival.place.address["number"] is None:
        home = places.home(settings, arrival.place.key)
        arrival = replace(arrival, place=home) if home.source == "slack" else arrival
    trigger_id = triggers.record(tx, arrival)
    if trigger_id and arrival.settle:
        reviews.hold(tx, arrival.event, arrival.settle)
    return trigger_id


class GitHubReceiver:
    def __init__(self, database: Database, workspace: str, settings: Workspace) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def receive(self, body: bytes, headers: Mapping[str, str]) -> tuple[int, str]:
        secret = self._settings.github and self._settings.github.webhook_secret
        if not secret:
            raise BadSignature("this workspace has no github.webhook_secret, so it polls and takes no webhooks")
        expected = "sha256=" + hmac.new(secret.get_secret_value().encode(), body, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(expected.encode(), headers.get("x-hub-signature-256", "").encode(errors="replace")):
            raise BadSignature("the signature is wrong; check github.webhook_secret")
        if "x-github-event" not in headers:
            raise BadPayload("the X-GitHub-Event header is missing")
        if arrival := parse(headers["x-github-event"], payloads.read(body)):
            with self._database.tx(self._workspace) as tx:
                record(tx, self._settings, arrival)
        return 200, '{"ok": true}'
