"""nanobot's gateway, through its WebSocket channel."""

import contextlib
import json
import threading
from pathlib import Path

from websockets.exceptions import WebSocketException
from websockets.sync.client import ClientConnection, connect

from bench.peers.product import Product
from bench.peers.stub import Stub
from tests.ports import free_port

_TOKEN = "token-of-the-benchmark"


class Nanobot(Product):
    def __init__(self, folder: Path, installed: Path, stub: Stub) -> None:
        super().__init__(folder, installed, stub)
        self._port, self._notes = free_port(), self.notes()
        self._socket: ClientConnection
        self._sockets = contextlib.ExitStack()
        agent = {"workspace": str(self._notes), "provider": "custom", "model": "stub", "dream": {"enabled": False}}
        settings = {
            "agents": {"defaults": agent},
            "providers": {"custom": {"apiBase": f"{stub.url}/v1", "apiKey": "stub-model-key"}},
            "channels": {"websocket": {"enabled": True, "port": self._port, "token": _TOKEN}},
            "gateway": {"port": free_port(), "heartbeat": {"enabled": False}},
            "tools": {"web": {"enable": False}},
        }
        (folder / "config.json").write_text(json.dumps(settings))

    def launch(self) -> None:
        command = [self.installed / "bin" / "nanobot", "gateway", "--config", self.folder / "config.json"]
        self.spawn(command, self._notes, {"TIKTOKEN_CACHE_DIR": str(self.installed / "tiktoken")})

    def connect(self) -> bool:
        address = f"ws://127.0.0.1:{self._port}/?client_id=member&token={_TOKEN}"
        try:
            self._socket = self._sockets.enter_context(connect(address, proxy=None, ping_interval=None))
        except (OSError, WebSocketException):
            return False
        threading.Thread(target=self._listen, args=(self._socket,), daemon=True).start()
        return True

    def _listen(self, socket: ClientConnection) -> None:
        with contextlib.suppress(WebSocketException):
            for frame in socket:
                if text := json.loads(frame).get("text"):
                    self.hear(text)

    def write(self, chat: str, text: str) -> None:
        self._socket.send(json.dumps({"type": "message", "chat_id": chat, "content": text}))

    def close(self) -> None:
        super().close()
        self._sockets.close()
