"""Takes GitHub's webhooks, as JSON or form-encoded. One is acknowledged only once it is stored."""

import hashlib
import hmac
from collections.abc import Mapping

from config.settings import Workspace
from integrations.github.events.parse import parse
from integrations.github.settings import GitHub
from ports.errors import BadPayload, BadSignature
from store.database import Database
from triggers import intake, payloads


class GitHubReceiver:
    def __init__(self, database: Database, workspace: str, settings: Workspace) -> None:
        self._database, self._workspace, self._settings = database, workspace, settings

    def __call__(self, body: bytes, headers: Mapping[str, str]) -> Mapping[str, object]:
        secret = self._settings.table(GitHub).webhook_secret
        if not secret:
            raise BadSignature("this workspace has no github.webhook_secret, so it polls and takes no webhooks")
        expected = "sha256=" + hmac.new(secret.get_secret_value().encode(), body, hashlib.sha256).hexdigest()
        if not hmac.compare_digest(expected.encode(), headers.get("x-hub-signature-256", "").encode(errors="replace")):
            raise BadSignature("the signature is wrong; check github.webhook_secret")
        if "x-github-event" not in headers:
            raise BadPayload("the X-GitHub-Event header is missing")
        if arrival := parse(headers["x-github-event"], payloads.read(body)):
            with self._database.tx(self._workspace) as tx:
                intake.record(tx, self._settings, arrival)
        return {"ok": True}
