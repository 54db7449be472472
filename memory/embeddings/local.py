"""Embeddings from a local ONNX model. One helper process for each data folder holds it, so no part of the daemon does."""

import contextlib
import fcntl
import hashlib
import json
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from config import paths
from memory.embeddings.base import Loading, Unavailable, Vectors, checked

_HELPER = "memory.embeddings.onnx_helper"
_PACKAGES = Path(__file__).parents[2]  # An installed Spola keeps them where a new interpreter does not look.
_IDLE_SECONDS = 60
_REST_SECONDS = {"hub": 600, "folder": 10}  # After a failure to load.
_ANSWER_SECONDS = 20
_LONGEST_ADDRESS = 100


def _located(model: str, beside: Path) -> str:
    """A folder's full path, or a name on the hub."""
    folder = beside.absolute() / os.path.expanduser(model)
    return str(folder) if model.startswith(("/", ".", "~")) or os.path.isdir(folder) else model


class Local:
    def __init__(self, models: Sequence[str], beside: Path, home: Path, idle_seconds: float = _IDLE_SECONDS) -> None:
        """The models' vectors are joined end to end. A relative folder is taken from `beside`."""
        self._models, self._idle_seconds = [_located(model, beside) for model in models], idle_seconds
        self._source = "folder" if all(map(os.path.isabs, self._models)) else "hub"
        self._model = " with ".join(self._models)
        self._stem = home / "embeddings" / hashlib.sha256(self._model.encode()).hexdigest()[:12]
        self._failure = self._stem.with_suffix(".failed")
        self._lifeline: socket.socket | None = None
        self._swapping = threading.Lock()

    def embed(self, texts: Sequence[str], patience: float, workspace: str | None, questions: bool = False) -> Vectors:
        request = json.dumps({"texts": list(texts), "patience": patience, "questions": questions}).encode() + b"\n"
        try:
            for _ in range(3):  # A helper may be leaving just as we come.
                self._raise_recent_failure()
                if answer := self._ask(request, patience + _ANSWER_SECONDS):
                    break
            else:
                self._raise_recent_failure()
                log = self._stem.with_suffix(".log")
                last_words = log.read_text(errors="replace").strip().rpartition("\n")[2][:300] or "it gave no reason"
                self._failure.write_text(why := f"its process keeps ending: {last_words}; see {log}")
                raise Unavailable(f"the embedding model {self._model} cannot be loaded: {why}")
        except OSError as error:
            raise Unavailable(f"the embedding model's process cannot be used: {error}") from None
        if (told := json.loads(answer)).get("loading"):
            raise Loading(f"the embedding model {self._model} is still being fetched or loaded")
        if "error" in told:
            raise Unavailable(f"the embedding model {self._model} failed: {told['error']}")
        return checked(told["model"], told["rows"], len(texts), told["seam"])

    def close(self) -> None:
        self._hold(None)

    def _raise_recent_failure(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            if time.time() - self._failure.stat().st_mtime < _REST_SECONDS[self._source]:
                raise Unavailable(f"the embedding model {self._model} cannot be loaded: {self._failure.read_text()}")

    def _ask(self, request: bytes, timeout: float) -> bytes | None:
        connection = self._connect()
        try:
            connection.settimeout(timeout)
            connection.sendall(request)
            with connection.makefile("rb") as stream:
                return line if (line := stream.readline()).endswith(b"\n") else None
        except ConnectionError:
            return None
        finally:
            self._hold(connection)

    def _hold(self, connection: socket.socket | None) -> None:
        """The helper ends when no connection to it is open, so it cannot outlive its users, however they die."""
        with self._swapping:
            older, self._lifeline = self._lifeline, connection
        if older:
            older.close()

    def _connect(self) -> socket.socket:
        self._stem.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._stem.with_suffix(".lock").open("w") as lock, self._address() as address:
            fcntl.flock(lock, fcntl.LOCK_EX)
            connection = socket.socket(socket.AF_UNIX)
            connection.settimeout(_ANSWER_SECONDS)
            if connection.connect_ex(address):
                Path(address).unlink(missing_ok=True)
                with socket.create_server(address, family=socket.AF_UNIX, backlog=256) as listener:
                    connection.connect(address)
                    self._start(listener)
            return connection

    @contextlib.contextmanager
    def _address(self) -> Iterator[str]:
        """A socket's path holds about 100 bytes, which a data folder's may not leave."""
        path, folder = self._stem.with_suffix(".sock"), os.open(self._stem.parent, os.O_RDONLY)
        try:
            yield str(path) if len(bytes(path)) < _LONGEST_ADDRESS else f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)

    def _start(self, listener: socket.socket) -> None:
        cache = paths.cache_folder() / "models"
        arguments = (listener.fileno(), cache, self._failure, self._idle_seconds, *self._models)
        quiet = {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1", "OPENBLAS_NUM_THREADS": "1"}
        quiet["MALLOC_ARENA_MAX"] = "1"  # Or each thread keeps what it has freed.
        path = os.pathsep.join(filter(None, [str(_PACKAGES), os.environ.get("PYTHONPATH")]))
        with self._stem.with_suffix(".log").open("wb") as log:
            helper = subprocess.Popen(
                [sys.executable, "-P", "-m", _HELPER, *map(str, arguments)], stdin=subprocess.DEVNULL, stdout=log,
                stderr=log, pass_fds=[listener.fileno()], start_new_session=True,
                env=os.environ | quiet | {"PYTHONPATH": path},
            )  # fmt: skip
        threading.Thread(target=helper.wait, daemon=True, name="embedding helper").start()
