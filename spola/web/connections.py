"""Limits on HTTP connections, so that idle and slow ones cannot block other requests."""

import asyncio
import socket
import time
from itertools import islice
from typing import ClassVar

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

_LARGEST_HEAD = 2**16
_MOST_CONNECTIONS = 512
_UNREAD_SECONDS = 60
_NEW_SECONDS = 0.25  # A new connection is not closed before its request can have been read.


class Connection(HttpToolsProtocol):
    """uvicorn's HTTP protocol, with limits for which uvicorn has no setting and an ASGI application comes too late.

    uvicorn waits for a request's headers without any limit on time or size, and its `limit_concurrency` refuses the
    newest connection. This class limits both, and closes the connection that has waited longest.
    """

    head_seconds: ClassVar[float] = 10
    opened: ClassVar[set["Connection"]] = set()
    # Connections whose next request is not complete, and since when. The oldest come first.
    _waiting: ClassVar[dict["Connection", float]] = {}
    _gathered = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.opened.add(self)
        if hasattr(socket, "TCP_USER_TIMEOUT"):  # The kernel then drops a client that does not read its answer.
            link = transport.get_extra_info("socket")
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNREAD_SECONDS * 1000)
        self._await_request()
        if len(self.opened) > _MOST_CONNECTIONS:
            self.loop.call_later(_NEW_SECONDS, self._make_room)

    def connection_lost(self, exc: Exception | None) -> None:
        self.opened.discard(self)
        self._waiting.pop(self, None)
        self._stop_head_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        while data and not self.transport.is_closing():
            room = _LARGEST_HEAD - self._gathered
            piece, data = data[:room], data[room:]
            self._gathered += len(piece)
            super().data_received(piece)
            if self._gathered == _LARGEST_HEAD and not self.transport.is_closing():
                self.send_400_response(f"The address and headers are larger than {_LARGEST_HEAD // 2**10} KB.")

    def on_headers_complete(self) -> None:
        self._gathered = 0
        self._stop_head_timer()
        super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        self._gathered = 0
        super().on_body(body)

    def on_message_complete(self) -> None:
        if self._head_timer is None:  # Else this was the rest of a request that has been refused already.
            self._waiting.pop(self, None)
        super().on_message_complete()

    def on_response_complete(self) -> None:
        if not (self.pipeline or self.transport.is_closing()):
            self._await_request()
        super().on_response_complete()

    def _await_request(self) -> None:
        self._waiting.pop(self, None)
        self._waiting[self] = time.monotonic()
        self._stop_head_timer()
        self._head_timer = self.loop.call_later(self.head_seconds, self.transport.close)

    def _stop_head_timer(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None

    def _make_room(self) -> None:
        excess, settled = max(len(self.opened) - _MOST_CONNECTIONS, 0), time.monotonic() - _NEW_SECONDS
        for connection, since in list(islice(self._waiting.items(), excess)):
            if since <= settled:
                connection.transport.abort()
