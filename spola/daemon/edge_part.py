"""The edge role: HTTP, Socket Mode, the pollers and the scheduler."""

import socket

import uvicorn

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
            hooks |= {(name, "ci"): general.ci, (name, "event"): general.event}
            if services.github:
                hooks[name, "github"] = GitHubReceiver(wiring.database, name, services.settings).receive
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
        uvicorn.Server(config).run([self._socket])
