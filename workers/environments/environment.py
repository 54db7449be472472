"""A Worker's only way to run a command or touch a file: requests to the program in inside.py."""

import base64
import contextlib
import io
import json
import os
import select
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil

from config.errors import SpolaError
from kernel.caller import Halted
from workers.environments.layout import PROXY_SOCKET
from workers.environments.proxy import Proxy

_CHUNK = 2**20
_LONGEST_ANSWER = 16 * 2**20
_ANSWER_SECONDS = 30
# A program comes on standard input, so that no process list shows it and no mount is needed for it.
LOADER = ("-I", "-S", "-c", "import sys; exec(eval(sys.stdin.buffer.readline()))")
_UNKNOWN = "The outcome of what it was doing is unknown. The next call starts it again, with the same files"


class SandboxError(SpolaError):
    """The sandbox could not start, or has died."""


class FileError(SpolaError):
    pass


@dataclass(frozen=True)
class Prelude:
    """A program that runs first. It answers one request with its machine's tree, env and path, then starts the loader."""

    source: str
    request: Mapping[str, Any]


@dataclass(frozen=True)
class Launch:
    """How one kind of environment is started. `argv` runs Python with LOADER."""

    argv: Sequence[str]
    tree: str
    env: Mapping[str, str]
    limits: Mapping[str, int] = field(default_factory=dict)
    proxy: Proxy | None = None
    forward: Sequence[tuple[int, str | None]] = ()
    inherit: bool = False  # Commands also get the variables that Python starts with: an image's own.
    client_env: Mapping[str, str] = field(default_factory=dict)  # For ssh, docker or podman; it does not go in.
    prelude: Prelude | None = None
    end: Callable[[], None] = lambda: None  # Ends what is no child of `argv`.
    discard: Callable[[], None] = lambda: None
    remedy: str = ""  # For when it does not start.


@dataclass(frozen=True)
class Status:
    number: int
    exit: int | None  # None while the command runs.
    output: str
    timed_out: bool


