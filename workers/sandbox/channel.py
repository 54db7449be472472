"""The process that holds a sandbox, and the pipes to it.

A request is a marshalled (operation, arguments). An answer is a line of JSON, then as many bytes as its `length` says.
The sandbox is not trusted, so an answer is never unmarshalled, and its size and its time are bounded.
"""

import contextlib
import json
import math
import os
import subprocess
import threading
import time
from pathlib import Path
from typing import Any

import psutil

from store.git import kill_with_children
from workers.sandbox.inside.commands import readable
from workers.sandbox.launch import Launch

_LONGEST_ANSWER = 16 * 2**20
_ANSWER_SECONDS = 30
_KEPT_ERRORS = 2000


class Channel:
    """Its methods raise OSError."""

    def __init__(self, launch: Launch, folder: Path) -> None:
        self._turn = threading.Lock()  # A checkpoint is taken on another thread than the run's.
        self._deadline, self._errors = math.inf, b""
        self.process = subprocess.Popen(
            launch.argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env=launch.client_env, cwd=folder, start_new_session=True,
        )  # fmt: skip
        assert self.process.stdin and self.process.stdout
        self.requests, self.answers = self.process.stdin, self.process.stdout
        self._watcher = threading.Thread(target=self._watch, daemon=True, name="sandbox watcher")
        self._watcher.start()
        with contextlib.suppress(psutil.Error):
            (folder / "sandbox.pid").write_text(f"{self.process.pid} {psutil.Process(self.process.pid).create_time()}")

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def _watch(self) -> None:
        """Keeps the last errors, which may hold secrets and are not logged. Ends a sandbox whose answer is overdue."""
        assert self.process.stderr
        with self.process.stderr as errors:
            while time.monotonic() < self._deadline:
                if readable([errors.fileno()], 1):
                    if not (chunk := os.read(errors.fileno(), 2**16)):
                        return
                    self._errors = (self._errors + chunk)[-_KEPT_ERRORS:]
            self._errors = self._errors or b"it stopped answering"
            self.kill()

    def error_output(self) -> str:
        if not self.alive:
            self._watcher.join(2)
        return self._errors.decode(errors="replace").strip()

    def exchange(self, request: bytes) -> tuple[dict[str, Any], bytes]:
        """After a failure the sandbox is ended, and the error holds the end of its error output."""
        try:
            with self._turn:
                self._deadline = time.monotonic() + _ANSWER_SECONDS
                self.requests.write(request)
                self.requests.flush()
                answer = self._receive()
                self._deadline = math.inf
                return answer
        except (OSError, ValueError, TypeError, RecursionError) as error:
            self.kill()
            raise OSError(self.error_output().rstrip(".") or str(error)) from None

    def _receive(self) -> tuple[dict[str, Any], bytes]:
        while line := self.answers.readline(_LONGEST_ANSWER):
            if line.startswith(b'{"'):  # A login shell may print something first.
                facts = json.loads(line)
                if not 0 <= (length := facts.get("length", 0)) <= _LONGEST_ANSWER:
                    raise OSError("its answer is too long")
                if len(body := self.answers.read(length)) == length:
                    return facts, body
        raise OSError("it has ended")

    def kill(self) -> None:
        if self.alive:
            kill_with_children(self.process.pid)
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self.answers.close()
        with contextlib.suppress(BrokenPipeError):  # Part of a request may be left unsent.
            self.requests.close()


def take_over(folder: Path) -> Path:
    """Makes a sandbox's folder. A run that lost its lease may still have a sandbox in it, which is ended."""
    folder.mkdir(parents=True, exist_ok=True, mode=0o700)
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        pid, started = (folder / "sandbox.pid").read_text().split()
        if abs(psutil.Process(int(pid)).create_time() - float(started)) < 0.05:
            kill_with_children(int(pid))
    return folder.absolute()
