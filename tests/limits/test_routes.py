"""Requests past each limit of HTTP, against the daemon with its memory capped. What comes after them is still taken."""

import contextlib
import json
import resource
import socket

import psutil
import pytest

from tests.doubles.slack import signed
from tests.world import until

MB = 2**20
ROUTES = {
    "/hooks/acme/slack": "1 MB", "/hooks/acme/event": "1 MB", "/hooks/acme/github": "25 MB", "/hooks/acme/ci": "50 MB",
    "/mcp": "4 MB", "/a2a/acme": "4 MB", "/w/acme/chat": "4 MB", "/oauth/token": "64 KB",
}  # fmt: skip


def connect(world):
    return socket.create_connection(("127.0.0.1", world.settings["server"]["port"]), timeout=60)


def answer_to(world, request):
    with connect(world) as connection:
        connection.sendall(request)
        return b"".join(iter(lambda: connection.recv(4096), b"")).decode()


@pytest.mark.processes
def test_requests_past_a_limit_are_refused_by_name_and_block_nothing(world):
    key = world.json("keys", "create", "--scope", "hooks", "--scope", "mcp", "--scope", "a2a")["key"]
    headers = {"Authorization": f"Bearer {key}", "Content-Type": "application/json", "Accept": "application/json"}
    world.start("--role", "edge", healthy=False)
    for process in world.processes():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.rlimit(resource.RLIMIT_DATA, (process.memory_info().data + 700 * MB,) * 2)

    for path, limit in ROUTES.items():
        size = int(limit.split()[0]) * (MB if "MB" in limit else 1024)
        chunked = world.http.post(path, content=iter([b" " * size, b" "]), headers=headers)
        assert (chunked.status_code, chunked.json()) == (413, {"error": f"the body is larger than {limit}"})
        declared = f"POST {path} HTTP/1.1\r\nHost: a\r\nConnection: close\r\nContent-Length: {2**40}\r\n\r\n"
        assert f"larger than {limit}" in answer_to(world, declared.encode())

    for start in (b"GET /", b"GET / HTTP/1.1\r\nCookie: "):
        assert "headers are larger than 64 KB" in answer_to(world, start.ljust(2**16, b"a"))
    for _ in range(3):  # The count starts again with each request of a connection.
        assert world.http.get("/metrics", headers={"Cookie": "a" * 60_000}).status_code == 401

    deep = b'{"a":' + b"[" * 200_000 + b"]" * 200_000 + b"}"
    for path, body, cause in [
        ("/hooks/acme/event", deep, "nested more than 100 deep"),
        ("/hooks/acme/ci", b'{"a":[' + b"[]," * 12 * MB + b"0]}", "more than 1,000,000 values"),
        ("/hooks/acme/ci", json.dumps(dict.fromkeys(["repo", "branch", "id"], "🙂" * 300) | {"status": "error"}), "2,000 bytes"),
    ]:  # fmt: skip
        refused = world.http.post(path, content=body, headers=headers)
        assert (refused.status_code, cause in refused.text) == (400, True), refused.text
    assert world.http.post("/hooks/acme/slack", content=deep, headers=signed(deep)).status_code == 400
    for path in ("/mcp", "/a2a/acme"):
        assert world.http.post(path, content=deep, headers=headers).json()["error"]["code"] == -32700
    assert world.sql("select id from triggers") == []

    log = {"repo": "acme/shop", "branch": "main", "status": "passed", "log": '[{"a": 1}, ' * 700_000}
    with contextlib.ExitStack() as stack:

        def stall():
            stalled = stack.enter_context(connect(world))
            stalled.sendall(f"POST /hooks/acme/ci HTTP/1.1\r\nHost: a\r\nContent-Length: {50 * MB}\r\n\r\n".encode())
            stalled.sendall(b" " * 42 * MB)

        for _ in range(3):
            stall()
        # If this overtakes a stalled body's last bytes, that one is refused instead, and another takes its place.
        until(lambda: world.http.post("/hooks/acme/ci", content=b" " * 8 * MB).status_code == 503 or stall())
        world.say("a small event passes")
    until(lambda: world.http.post("/hooks/acme/ci", json=log, headers=headers).status_code == 200)
    assert sorted(world.sql("select source from triggers")) == ["ci", "slack"]
