"""Limits on the size and speed of request bodies. They apply before any route or authentication runs."""

import asyncio
from collections.abc import Callable

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_BODY_SECONDS, _PAUSE_SECONDS = 120, 15
_SLOWEST = 8 * 2**10  # Bytes a second.
_SMALL = 2**18  # This much of each body is always accepted, so that large bodies cannot block a chat's events.
_LARGEST_TOGETHER = 128 * 2**20
_DRAINED = 64 * 2**20


class _Refused(Exception):
    def __init__(self, status: int, why: str) -> None:
        headers = {503: {"Retry-After": "5"}, 408: {"Connection": "close"}}.get(status)
        self.response = JSONResponse({"error": why}, status, headers)


class Bodies:
    """Reads a body whole, whether its length is declared or it comes in chunks, and only then calls the route."""

    def __init__(self, app: ASGIApp, largest: Callable[[str], int]) -> None:
        self._app, self._largest = app, largest
        self._held: dict[int, int] = {}  # What each request under way has beyond _SMALL.

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            waiting = [await self._read(scope, receive)]

            async def replay() -> Message:
                return waiting.pop() if waiting else await receive()

            await self._app(scope, replay, send)
        except _Refused as refusal:
            await refusal.response(scope, receive, send)
        finally:
            self._held.pop(id(scope), None)

    async def _read(self, scope: Scope, receive: Receive) -> Message:
        """Past the limit it discards some more input, because a client that is still sending would miss the refusal."""
        limit, headers = self._largest(scope["path"]), Headers(scope=scope)
        declared = int(headers.get("content-length", 0))
        refusal = _too_large(limit) if declared > limit else None
        if refusal and ("expect" in headers or declared > limit + _DRAINED):
            raise refusal
        body, size, more = bytearray(), 0, True
        clock = asyncio.get_running_loop().time
        began = clock()
        try:
            async with asyncio.timeout(_PAUSE_SECONDS) as timeout:
                while more and size <= limit + _DRAINED:
                    message = await receive()
                    if message["type"] != "http.request":
                        return message
                    body += (chunk := message.get("body", b""))
                    size, more = size + len(chunk), message.get("more_body", False)
                    allowed = min(clock(), began + size / _SLOWEST) + _PAUSE_SECONDS
                    timeout.reschedule(min(allowed, began + _BODY_SECONDS))
                    if refusal := refusal or self._hold(scope, size, limit):
                        body.clear()
        except TimeoutError:
            refusal = refusal or _Refused(408, "the body came too slowly")
        if refusal:
            raise refusal
        return {"type": "http.request", "body": bytes(body), "more_body": False}

    def _hold(self, scope: Scope, size: int, limit: int) -> _Refused | None:
        self._held.pop(id(scope), None)
        if size > limit:
            return _too_large(limit)
        if size > _SMALL:
            if sum(self._held.values()) + size - _SMALL > _LARGEST_TOGETHER:
                return _Refused(503, f"{_amount(_LARGEST_TOGETHER)} of large bodies are being read; send it again")
            self._held[id(scope)] = size - _SMALL
        return None


def _too_large(limit: int) -> _Refused:
    return _Refused(413, f"the body is larger than {_amount(limit)}")


def _amount(size: int) -> str:
    return f"{size // 2**20} MB" if size >= 2**20 else f"{size // 2**10} KB"
