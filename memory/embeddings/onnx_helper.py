"""The process that holds the ONNX model. It imports little of Spola's, which keeps it small and quick to start.

It answers one line of JSON on each connection, and ends when none is open or when it has long been idle.
"""

import contextlib
import ctypes
import json
import os
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NoReturn

from memory.embeddings.onnx_model import TOKENIZER, Model

_FETCH = "memory.embeddings.onnx_fetch"
_LOAD_SECONDS = 3600
_OPENING = 64  # Tokens of a question that the first of a pair reads. It is the slower one, and the second reads on.


def fetched(name: str, cache: Path) -> Path:
    """Once it is there, the hub is not asked again. The process that fetches it ends when its input does."""
    folder = cache / name.replace("/", "--")
    if not (folder / TOKENIZER).exists():
        lifeline, _ = os.pipe()
        ended = subprocess.run(
            [sys.executable, "-P", "-m", _FETCH, name, folder],
            stdin=lifeline,
            stdout=subprocess.PIPE,
            text=True,
            check=False,
        )
        if ended.returncode:
            raise ValueError(ended.stdout or f"the process that fetches {name} ended with code {ended.returncode}")
    return folder


class Helper:
    def __init__(self, listener: socket.socket) -> None:
        self._listener, self._open, self._used = listener, set[socket.socket](), time.monotonic()
        self._models: list[Model] = []
        self._answering = set[socket.socket]()
        self.loaded = threading.Event()

    def serve(self) -> None:
        while True:
            connection, _ = self._listener.accept()
            self._open.add(connection)
            threading.Thread(target=self._attend, args=(connection,), daemon=True).start()

    def hold(self, models: list[Model], idle_seconds: float) -> None:
        """Returns when it has been idle for that long."""
        self._models, self._used = models, time.monotonic()
        self.loaded.set()
        while self._answering or time.monotonic() < self._used + idle_seconds:
            time.sleep(min(idle_seconds, 1))

    def _attend(self, connection: socket.socket) -> None:
        with connection, contextlib.suppress(OSError, ValueError), connection.makefile("rb") as stream:
            request = json.loads(stream.readline())
            threading.Thread(target=self._answer, args=(connection, request), daemon=True).start()
            stream.read()
        self._open.remove(connection)
        if not self._open:
            os._exit(0)

    def _answer(self, connection: socket.socket, request: dict[str, Any]) -> None:
        answer: dict[str, Any] = {"loading": True}
        self._answering.add(connection)
        if self.loaded.wait(request["patience"]):
            try:
                answer = self._embedded(request["texts"], request.get("questions", False))
            except Exception as error:  # noqa: BLE001 - told to the caller
                answer = {"error": _brief(error)}
        with contextlib.suppress(OSError):
            connection.sendall(json.dumps(answer).encode() + b"\n")
        self._used = time.monotonic()
        self._answering.remove(connection)

    def _embedded(self, texts: list[str], questions: bool) -> dict[str, Any]:
        limits = [_OPENING, None] if questions and len(self._models) > 1 else [None, None]
        with ThreadPoolExecutor() as pool:
            parts = list(
                pool.map(lambda model, most: [model.embed(text, most) for text in texts], self._models, limits)
            )
        return {
            "model": " ".join(model.identity for model in self._models),
            "rows": [[value for part in row for value in part] for row in zip(*parts, strict=True)],
            "seam": len(parts[0][0]) if len(parts) > 1 else 0,
        }


def _brief(error: Exception) -> str:
    return " ".join(str(error).split())[:300] or type(error).__name__


def main(listener: str, cache: str, failure: str, idle_seconds: str, *names: str) -> None:
    def give_up(why: str) -> NoReturn:
        Path(failure).write_text(why)
        os._exit(1)

    helper = Helper(socket.socket(fileno=int(listener)))
    threading.Thread(target=helper.serve, daemon=True).start()
    threading.Thread(target=lambda: helper.loaded.wait(_LOAD_SECONDS) or give_up("it took too long")).start()
    try:
        models = [Model(Path(name) if os.path.isabs(name) else fetched(name, Path(cache))) for name in names]
    except Exception as error:  # noqa: BLE001 - the edge of the process
        give_up(_brief(error))
    with contextlib.suppress(AttributeError):  # glibc would keep what loading has freed.
        ctypes.CDLL(None).malloc_trim(0)
    helper.hold(models, float(idle_seconds))
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
