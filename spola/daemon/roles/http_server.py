"""Runs the edge's HTTP server, and hands its port over to a successor without dropping a request.

uvicorn's own shutdown closes idle connections at once, although a request may be on its way on one. Its lame duck period
keeps accepting connections to the end, and so has the same gap. `_hand_over` therefore lets them end first.
"""

import asyncio
import socket
import threading
import time

import uvicorn
from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spola.daemon.lifecycle import Lifecycle
from spola.web.connections import Connection

_HANDOVER_SECONDS = 30
_POLL_SECONDS = 0.05


class HttpServer:
    """Sets `closing` when open streams must end."""

    def __init__(self, app: ASGIApp, listener: socket.socket, lifecycle: Lifecycle, closing: threading.Event) -> None:
        self._listener, self._lifecycle, self._closing = listener, lifecycle, closing
        config = uvicorn.Config(
            _without_keep_alive(app, lifecycle.stopping), log_config=None, access_log=False, server_header=False,
            ws="none", http=Connection, timeout_graceful_shutdown=5,
        )  # fmt: skip
        self._server = uvicorn.Server(config)

    async def serve(self) -> None:
        handover = asyncio.create_task(self._hand_over())
        try:
            await self._server.serve([self._listener])
        finally:
            self._lifecycle.stopping.set()  # uvicorn also stops on SIGINT. This ends the thread in `_hand_over`.
            handover.cancel()

    async def _hand_over(self) -> None:
        await asyncio.to_thread(self._lifecycle.stopping.wait)
        while not self._server.started:
            await asyncio.sleep(_POLL_SECONDS)
        if not self._server.should_exit:  # Else uvicorn has had a signal, and closes the listener itself.
            asyncio.get_running_loop().remove_reader(self._listener)  # New connections go to the successor.
        deadline = time.monotonic() + _HANDOVER_SECONDS
        while not self._lifecycle.draining.is_set() and time.monotonic() < deadline:
            await asyncio.sleep(_POLL_SECONDS)
            if not Connection.opened:
                break
        self._closing.set()
        self._server.should_exit = True


def _without_keep_alive(app: ASGIApp, stopping: threading.Event) -> ASGIApp:
    """Once `stopping` is set, each response tells the client to open a new connection for its next request."""

    async def wrapped(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_header(message: Message) -> None:
            if message["type"] == "http.response.start" and stopping.is_set():
                message.setdefault("headers", [])
                MutableHeaders(scope=message)["Connection"] = "close"
            await send(message)

        await app(scope, receive, send_with_header)

    return wrapped
