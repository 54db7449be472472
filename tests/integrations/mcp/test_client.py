import contextlib
import gzip
import json
import re
import sys

import psutil
import pytest
from pydantic import ValidationError

from config.secrets.redact import Redactor
from config.settings import Settings
from config.tables.mcp_and_a2a import McpServer
from integrations.mcp.specs import names_for, portable
from ports.errors import ServiceError
from tests.doubles import mcp_tracker
from tests.doubles.flood import TOO_SLOW, Flood
from tests.doubles.server import Double, Response
from tests.workers.mcp_clients import client_of
from tests.world import is_alive, until

TRACKER = {"command": sys.executable, "args": ["-IS", mcp_tracker.__file__]}


@pytest.fixture
def connected(tmp_path):
    return lambda **settings: client_of(tmp_path, settings)


def children():
    return set(psutil.Process().children(recursive=True))


@pytest.mark.parametrize("environment", ["bubblewrap", "unconfined"])
def test_a_stdio_server_gets_a_cleared_environment_is_started_again_after_a_crash_and_leaves_no_process(
    connected, monkeypatch, environment
):
    monkeypatch.setenv("SLACK_TOKEN", "not for the server")
    before = children()
    with connected(**TRACKER, env={"PROJECT": "shop"}, environment=environment) as client:
        assert [tool.name for tool in client.tools()] == [tool["name"] for page in mcp_tracker.PAGES for tool in page]
        env = json.loads(client.call("whoami", {}).text)["env"]
        assert (env["PROJECT"], "SLACK_TOKEN" in env) == ("shop", False)
        first = children() - before
        with pytest.raises(ServiceError, match="no such thing"):
            client.call("unknown", {})
        assert len(first) > 2 and all(map(is_alive, first))
        with pytest.raises(ServiceError, match="the tracker has crashed"):
            client.call("crash", {})
        client.call("whoami", {})
        second = children() - before
    until(lambda: not any(map(is_alive, first | second)))


def test_a_server_that_is_missing_silent_or_refusing_names_the_cause(connected):
    with connected(command="/no/such/server") as client, pytest.raises(ServiceError, match="/no/such/server"):
        client.tools()
    with connected(**TRACKER, timeout=0.2) as client, pytest.raises(ServiceError, match=r"no answer within 0\.2 s"):
        client.call("hang", {})
    with contextlib.closing(Double()) as server:
        server.before = lambda request: Response({"error": "who are you"}, 401)
        with connected(url=server.url, headers={"X-Key": "k"}) as client, pytest.raises(ServiceError, match="HTTP 401"):
            client.tools()
        assert server.log[0].headers["x-key"] == "k"


class HttpTracker(Double):
    """The tracker over HTTP, with sessions."""

    session = "first"

    def handle(self, request):
        if request.method != "POST":
            return Response({}, 405)
        if request.headers.get("mcp-session-id", self.session) != self.session:
            return Response({}, 404)
        asked = request.data
        if "id" not in asked:
            return Response(b"", 202)
        answer = mcp_tracker.answer(asked["method"], asked.get("params") or {})
        named = {"Mcp-Session-Id": self.session} if asked["method"] == "initialize" else {}
        return Response({"jsonrpc": "2.0", "id": asked["id"]} | answer, headers=named)


def test_a_call_outlasts_a_server_that_has_forgotten_the_session(connected):
    with contextlib.closing(HttpTracker()) as server, connected(url=server.url) as client:
        client.tools()
        server.session = "second"
        assert client.call("close", {"id": 7}).text.startswith('close {"id": 7}')


def test_names_are_valid_short_and_distinct():
    given = ["get", "issues.get", "a.b", "a/b", "a_b", "x" * 100, "x" * 101, "検索"]
    found = names_for("s" * 40, given)
    assert all(re.fullmatch(r"s{40}__[\w-]{1,22}", name, re.ASCII) for name in found.values())
    assert len(set(found.values())) == len(given)
    assert [found[name][42:] for name in ("get", "issues.get", "a_b")] == ["get", "issues_get", "a_b"]


def test_a_schema_keeps_its_meaning_in_the_keywords_that_every_api_takes():
    given = {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "properties": {"x-id": {"$ref": "#/$defs/id", "x-order": 1}, "tags": {"type": "array"}},
        "oneOf": [{"properties": {"url": {"type": "string"}}, "required": ["url"]}],
        "$defs": {"id": {"type": "integer", "minimum": 1}},
    }
    assert portable(given) == {
        "type": "object",
        "properties": {
            "url": {"type": "string"},
            "x-id": {"$ref": "#/$defs/id"},
            "tags": {"type": "array", "items": {}},
        },
        "$defs": given["$defs"],
    }
    assert portable({"properties": ["id"]}) is None


