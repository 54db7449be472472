"""The edge role: HTTP and Socket Mode."""

import socket

import uvicorn

from config.errors import SpolaError
from spola.daemon.sources import watchers_of
from spola.daemon.watching import Watching
from spola.daemon.wiring import Wiring
from spola.web.app import create_app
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
        slack = {name: SlackReceiver(wiring.database, name, s.slack) for name, s in wiring.services.items() if s.slack}

        watching = Watching(self._watchers | {f"{name}: Slack": receiver for name, receiver in slack.items()})
        wiring.beat("edge", watching.check)
        app = create_app(wiring.database, {(name, "slack"): receiver.receive for name, receiver in slack.items()})
        config = uvicorn.Config(
            app, log_config=None, access_log=False, server_header=False, ws="none", timeout_graceful_shutdown=5
        )
        uvicorn.Server(config).run([self._socket])
