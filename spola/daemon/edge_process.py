"""The edge role: HTTP, Socket Mode, the pollers and the scheduler."""

import asyncio
import resource
import socket
from collections.abc import Callable, Mapping

from anyio import CapacityLimiter, to_thread

from integrations.github.receiver import GitHubReceiver
from integrations.slack.catch_up import SlackCatchUp
from integrations.slack.receiver import SlackReceiver
from spola.control.housekeeping import Deadlines
from spola.daemon.http_server import HttpServer
from spola.daemon.lifecycle import Lifecycle, in_background
from spola.daemon.sources import watchers_of
from spola.daemon.watching import Watcher, WatcherId, Watching
from spola.daemon.wiring import Wiring
from spola.web.app import Hook, create_app
from spola.web.front import Front
from triggers.hooks import HookReceiver

_HOOK_THREADS = 16  # Hooks have their own threads, so that a flood of other requests cannot delay an event.
_OPEN_FILES = 8192  # A burst of connections is accepted before any is closed, and the usual limit is 1,024.


class EdgeProcess:
    def __init__(self, wiring: Wiring, listener: socket.socket) -> None:
        self._wiring, self._listener = wiring, listener
        self._watchers: dict[WatcherId, Watcher] = {}
        for name, services in wiring.services.items():
            self._watchers |= watchers_of(wiring, name)
            self._watchers[WatcherId(name, "deadlines")] = Deadlines(wiring.database, name, services.settings)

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
                self._watchers[WatcherId(name, "Slack's history", "slack")] = catch_up = SlackCatchUp(
                    wiring.database, name, services.slack
                )
                receiver = SlackReceiver(wiring.database, name, services.slack)
                hooks[name, "slack"] = receiver.receive
                if token := services.slack.settings.app_token:
                    from integrations.slack.socket_mode import SocketMode

                    sockets[WatcherId(name, "Slack", "slack")] = SocketMode(
                        services.slack, token.get_secret_value(), receiver.store, catch_up.soon
                    )
        front = Front(wiring.config, wiring.database, wiring.services, wiring.search, wiring.caller)
        server = HttpServer(create_app(front, hooks), self._listener, lifecycle, front.closing)
        # A broken socket loses requests, so it is a problem. A failing poller catches up later, so it is a warning.
        wiring.beat(
            "edge",
            lifecycle,
            Watching(sockets, lifecycle.stopping).check,
            Watching(self._watchers, lifecycle.stopping).problems,
        )

        def close_sockets() -> None:
            lifecycle.stopping.wait()
            for connection in sockets.values():
                connection.close()

        in_background("close sockets", close_sockets)
        asyncio.run(server.serve())


def _on_a_thread(hook: Callable[[bytes, Mapping[str, str]], tuple[int, str]], threads: CapacityLimiter) -> Hook:
    return lambda body, headers: to_thread.run_sync(hook, body, headers, limiter=threads)


def _allow_open_files() -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        resource.setrlimit(resource.RLIMIT_NOFILE, (min(hard, _OPEN_FILES) if hard >= 0 else _OPEN_FILES, hard))