def test_older_drafts_references_and_names_that_an_api_would_refuse():
    fields = {
        "name": {"type": "string", "pattern": r"^\p{L}+$", "required": True},
        "size": {"minimum": 0, "exclusiveMinimum": True},
        "tags": {"type": ["array", "null"]},
        "owner": {"$ref": "https://schemas.example/user.json"},
        "filter[state]": {"type": "string"},
    }
    given = {"$ref": "#/definitions/query", "definitions": {"query": {"properties": fields, "required": ["name"]}}}
    found = portable(given)
    assert (found["required"], set(found)) == (["name"], {"type", "properties", "required", "$defs"})
    assert found["properties"] == {
        "name": {"type": "string", "pattern": r"^\p{L}+$"},
        "size": {"minimum": 0},
        "tags": {"type": ["array", "null"], "items": {}},
        "owner": {},
    }
    assert portable({"properties": fields, "required": ["filter[state]"]}) is None


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({}, "either command"),
        ({"command": "x", "url": "https://x.test"}, "either command"),
        ({"command": "x", "headers": {"A": "b"}}, "go with url"),
        ({"url": "https://x.test", "mounts": ["/srv"]}, "mounts, which goes with command"),
        ({"command": "x", "allow_hosts": ["db:port"]}, "host:port"),
        ({"url": "http://tracker.test/mcp"}, "unencrypted"),
        ({"url": "https://x.test", "headers": {"A": "b\nc"}}, "one line"),
    ],
)
def test_wrong_settings_are_named(given, words):
    with pytest.raises(ValidationError, match=words):
        McpServer(**given)


def test_a_servers_secrets_are_redacted_and_its_other_values_are_not():
    servers = {
        "a": {"command": "x", "env": {"API_KEY": "secret-one", "REPO": "acme/shop", "DB": "pg://u:secret-two@h/d"}},
        "b": {"url": "https://x.test/?api-key=secret-three", "headers": {"Authorization": "Bearer secret-four"}},
    }
    redact = Redactor.of(Settings(workspaces={"acme": {"mcp": servers}}), {})
    assert redact("secret-one secret-two secret-three secret-four acme/shop") == "[redacted] " * 4 + "acme/shop"


NOTICE = '{"jsonrpc": "2.0", "method": "notifications/message", "params": {"level": "info", "data": "%s"}}' % (
    "x" * 9999
)
TOO_LARGE = "more than 8 MB"


def test_d4_a_stdio_server_that_floods_or_drips_is_cut_off_and_serves_the_next_call(connected):
    with connected(**TRACKER) as client:
        for piece, size in (("x", 2**20), (f"{NOTICE}\n", 100)):
            with pytest.raises(ServiceError, match=TOO_LARGE):
                client.call("flood", {"piece": piece, "size": size, "times": 20})
        for _ in range(3):  # The limit is for each call.
            assert client.call("flood", {"piece": " ", "size": 2**20, "times": 4}).text.startswith("flood")
    with connected(**TRACKER, timeout=0.2) as client, pytest.raises(ServiceError, match=r"no answer within 0\.2 s"):
        client.call("flood", {"piece": " ", "size": 1, "times": 10**6, "pause": 0.01})


@pytest.mark.parametrize("kind", ["application/json", "text/event-stream"])
def test_d4_an_http_answer_is_read_up_to_a_size_however_it_is_framed_or_packed(connected, kind):
    def reply(megabytes, packed=False, status=200):
        def answer(request, response=None):
            if request.method != "POST" or request.data.get("method") != "tools/call":
                return None
            result = {"content": [{"type": "text", "text": "x" * megabytes * 2**20}]}
            body = json.dumps({"jsonrpc": "2.0", "id": request.data["id"], "result": result})
            body = (f"id: 1\ndata: {body}\n\n" if "event" in kind else body).encode()
            headers = {"Content-Type": kind} | ({"Content-Encoding": "gzip"} if packed else {})
            return Response(gzip.compress(body, 1) if packed else body, status, headers)

        return answer

    with contextlib.closing(HttpTracker()) as server, connected(url=server.url, timeout=20) as client:
        for server.before in (reply(9), reply(9, packed=True), *([reply(9, status=500)] if "json" in kind else [])):
            with pytest.raises(ServiceError, match=TOO_LARGE):
                client.call("long", {})
        server.before = reply(3, packed=True)
        assert len(client.call("long", {}).text) == 3 * 2**20


def test_d4_an_http_server_that_drips_meets_the_deadline(connected):
    with contextlib.closing(Flood()) as server:
        for path in TOO_SLOW:
            with (
                connected(url=f"{server.url}/{path}", start_timeout=0.2) as client,
                pytest.raises(ServiceError, match=r"no answer within 0\.2 s"),
            ):
                client.tools()
