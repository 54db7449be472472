"""The edge's HTTP server hands its port over without dropping a request."""

import asyncio
import socket
import threading
from http.client import HTTPConnection

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route

from spola.daemon.roles.edge import HttpServer
from spola.daemon.supervisor import Lifecycle
from tests.world import until


def start(name, listener):
    lifecycle, closing = Lifecycle(), threading.Event()
    app = Starlette(routes=[Route("/", lambda _request: PlainTextResponse(name))])
    server = HttpServer(app, listener.dup(), lifecycle, closing)
    thread = threading.Thread(target=asyncio.run, args=[server.serve()], daemon=True)
    thread.start()
    return lifecycle, closing, thread


def get(client):
    client.request("GET", "/")
    response = client.getresponse()
    return response.read().decode(), response.getheader("Connection")


def test_a_retiring_server_answers_its_open_connections_and_leaves_new_ones_to_its_successor():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        old, closing, old_thread = start("old", listener)
        kept, idle = (HTTPConnection(*listener.getsockname(), timeout=30) for _ in range(2))
        assert get(kept) == ("old", None)
        old.stopping.set()
        assert not closing.wait(0.5)

        idle.connect()
        new, _, new_thread = start("new", listener)
        assert get(idle) == ("new", None)
        assert get(kept) == ("old", "close")
        idle.close()
        until(lambda: not old_thread.is_alive())
        assert closing.is_set()

        assert get(idle) == ("new", None)
        new.draining.set()  # A shutdown does not wait for an idle connection.
        new.stopping.set()
        until(lambda: not new_thread.is_alive(), 4)
        idle.close()
