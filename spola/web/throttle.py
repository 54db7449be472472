"""Rate limits for callers with no valid credential. They never cause a valid credential to be refused.

Refusals are counted for each group of routes, and not by address: behind a proxy every caller has the same one.
"""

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

_MOST_REFUSALS, _WINDOW_SECONDS = 60, 60
_MOST_AT_ONCE = 200
_CHECKS_AT_ONCE = 2

_KEYED = ("hooks", "metrics", "mcp", "a2a")
_SIGNING_IN = ("sign-in", "oauth")
_REGISTRATION = "/oauth/register"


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
