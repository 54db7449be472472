"""The edge role: HTTP, Socket Mode, the pollers and the scheduler."""

import asyncio
import contextlib
import socket
from collections.abc import Callable, Mapping
from functools import partial
from types import FrameType

import uvicorn
from starlette.concurrency import run_in_threadpool

from config.errors import SpolaError
from spola.daemon.sources import watchers_of
from spola.daemon.watching import Watcher, Watching
from spola.daemon.wiring import Wiring
from spola.web.app import Hook, create_app
from spola.web.front import Front
from triggers.github.receiver import GitHubReceiver
from triggers.hooks import HookReceiver
from triggers.slack.catch_up import SlackCatchUp
from triggers.slack.receiver import SlackReceiver

_DATE_SECONDS = 5


class EdgePart:
    def __init__(self, wiring: Wiring) -> None:
        self._wiring = wiring
        self._watchers = {
            f"{workspace}: {name}": watcher
            for workspace in wiring.workspaces
            for name, watcher in watchers_of(wiring, workspace).items()
        }
        server = wiring.config.settings.server
        # The parent holds the port, so a request that comes while the edge restarts waits instead of failing.
        try:
            family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
            self._socket = socket.create_server((server.host, server.port), family=family, backlog=2048)
        except OSError as error:
            raise SpolaError(
                f"cannot listen on {server.host}:{server.port}: {error.strerror}; change server.port"
            ) from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def __call__(self) -> None:
        wiring = self._wiring
        hooks: dict[tuple[str, str], Hook] = {}
        sockets: dict[str, Watcher] = {}
        for name, services in wiring.services.items():
            general = HookReceiver(wiring.database, name, services.settings)
            blocking = {"ci": general.ci, "event": general.event}
            if services.github:
                blocking["github"] = GitHubReceiver(wiring.database, name, services.settings).receive
            hooks |= {(name, source): _on_a_thread(hook) for source, hook in blocking.items()}
            if services.slack:
                self._watchers[f"{name}: Slack's history"] = catch_up = SlackCatchUp(
                    wiring.database, name, services.slack
                )
                sockets[f"{name}: Slack"] = receiver = SlackReceiver(
                    wiring.database, name, services.slack, catch_up.soon
                )
                hooks[name, "slack"] = receiver.receive
        # A deaf socket loses requests. A poller only falls behind, and catches up, so it warns.
        wiring.beat("edge", Watching(sockets).check, Watching(self._watchers).problems)
        app = create_app(Front(wiring.config, wiring.database, wiring.services, wiring.search, wiring.caller), hooks)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=5
        )
        _RestingServer(config).run([self._socket])


def _on_a_thread(hook: Callable[[bytes, Mapping[str, str]], tuple[int, str]]) -> Hook:
    return lambda body, headers: run_in_threadpool(hook, body, headers)


class _RestingServer(uvicorn.Server):
    """uvicorn wakes ten times a second to see whether it should stop. This one sleeps until the signal comes."""

    _wake: Callable[[], object] | None = None

    async def main_loop(self) -> None:
        signalled = asyncio.Event()
        self._wake = partial(asyncio.get_running_loop().call_soon_threadsafe, signalled.set)
        while not await self.on_tick(0):  # It also renews the Date header.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(signalled.wait(), _DATE_SECONDS)
        self._wake = None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        super().handle_exit(sig, frame)
        if self._wake:
            self._wake()
