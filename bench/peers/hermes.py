"""hermes's gateway, through its IRC platform. The IRC server is a test double, and each private sender is a chat."""

import contextlib
import json
import socket
import threading
from pathlib import Path

from bench.peers.product import Product
from bench.peers.stub import Stub

_NICK = "hermes"


class Hermes(Product):
    def __init__(self, folder: Path, installed: Path, stub: Stub) -> None:
        super().__init__(folder, installed, stub)
        self._notes, self._server = self.notes(), socket.create_server(("127.0.0.1", 0))
        self._joined: socket.socket | None = None
        model = {"provider": "custom", "default": "stub", "base_url": f"{stub.url}/v1", "api_key": "stub-model-key"}
        settings = {
            # Its own default, named so that it loses no time trying to look the model up.
            "model": model | {"context_length": 256_000},
            "platforms": {"irc": {"enabled": True}},
            "terminal": {"cwd": str(self._notes)},
            "agent": {"disabled_toolsets": ["web", "browser"]},
            "model_catalog": {"enabled": False},
        }
        (folder / "hermes").mkdir()
        (folder / "hermes" / "config.yaml").write_text(json.dumps(settings))
        threading.Thread(target=self._serve, daemon=True).start()

    def launch(self) -> None:
        self._joined = None
        environ = {
            "HERMES_HOME": str(self.folder / "hermes"),
            "HERMES_DISABLE_LAZY_INSTALLS": "1",
            "IRC_SERVER": "127.0.0.1",
            "IRC_PORT": str(self._server.getsockname()[1]),
            "IRC_USE_TLS": "false",
            "IRC_NICKNAME": _NICK,
            "IRC_CHANNEL": "#general",
            "IRC_ALLOW_ALL_USERS": "true",
        }
        self.spawn([self.installed / "bin" / "hermes", "gateway", "run"], self._notes, environ)

    def _serve(self) -> None:
        with contextlib.suppress(OSError):
            while True:
                with self._server.accept()[0] as client, contextlib.suppress(ConnectionError):
                    self._converse(client)

    def _converse(self, client: socket.socket) -> None:
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        for line in client.makefile(encoding="utf-8", errors="replace"):
            match line.partition(" ")[0]:
                case "USER":
                    client.sendall(f":double 001 {_NICK} :Welcome\r\n".encode())
                case "JOIN":
                    self._joined = client
                case "PRIVMSG":
                    self.hear(line.partition(" :")[2])

    def connect(self) -> bool:
        return self._joined is not None

    def write(self, chat: str, text: str) -> None:
        assert self._joined is not None
        self._joined.sendall(f":{chat}!member@double PRIVMSG {_NICK} :{text}\r\n".encode())

    def close(self) -> None:
        super().close()
        self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()
