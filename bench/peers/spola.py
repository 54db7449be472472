"""Spola as users run it, on its defaults but for 20 Workers at once. Slack and GitHub are the tests' loopback doubles."""

import contextlib
from pathlib import Path
from typing import Any

import httpx

from bench.peers.product import SLOTS, Product
from bench.peers.stub import FILES, Stub
from config.process import paths
from tests.doubles.server import Request
from tests.doubles.slack import MENTION
from tests.repos import commit, git
from tests.world import SPOLA, World


class Spola(Product):
    def __init__(self, folder: Path, installed: Path, stub: Stub) -> None:
        super().__init__(folder, installed, stub)
        self.world = world = World(folder)
        commit(world.source, FILES)
        git(world.source, "push", "-q", world.github.remote, "main")
        model = {"api": "openai-chat", "base_url": f"{stub.url}/v1", "api_key": "stub-model-key", "name": "stub"}
        world.settings["models"]["default"] |= model
        world.settings["workers"] = {"concurrency": SLOTS}
        del world.settings["memory"]
        world.save()
        world.slack.before = self._overhear
        self._threads: dict[str, dict[str, Any]] = {}

    def _overhear(self, request: Request) -> None:
        if request.path == "/api/chat.postMessage":
            self.hear(request.data["text"])

    def launch(self) -> None:
        environ = {"SPOLA_HOME": str(self.world.home), "SPOLA_CACHE": str(paths.cache_folder())}
        self.spawn([SPOLA, "up"], self.folder, environ)

    def connect(self) -> bool:
        with contextlib.suppress(httpx.TransportError):
            return bool(self.world.http.get("/healthz").status_code == 200)
        return False

    def write(self, chat: str, text: str) -> None:
        self._threads.setdefault(chat, self.world.say(f"{MENTION} {text}", thread=self._threads.get(chat)))

    def close(self) -> None:
        super().close()
        self.world.close()
