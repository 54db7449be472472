"""Embeddings from a local model. All processes of a data folder share one server process, which starts on demand."""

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
from typing import IO

from config.process import paths
from memory.embeddings import server
from memory.embeddings.base import Unavailable, Vectors, checked

_IDLE_SECONDS = 60
_ANSWER_SECONDS = 60
_DOWNLOAD_SECONDS = 600  # Also the pause after a failed download.
_PAUSE_AFTER_FAILURE = 10
_LONGEST_ADDRESS = 100


class Local:
    def __init__(self, name: str, beside: Path, home: Path, idle_seconds: float = _IDLE_SECONDS) -> None:
        """`name` is a model on the hub, or a folder, which may be relative to `beside`."""
        self.name = name
        self._idle_seconds = idle_seconds
        self._folder = beside.absolute() / os.path.expanduser(name)
        self._is_on_hub = not (name.startswith(("/", ".", "~")) or os.path.isdir(self._folder))
        if self._is_on_hub:
            self._folder = paths.cache_folder() / "models" / name.replace("/", "--")
        self._stem = home / "embeddings" / hashlib.sha256(bytes(self._folder)).hexdigest()[:12]
        self._usage_lock: IO[str] | None = None

    @property
    def needs_download(self) -> bool:
        return self._is_on_hub and server.graph_in(self._folder) is None

    def embed(self, texts: Sequence[str], workspace: str | None = None) -> Vectors:
        """Waits while the model is downloaded and loaded."""
        try:
            self._raise_recent_failure()
            answer = self._ask(texts) or self._ask_again(texts)
        except OSError as error:
            raise Unavailable(f"the process of the embedding model {self.name} cannot be used: {error}") from None
        identity, rows = json.loads(answer)
        return checked(identity, rows, len(texts))

    def close(self) -> None:
        """The server ends when its last client has closed or ended."""
        if self._usage_lock:
            self._usage_lock.close()
            self._usage_lock = None

    def _file(self, suffix: str) -> Path:
        return self._stem.with_suffix(suffix)

    def _ask_again(self, texts: Sequence[str]) -> bytes:
        """The server has failed, or it was idle and ended just as the request came."""
        self._raise_recent_failure()
        if answer := self._ask(texts):
            return answer
        self._raise_recent_failure()
        last_line = self._file(".log").read_text(errors="replace").strip().rpartition("\n")[2][:300]
        why = f"its process keeps ending: {last_line or 'it gave no reason'}; see {self._file('.log')}"
        self._file(".failed").write_text(why)
        raise Unavailable(f"the embedding model {self.name} cannot be loaded: {why}")

    def _raise_recent_failure(self) -> None:
        failure, pause = self._file(".failed"), _DOWNLOAD_SECONDS if self.needs_download else _PAUSE_AFTER_FAILURE
        if failure.exists() and time.time() - failure.stat().st_mtime < pause:
            raise Unavailable(f"the embedding model {self.name} cannot be loaded: {failure.read_text()}")

    def _ask(self, texts: Sequence[str]) -> bytes | None:
        """None if the server ended without an answer."""
        with contextlib.suppress(ConnectionError), socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(_DOWNLOAD_SECONDS if self.needs_download else _ANSWER_SECONDS)
            self._connect(connection)
            connection.sendall(json.dumps(list(texts)).encode() + b"\n")
            with connection.makefile("rb") as stream:
                return line if (line := stream.readline()).endswith(b"\n") else None
        return None

    def _connect(self, connection: socket.socket) -> None:
        """A new server is given a socket that listens already, so clients queue there while it loads."""
        self._stem.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        with self._file(".lock").open("w") as lock, self._address() as address:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self._usage_lock = self._usage_lock or self._file(".users").open("w")
            fcntl.flock(self._usage_lock, fcntl.LOCK_SH)
            if connection.connect_ex(address):
                Path(address).unlink(missing_ok=True)
                with socket.create_server(address, family=socket.AF_UNIX, backlog=256) as listener:
                    connection.connect(address)
                    self._start_server(listener)

    @contextlib.contextmanager
    def _address(self) -> Iterator[str]:
        """A socket's path holds about 100 bytes, and a data folder's path may be longer."""
        path, folder = self._file(".sock"), os.open(self._stem.parent, os.O_RDONLY)
        try:
            yield str(path) if len(bytes(path)) < _LONGEST_ADDRESS else f"/proc/self/fd/{folder}/{path.name}"
        finally:
            os.close(folder)

    def _start_server(self, listener: socket.socket) -> None:
        files = (self._file(".users"), self._file(".failed"), self._folder)
        arguments = (listener.fileno(), self._idle_seconds, *files, self.name if self.needs_download else "")
        with self._file(".log").open("wb") as log:
            process = subprocess.Popen(
                [sys.executable, "-P", server.__file__, *map(str, arguments)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[listener.fileno()],
                start_new_session=True,
                env=os.environ | {"HF_HUB_DISABLE_TELEMETRY": "1", "HF_HUB_DISABLE_PROGRESS_BARS": "1"},
            )
        threading.Thread(target=process.wait, daemon=True, name="embedding server").start()
