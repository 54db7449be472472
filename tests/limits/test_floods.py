"""What a stranger gets from the edge: nothing private, and little of its time. Each flood is small, and on loopback."""

import contextlib
import json
import socket
import threading

import httpx
import pytest
import uvicorn
from starlette.testclient import TestClient

from config.tables.models import NO_MODEL
from spola.control.access import sign_in
from spola.daemon.wiring import connect
from spola.web.app import create_app
from spola.web.connections import Connection
from spola.web.front import Front
from store.access import keys
from store.coordination import heartbeats
from tests.doubles.slack import signed
from tests.world import until
from triggers.hooks import HookReceiver


@pytest.fixture
def edge(config, database):
    """The routes in process, with the workspaces acme and rival."""
    receiver = HookReceiver(database, "acme", config.settings.workspaces["acme"])
    services = {name: connect(config, database, name) for name in config.settings.workspaces}
    front = Front(config, database, services, None)
    with TestClient(create_app(front, {("acme", "event"): receiver.event}), config.settings.server.url) as client:
        client.config = config
        yield client


def bearer(database, *scopes, workspace="acme"):
    with database.tx(workspace) as tx:
        return {"Authorization": f"Bearer {keys.create(tx, '', scopes)[1]}", "Accept": "application/json"}


def test_d2_metrics_take_a_key_and_show_its_workspace_alone(edge, database):
    revoked = bearer(database, "metrics")
    with database.tx("acme") as tx:
        keys.revoke(tx, keys.every(tx)[0].id)
    for headers in ({}, {"Authorization": "Bearer wrong"}, bearer(database, "hooks", "mcp", "a2a"), revoked):
        refused = edge.get("/metrics", headers=headers)
        assert (refused.status_code, refused.headers["www-authenticate"]) == (401, "Bearer")
        assert "--scope metrics" in refused.text and "acme" not in refused.text
    for own, other in (("acme", "rival"), ("rival", "acme")):
        text = edge.get("/metrics", headers=bearer(database, "metrics", workspace=own)).text
        assert f'spola_spend_dollars{{period="day",workspace="{own}"}}' in text and other not in text


def test_d2_health_gives_the_kind_of_fault_and_none_of_its_names(edge, database):
    hearts = {role: heartbeats.Heartbeat(database, "build-7", role) for role in ("edge", "router", "worker")}
    hearts["edge"].beat("acme: Slack: the socket stopped answering", [])
    hearts["router"].beat("Redis is not available: cache.corp.example:6379", [])
    hearts["worker"].beat("Workers cannot start: /home/ann/.ssh/key is refused by vm.corp.example", [])
    health = edge.get("/healthz")
    assert health.status_code == 503 and all(kind in health.text for kind in ("chat", "Redis", "sandbox"))
    assert not any(name in health.text for name in ("acme", "corp.example", "/home", "build-7"))
    hearts["router"].beat(NO_MODEL, [], lacks_model=True)
    assert "ANTHROPIC_API_KEY" in edge.get("/healthz").text
    for heart in hearts.values():
        heart._connection.close()


def test_d3_refusals_turn_into_429_and_what_is_right_still_passes(edge, database):
    wrong, right = {"Authorization": "Bearer spola_key_0"}, bearer(database, "hooks", "mcp", "a2a", "metrics")
    ping, link = {"jsonrpc": "2.0", "id": 1, "method": "ping"}, sign_in.link_for_operator(database, edge.config, "ann")
    for attempt in (
        lambda headers: edge.post("/hooks/acme/event", json={}, headers=headers),
        lambda headers: edge.get("/metrics", headers=headers),
        lambda headers: edge.post("/mcp", json=ping, headers=headers),
        lambda headers: edge.post("/a2a/acme", json=ping, headers=headers),
    ):
        # Another forwarded address each time changes nothing.
        answers = [attempt(wrong | {"X-Forwarded-For": f"192.0.2.{number}"}) for number in range(63)]
        assert [answer.status_code for answer in answers] == [401] * 60 + [429] * 3
        assert 0 < int(answers[-1].headers["retry-after"]) <= 60
        assert attempt(right).status_code == 200
    assert edge.post("/mcp", json=ping).status_code == 401  # A client that has no token yet learns where to get one.

    registration = {"redirect_uris": ["http://127.0.0.1:5000/back"]}
    client_id = edge.post("/oauth/register", json=registration).json()["client_id"]
    guess = {"grant_type": "refresh_token", "client_id": client_id, "refresh_token": "guess"}
    for attempt in (
        lambda: edge.get("/sign-in/link/guess"),
        lambda: edge.post("/oauth/token", data=guess),
        lambda: edge.post("/oauth/register", json=registration),
    ):
        statuses = [attempt().status_code for _ in range(62)]
        assert statuses[0] != 429 and statuses[-2:] == [429, 429]
    assert edge.get(link).url.path == "/w/acme/"


def is_closed(connection):
    try:
        while connection.recv(4096, socket.MSG_DONTWAIT):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def test_d3_a_connection_that_sends_no_whole_request_is_closed(edge):
    class Impatient(Connection):
        head_seconds = 0.3

    server = uvicorn.Server(uvicorn.Config(edge.app, http=Impatient, log_config=None, timeout_keep_alive=600))
    with socket.create_server(("127.0.0.1", 0)) as listener, contextlib.ExitStack() as stack:
        address = listener.getsockname()
        serving = threading.Thread(target=server.run, args=([listener],), daemon=True)
        serving.start()
        stack.callback(serving.join)
        stack.callback(setattr, server, "should_exit", True)
        for sent in (b"", b"GET /healthz HTTP/1.1\r\nHost:", b"GET /healthz HTTP/1.1\r\nHost: a\r\n\r\nGET /"):
            connection = stack.enter_context(socket.create_connection(address))
            connection.sendall(sent)
            until(lambda connection=connection: is_closed(connection), 5)


def test_d3_idle_connections_and_bad_signatures_keep_no_event_out(world):
    world.start("--role", "edge", healthy=False)
    address, stalled = ("127.0.0.1", world.settings["server"]["port"]), b"POST /hooks/acme/slack HTTP/1.1\r\n"
    with contextlib.ExitStack() as stack:
        idle = [stack.enter_context(socket.create_connection(address)) for _ in range(600)]
        for connection in idle[:40]:
            with contextlib.suppress(ConnectionError):
                connection.sendall(stalled + b"Content-Length: 100\r\n\r\n{")
        until(lambda: sum(map(is_closed, idle)) >= 600 - 512)
        with httpx.Client(base_url=world.http.base_url, trust_env=False, verify=False) as fresh:
            for source in ("slack", "github") * 31:
                refused = fresh.post(f"/hooks/acme/{source}", content=b"{}", headers=signed(b"another body"))
            assert refused.status_code == 429
            body = json.dumps(world.slack.envelope(world.slack.write("still heard"))).encode()
            headers = signed(body) | {"Authorization": "Bearer one-that-a-proxy-adds"}
            assert fresh.post("/hooks/acme/slack", content=body, headers=headers).status_code == 200
    assert world.sql("select text from triggers where source = 'slack'") == ["still heard"]
