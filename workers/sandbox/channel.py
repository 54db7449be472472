"""The process that holds a sandbox, and the pipes to it.

A request is a marshalled (operation, arguments). An answer is a line of JSON, then as many bytes as its `length` says.
It is the sandbox's word, so it is never unmarshalled, and its size and its time are bounded.
"""

import contextlib
import json
import os
import select
import signal
import subprocess
import threading
import time
from collections import deque
from pathlib import Path
from typing import Any

import psutil

from workers.sandbox.launch import Launch

_PIPE = 2**16
_LONGEST_ANSWER = 16 * 2**20
_ANSWER_SECONDS = 30
_LAST_WORDS = 2000


class Channel:
    """Its methods raise OSError."""

    def __init__(self, launch: Launch, folder: Path) -> None:
        self._turn = threading.Lock()  # A checkpoint is taken on another thread than the run's.
        self._process = subprocess.Popen(
            launch.argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0,
            env=launch.client_env, cwd=folder, start_new_session=True,
        )  # fmt: skip
        assert self._process.stdin and self._process.stdout
        self._requests, self._answers = self._process.stdin, self._process.stdout
        self._errors: deque[bytes] = deque(maxlen=50)
        self._listener = threading.Thread(target=self._keep_errors, daemon=True, name="sandbox errors")
        self._listener.start()
        os.set_blocking(self._requests.fileno(), False)
        with contextlib.suppress(psutil.Error):
            started = psutil.Process(self._process.pid).create_time()
            (folder / "sandbox.pid").write_text(f"{self._process.pid} {started}")

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def pipes(self) -> tuple[int, int]:
        """Its input, which does not block, and its output."""
        return self._requests.fileno(), self._answers.fileno()

    @property
    def innermost_pid(self) -> int:
        """Until a command starts, that is the program in inside.py, if it runs in bubblewrap."""
        return _tree(self._process.pid)[-1]

    def _keep_errors(self) -> None:
        """Only their end, to explain a failure. They may hold secrets, so they are not logged."""
        assert self._process.stderr
        with self._process.stderr as errors:
            while chunk := errors.read(_PIPE):
                self._errors.append(chunk[-_LAST_WORDS:])

    def last_words(self) -> str:
        if not self.alive:
            self._listener.join(2)
        return b"".join(self._errors.copy())[-_LAST_WORDS:].decode(errors="replace").strip()

    def exchange(self, request: bytes) -> tuple[dict[str, Any], bytes]:
        """After a failure the sandbox is ended, and the error holds its last words."""
        try:
            with self._turn:
                deadline = time.monotonic() + _ANSWER_SECONDS
                self._send(memoryview(request), deadline)
                return self._receive(deadline)
        except (OSError, ValueError, TypeError, RecursionError) as error:
            self.kill()
            raise OSError(self.last_words().rstrip(".") or str(error)) from None

    def _send(self, request: memoryview, deadline: float) -> None:
        while request := request[self._requests.write(request) or 0 :]:
            _await(self._requests.fileno(), select.POLLOUT, deadline)

    def _receive(self, deadline: float) -> tuple[dict[str, Any], bytes]:
        received, facts = bytearray(), None
        while facts is None or len(received) < facts.get("length", 0):
            _await(self._answers.fileno(), select.POLLIN, deadline)
            if not (data := self._answers.read(_PIPE)):
                raise OSError("it has ended")
            received += data
            if len(received) > _LONGEST_ANSWER:
                raise OSError("its answer is too long")
            while facts is None and (end := received.find(b"\n") + 1):
                # A login shell may print something first.
                facts = json.loads(received[:end]) if received.startswith(b'{"') else None
                del received[:end]
        return facts, bytes(received)

    def kill(self) -> None:
        if self.alive:
            _end_tree(self._process.pid)
        self._process.wait()

    def close(self) -> None:
        self.kill()
        for stream in (self._requests, self._answers):
            stream.close()


def _await(descriptor: int, event: int, deadline: float) -> None:
    watch = select.poll()
    watch.register(descriptor, event)
    left = deadline - time.monotonic()
    if left <= 0 or not watch.poll(left * 1000):
        raise OSError("it stopped answering")


def end_earlier(folder: Path) -> None:
    """Ends the sandbox of a run that lost its lease but is still alive, before another works in the same tree."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        pid, started = (folder / "sandbox.pid").read_text().split()
        if abs(psutil.Process(int(pid)).create_time() - float(started)) < 0.05:
            _end_tree(int(pid))


def _tree(root: int) -> list[int]:
    tree = [root]
    for pid in tree:
        tree += _children(pid)
    return tree


def _end_tree(root: int) -> None:
    for pid in reversed(_tree(root)):
        with contextlib.suppress(OSError):
            os.kill(pid, signal.SIGKILL)


def _children(pid: int) -> list[int]:
    """psutil reads every process of the machine, so it serves only where the kernel keeps no lists of children."""
    found: list[int] = []
    with contextlib.suppress(OSError, psutil.Error):
        if not os.path.exists("/proc/thread-self/children"):
            return [child.pid for child in psutil.Process(pid).children()]
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError):
                found += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
    return found
