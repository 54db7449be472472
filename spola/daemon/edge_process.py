"""The edge role: HTTP, Socket Mode, the pollers and the scheduler."""

import asyncio
import resource
import socket
import time
from collections.abc import Callable, Mapping

import uvicorn
from anyio import CapacityLimiter, to_thread

from spola.control.housekeeping import Deadlines
from spola.daemon.lifecycle import Lifecycle, in_background
from spola.daemon.sources import watchers_of
from spola.daemon.watching import Watching
from spola.daemon.wiring import Wiring
from spola.web.app import Hook, create_app
from spola.web.connections import Connection
from spola.web.front import Front
from triggers.github.receiver import GitHubReceiver
from triggers.hooks import HookReceiver
from triggers.slack.catch_up import SlackCatchUp
from triggers.slack.receiver import SlackReceiver

_DATE_SECONDS = 5
_LINGER_SECONDS = 30
_HOOK_THREADS = 16  # Their own, so that no flood of other requests keeps an event waiting.
_OPEN_FILES = 8192  # A burst of connections is accepted before any is closed, and the usual limit is 1,024.


class EdgeProcess:
    def __init__(self, wiring: Wiring, listener: socket.socket) -> None:
        self._wiring, self._listener = wiring, listener
        self._watchers = {
            f"{workspace}: {name}": watcher
            for workspace in wiring.workspaces
            for name, watcher in watchers_of(wiring, workspace).items()
        }
        for name, services in wiring.services.items():
            self._watchers[f"{name}: deadlines"] = Deadlines(wiring.database, name, services.settings)

    def __call__(self, lifecycle: Lifecycle) -> None:
        wiring = self._wiring
        hooks: dict[tuple[str, str], Hook] = {}
        sockets, threads = {}, CapacityLimiter(_HOOK_THREADS)
        _allow_open_files()
        for name, services in wiring.services.items():
            general = HookReceiver(wiring.database, name, services.settings)
            blocking = {"ci": general.ci, "event": general.event}
            if services.github:
                blocking["github"] = GitHubReceiver(wiring.database, name, services.settings).receive
            hooks |= {(name, source): _on_a_thread(hook, threads) for source, hook in blocking.items()}
            if services.slack:
                self._watchers[f"{name}: Slack's history"] = catch_up = SlackCatchUp(
                    wiring.database, name, services.slack
                )
                receiver = SlackReceiver(wiring.database, name, services.slack)
                hooks[name, "slack"] = receiver.receive
                if token := services.slack.settings.app_token:
                    from triggers.slack.socket_mode import SocketMode

                    sockets[f"{name}: Slack"] = SocketMode(
                        services.slack, token.get_secret_value(), receiver.store, catch_up.soon
                    )
        app = create_app(Front(wiring.config, wiring.database, wiring.services, wiring.search, wiring.caller), hooks)
        config = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, ws="none", loop="asyncio", http=Connection,
            timeout_graceful_shutdown=5,
        )  # fmt: skip
        # A deaf socket loses requests. A poller only falls behind, and catches up, so it warns.
        wiring.beat(
            "edge",
            lifecycle,
            Watching(sockets, lifecycle.stopping).check,
            Watching(self._watchers, lifecycle.stopping).problems,
        )

        def hang_up() -> None:
            lifecycle.stopping.wait()
            for connection in sockets.values():
                connection.close()

        in_background("hanging up", hang_up)
        _Server(config, lifecycle).run([self._listener])


def _on_a_thread(hook: Callable[[bytes, Mapping[str, str]], tuple[int, str]], threads: CapacityLimiter) -> Hook:
    return lambda body, headers: to_thread.run_sync(hook, body, headers, limiter=threads)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES) if hard >= 0 else _OPEN_FILES, hard))


class _Server(uvicorn.Server):
    """uvicorn wakes ten times a second to see whether it should stop. This one sleeps until the lifecycle is over."""

    def __init__(self, config: uvicorn.Config, lifecycle: Lifecycle) -> None:
        super().__init__(config)
        self._lifecycle = lifecycle

    async def main_loop(self) -> None:
        over = asyncio.ensure_future(asyncio.to_thread(self._lifecycle.stopping.wait))
        while not over.done():
            await self.on_tick(0)  # It renews the Date header.
            await asyncio.wait([over], timeout=_DATE_SECONDS)
        await self._linger()
        self.should_exit = True

    async def _linger(self) -> None:
        """Leaves new connections to the successor, and closes none on which a request may be on its way."""
        for listener in (listener for server in self.servers for listener in server.sockets):
            asyncio.get_running_loop().remove_reader(listener.fileno())
        self.server_state.default_headers = [*self.server_state.default_headers, (b"connection", b"close")]
        deadline = time.monotonic() + _LINGER_SECONDS
        while not self._lifecycle.draining.is_set() and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
            if not self.server_state.connections:
                return