class Environment:
    """Start it from a thread that outlives it: bubblewrap dies with the thread that made it."""

    def __init__(self, launch: Launch, folder: Path, halt: threading.Event) -> None:
        self._launch, self._halt, self._buffer = launch, halt, bytearray()
        self._errors = tempfile.TemporaryFile()  # noqa: SIM115 - closed in _release()
        source = (Path(__file__).parent / "inside.py").read_text()
        setup = {
            "tree": launch.tree, "env": dict(launch.env), "inherit": launch.inherit, "limits": dict(launch.limits),
            "forward": launch.forward, "proxy": PROXY_SOCKET,
        }  # fmt: skip
        try:
            self._process = subprocess.Popen(
                launch.argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=self._errors, bufsize=0,
                env=launch.client_env, cwd=folder, start_new_session=True,
            )  # fmt: skip
        except OSError as error:
            self._release()
            raise SandboxError(f"the sandbox could not start: {error}") from None
        with contextlib.suppress(psutil.Error):
            (folder / "sandbox.pid").write_text(
                f"{self._process.pid} {psutil.Process(self._process.pid).create_time()}"
            )
        try:
            if launch.prelude:
                there = self._ask(launch.prelude.request, first=f"{launch.prelude.source!a}\n")
                path = ":".join(filter(None, (launch.env.get("PATH"), *there["path"])))
                setup |= {"tree": there["tree"], "env": {**there["env"], **launch.env, "PATH": path}}
            self._ask(setup, first=f"{source!a}\n")
        except SandboxError:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def _ask(self, request: Mapping[str, Any], first: str = "") -> Any:
        """What comes back is the sandbox's word, so its size and its time are bounded."""
        assert self._process.stdin and self._process.stdout
        deadline = time.monotonic() + _ANSWER_SECONDS
        outgoing = memoryview(f"{first}{json.dumps(request)}\n".encode())
        writer, reader = self._process.stdin.fileno(), self._process.stdout.fileno()
        os.set_blocking(writer, False)
        try:
            while not self._buffer.endswith(b"\n"):
                if time.monotonic() > deadline or len(self._buffer) > _LONGEST_ANSWER:
                    raise OSError("it stopped answering")
                readable, writable, _ = select.select([reader], [writer] if outgoing else [], [], 1)
                if writable:
                    outgoing = outgoing[os.write(writer, outgoing[:_CHUNK]) :]
                if readable:
                    if not (data := os.read(reader, _CHUNK)):
                        raise OSError("it has ended")
                    self._buffer += data
                    # A login shell may print something before the first answer.
                    while first and b"\n" in self._buffer and not self._buffer.startswith((b"{}", b'{"')):
                        del self._buffer[: self._buffer.index(b"\n") + 1]
            answer = json.loads(self._buffer)
            self._buffer.clear()
        except (OSError, ValueError) as error:
            self._kill()
            self._errors.seek(0)
            cause = self._errors.read(2000).decode(errors="replace").strip().rstrip(".") or error
            advice = self._launch.remedy if first else _UNKNOWN
            raise SandboxError(f"the sandbox failed: {cause}. {advice}".strip()) from None
        if "error" in answer:
            raise FileError(answer["error"])
        return answer

    def start(self, command: str, timeout: float) -> int:
        return int(self._ask({"do": "start", "line": command, "timeout": timeout})["number"])

    def wait(self, number: int, until: Callable[[], bool] = lambda: False, kill: bool = False) -> Status:
        """Waits for the command's end, or for `until`. The output is what is new since the last look."""
        while True:
            if self._halt.is_set():
                raise Halted
            enough = until()
            answer = self._ask(
                {"do": "wait", "number": number, "seconds": 0 if enough else 0.2, "collect": enough, "kill": kill}
            )
            if answer["exit"] is not None or enough:
                return Status(number, answer["exit"], str(answer["output"]), bool(answer["timed_out"]))

    def peek(self, number: int) -> Status | None:
        """The command's end, if it has come."""
        answer = self._ask({"do": "wait", "number": number, "seconds": 0, "collect": False, "kill": False})
        return None if answer["exit"] is None else Status(number, answer["exit"], answer["output"], answer["timed_out"])

    def run(self, command: str, timeout: float = 900) -> Status:
        return self.wait(self.start(command, timeout))

    def busy(self) -> bool:
        return self.alive and bool(self._ask({"do": "busy"})["busy"])

    def refusals(self) -> list[str]:
        return self._launch.proxy.take_refusals() if self._launch.proxy else []

    def read(self, path: str, limit: int) -> Iterator[bytes]:
        offset = 0
        while True:
            answer = self._ask({"do": "read", "path": path, "offset": offset, "size": _CHUNK})
            data = base64.b64decode(answer["data"])
            offset += len(data)
            if max(offset, answer["size"]) > limit:
                raise FileError(f"it is larger than {limit // 2**20} MB")
            yield data
            if offset >= answer["size"] or not data:
                return

    def write(self, path: str, content: bytes | Path) -> None:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
            append = False
            while (data := source.read(_CHUNK)) or not append:
                self._ask({"do": "write", "path": path, "data": base64.b64encode(data).decode(), "append": append})
                append = True

    def _kill(self) -> None:
        if self.alive:
            _end_tree(self._process.pid)
        self._process.wait()

    def discard(self) -> None:
        """Removes the Worker's tree and home, where they are not in its local folder. It ends the sandbox."""
        self._kill()
        self._launch.discard()

    def close(self) -> None:
        self._kill()
        for stream in (self._process.stdin, self._process.stdout):
            if stream:
                stream.close()
        self._release()

    def _release(self) -> None:
        if not self._errors.closed:
            self._errors.close()
            self._launch.end()
            if self._launch.proxy:
                self._launch.proxy.close()


def end_earlier(folder: Path) -> None:
    """Ends the sandbox of a run that lost its lease but is still alive, before another works in the same tree."""
    with contextlib.suppress(OSError, ValueError, psutil.Error):
        pid, started = (folder / "sandbox.pid").read_text().split()
        if abs(psutil.Process(int(pid)).create_time() - float(started)) < 0.05:
            _end_tree(int(pid))


def _end_tree(pid: int) -> None:
    with contextlib.suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (*root.children(recursive=True), root):
            with contextlib.suppress(psutil.Error):
                process.kill()
