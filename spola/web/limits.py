"""Middleware that limits request bodies, and callers with no valid credential. It runs before any route.

A valid credential is never refused for others' sake. Refusals are counted for each group of routes, and not by address,
because behind a proxy every caller has the same one.
"""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

from anyio import CapacityLimiter, Semaphore, to_thread
from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from spola.web.front import secret_in

_BODY_SECONDS, _PAUSE_SECONDS = 120, 15
_SLOWEST = 8 * 2**10  # Bytes a second.
_SMALL = 2**18  # This much of each body is always accepted, so that large bodies cannot block a chat's events.
_LARGEST_TOGETHER = 128 * 2**20
_DRAINED = 64 * 2**20
_MOST_REFUSALS, _WINDOW_SECONDS = 60, 60
_MOST_AT_ONCE = 200
_CHECKS_AT_ONCE = 2

_KEYED = ("hooks", "metrics", "mcp", "a2a")
_SIGNING_IN = ("sign-in", "oauth")
_REGISTRATION = "/oauth/register"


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


@dataclass
class _Group:
    refusals: deque[float] = field(default_factory=lambda: deque(maxlen=_MOST_REFUSALS))
    under_way: int = 0
    threads: CapacityLimiter = field(default_factory=lambda: CapacityLimiter(_CHECKS_AT_ONCE))
    turns: Semaphore = field(default_factory=lambda: Semaphore(_CHECKS_AT_ONCE))

    @property
    def wait(self) -> int:
        """Seconds until it is within its limit again."""
        is_full = len(self.refusals) == _MOST_REFUSALS
        return max(math.ceil(self.refusals[0] + _WINDOW_SECONDS - time.monotonic()), 0) if is_full else 0


class Throttle:
    """Past the limit, credentials are checked a few at a time, and a wrong one gets 429."""

    def __init__(self, app: ASGIApp, may_be_valid: Callable[[str], bool]) -> None:
        self._app, self._may_be_valid = app, may_be_valid
        self._groups = {name: _Group() for name in (*_KEYED, *_SIGNING_IN, _REGISTRATION, "healthz", "")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        path = scope["path"]
        name = next(name for name in (path, path.removeprefix("/").partition("/")[0], "") if name in self._groups)
        group = self._groups[name]
        # Hooks are exempt: they are brief, and only their signature check can tell a real event from a flood.
        if name != "hooks" and group.under_way >= _MOST_AT_ONCE:
            return await _too_many(f"{_MOST_AT_ONCE} requests are under way here", 1)(scope, receive, send)
        group.under_way += 1
        try:
            await self._serve(name, group, scope, receive, send)
        finally:
            group.under_way -= 1

    async def _serve(self, name: str, group: _Group, scope: Scope, receive: Receive, send: Send) -> None:
        secret, replaced = secret_in(Headers(scope=scope)), False

        async def counting(message: Message) -> None:
            nonlocal replaced
            if message["type"] == "http.response.start" and _counts(name, message["status"], bool(secret)):
                if replaced := bool(group.wait):
                    await _past_the_limit(name, group)(scope, receive, send)
                else:
                    group.refusals.append(time.monotonic())
            if not replaced:
                await send(message)

        if group.wait and name in _SIGNING_IN:
            async with group.turns:
                await self._app(scope, receive, counting)
        elif group.wait and secret and _takes_a_key(name, scope["path"]) and not await self._is_known(secret, group):
            await _past_the_limit(name, group)(scope, receive, send)
        else:
            await self._app(scope, receive, counting)

    async def _is_known(self, secret: str, group: _Group) -> bool:
        return await to_thread.run_sync(self._may_be_valid, secret, limiter=group.threads)


def _takes_a_key(name: str, path: str) -> bool:
    """A vendor's hook is authenticated by its signature, so a token that a proxy added is ignored."""
    return path.endswith(("/ci", "/event")) if name == "hooks" else name in _KEYED


def _counts(name: str, status: int, has_secret: bool) -> bool:
    if name == _REGISTRATION:
        return True  # Anyone may register, so none is known to be valid.
    if name in _SIGNING_IN:
        return 400 <= status < 500
    # An MCP client begins with no token, and learns from the 401 where to get one.
    return name in _KEYED and status in (401, 403, 404) and (has_secret or name != "mcp")


def _past_the_limit(name: str, group: _Group) -> Response:
    if name == _REGISTRATION:
        return _too_many(f"{_MOST_REFUSALS} clients have registered in the last {_WINDOW_SECONDS} s", group.wait)
    why = f"the key, signature or sign-in is not valid, like {_MOST_REFUSALS} others in the last {_WINDOW_SECONDS} s"
    return _too_many(why, group.wait)


def _too_many(why: str, seconds: int) -> Response:
    return JSONResponse({"error": why}, 429, {"Retry-After": str(max(seconds, 1))})
