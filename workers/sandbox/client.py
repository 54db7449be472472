"""The Sandbox of every kind: it starts a Launch, and sends requests to the program in inside/."""

import io
import marshal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from kernel.models.caller import Halted
from ports.sandbox import FileError, Sandbox, SandboxError, Status
from workers.sandbox.advice import advice_on
from workers.sandbox.channel import Channel
from workers.sandbox.launch import MARSHAL_VERSION, Launch, program
from workers.sandbox.layout import LIMITS, PROXY_SOCKET

_CHUNK = 2**20
_MODULES = ("processes", "memory", "disk", "guard", "commands", "ports", "server")
_UNKNOWN = "The outcome of what it was doing is unknown. The next call starts it again, with the same files"


def _request(operation: str, **arguments: Any) -> bytes:
    return marshal.dumps((operation, arguments), MARSHAL_VERSION)


class SandboxClient(Sandbox):
    """Start it from a thread that outlives it: bubblewrap dies with the thread that made it."""

    def __init__(self, launch: Launch, folder: Path, halt: threading.Event) -> None:
        self._launch, self._halt, self._last_output = launch, halt, ""
        self._advised: set[str] = set()
        with ExitStack() as closing:
            if launch.proxy:
                closing.callback(launch.proxy.close)
            closing.callback(launch.end)
            try:
                self.channel = Channel(launch, folder)
            except OSError as error:
                raise SandboxError(f"the sandbox could not start: {error}") from None
            closing.callback(self.channel.close)
            self._set_up(launch)
            self._closing = closing.pop_all()

    def _set_up(self, launch: Launch) -> None:
        tree, env, memory = launch.tree, dict(launch.env), launch.memory
        if launch.prelude:
            there, _ = self._exchange(launch.prelude, launch.remedy)
            path = ":".join(filter(None, (env.get("PATH"), *there["path"])))
            tree, env, memory = there["tree"], {**there["env"], **env, "PATH": path}, there["memory"]
        server = program(*(f"workers.sandbox.inside.{name}" for name in _MODULES), oldest_minor=8)
        limits = {"memory": memory, "disk": launch.disk, "confined": launch.proxy is not None}
        self._exchange(server + _request("set_up", tree=tree, env=env, inherit=launch.inherit, **limits), launch.remedy)
        if launch.proxy:
            self.ask("set_limits", limits=LIMITS)
            for port, target in launch.proxy.loopback_ports().items():
                self.listen("127.0.0.1", port, target)

    def _exchange(self, request: bytes, advice: str) -> tuple[dict[str, Any], bytes]:
        try:
            return self.channel.exchange(request)
        except OSError as error:
            raise SandboxError(f"the sandbox failed: {error}. {advice}".strip()) from None

    def ask(self, operation: str, **arguments: Any) -> tuple[dict[str, Any], bytes]:
        facts, body = self._exchange(_request(operation, **arguments), _UNKNOWN)
        if "error" in facts:
            raise FileError(body.decode(errors="replace"))
        return facts, body

    @property
    def alive(self) -> bool:
        return self.channel.alive

    def run(self, command: str, timeout: float = 900) -> Status:
        return self.wait(self.start(command, timeout))

    def start(self, command: str, timeout: float) -> int:
        return int(self.ask("start", line=command, timeout=timeout)[0]["number"])

    def wait(self, number: int, until: Callable[[], bool] = lambda: False, kill: bool = False) -> Status:
        while not self._halt.is_set():
            enough = until()
            status = self._status(number, 0 if enough else 0.2, enough, kill)
            if status.exit is not None or enough:
                return status
        raise Halted

    def peek(self, number: int) -> Status | None:
        status = self._status(number, 0)
        return None if status.exit is None else status

    def _status(self, number: int, seconds: float, collect: bool = False, kill: bool = False) -> Status:
        facts, output = self.ask("wait", number=number, seconds=seconds, collect=collect, kill=kill)
        self._last_output = output.decode(errors="replace")
        return Status(number, facts.get("exit"), self._last_output, bool(facts["timed_out"]))

    def busy(self) -> bool:
        return self.alive and bool(self.ask("busy")[0]["busy"])

    def refusals(self) -> list[str]:
        ended = list(filter(None, self.ask("notices")[1].decode(errors="replace").split("\0")))
        if self._launch.proxy is None:
            return ended
        if refused := [*ended, *self._launch.proxy.take_refusals()]:
            return refused
        advice = [text for text in advice_on(self._last_output) if text not in self._advised]
        self._advised.update(advice)
        return advice

    def read(self, path: str, limit: int) -> Iterator[bytes]:
        offset = 0
        while True:
            facts, data = self.ask("read", path=path, offset=offset, size=_CHUNK)
            offset += len(data)
            if max(offset, facts["size"]) > limit:
                raise FileError(f"it is larger than {limit // 2**20} MB")
            yield data
            if offset >= facts["size"] or not data:
                return

    def write(self, path: str, content: bytes | Path) -> None:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
            self.ask("write", path=path, data=source.read(_CHUNK), append=False)
            while data := source.read(_CHUNK):
                self.ask("write", path=path, data=data, append=True)

    def replace(self, path: str, content: bytes) -> None:
        self.ask("replace", path=path, data=content)

    def locate(self, path: str) -> tuple[str, bool]:
        facts, real = self.ask("locate", path=path)
        return real.decode(errors="replace"), bool(facts["exists"])

    def listen(self, address: str, port: int, target: str) -> None:
        """Connections to that address inside lead to the proxy, and with a `target` through it to that."""
        self.ask("listen", address=address, port=port, target=target, proxy=PROXY_SOCKET)

    def close(self) -> None:
        self._closing.close()

    def discard(self) -> None:
        self.close()
        self._launch.discard()
