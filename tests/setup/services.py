"""The test doubles of Slack and GitHub, with what only set-up asks of them: scopes, permissions and the manifest flow."""

import json
import re
import secrets
from urllib.parse import urlencode

from integrations.github.setup.access import PERMISSIONS
from integrations.slack import manifest
from tests.doubles.github import GitHubDouble, problem
from tests.doubles.model import call
from tests.doubles.server import Response
from tests.doubles.slack import SlackDouble

APP_TOKEN = "xapp-1-of-the-test-double"


def confirms(prompt):
    """A scripted model's move: the tool call that doctor asks for."""
    return call("confirm", word=re.search(r'"(\w+)"', prompt.news)[1])


class ScopedSlack(SlackDouble):
    def __init__(self):
        super().__init__()
        self.granted, self.joined = list(manifest.needed()), [{"id": "C0GENERAL", "name": "general"}]

    def handle(self, request):
        if request.path == "/api/apps.connections.open":
            known = request.headers.get("authorization") == f"Bearer {APP_TOKEN}"
            return Response(
                {"ok": True, "url": "ws://127.0.0.1:1"} if known else {"ok": False, "error": "invalid_auth"}
            )
        response = super().handle(request)
        if self.granted is not None:
            response.headers["X-OAuth-Scopes"] = ",".join(self.granted)
        return response

    def _users_conversations(self, _):
        return {"channels": self.joined}


class AppsGitHub(GitHubDouble):
    def __init__(self, folder, source):
        super().__init__(folder, source)
        self.granted, self.installed, self.about, self.sent_headers = dict(PERMISSIONS), True, {}, {}
        self.manifests, self._codes = [], set()

    def handle(self, request):
        if request.path == "/users/acme":
            return Response({"login": "acme", "type": "Organization"})
        if request.path == "/organizations/acme/settings/apps/new":  # The person presses Create at once.
            self.manifests.append(manifest := json.loads(request.data["manifest"]))
            self._codes.add(code := secrets.token_hex(20))
            self.granted, self.installed = manifest["default_permissions"], False
            way_back = f"{manifest['redirect_url']}?{urlencode({'code': code, 'state': request.query['state']})}"
            return Response(b"", 302, {"Location": way_back})
        if found := re.fullmatch("/app-manifests/(.+)/conversions", request.path):
            if found[1] not in self._codes:
                return problem(404, "Not Found")
            self._codes.remove(found[1])
            return Response({"id": 1, "html_url": self.url, "pem": self.settings(as_app=True)["private_key"]}, 201)
        if request.path == "/installations/new":  # And Install.
            self.installed = True
            return Response(b"Installed.", headers={"Content-Type": "text/plain"})
        if request.path.endswith("/installation") and not self.installed:
            return problem(404, "Not Found")
        response = super().handle(request)
        if request.path.endswith("/installation") and response.status == 200:
            response.body["permissions"] = self.granted
        elif request.path == "/repos/acme/shop" and response.status == 200:
            response.body |= self.about
            response.headers |= self.sent_headers
        return response
