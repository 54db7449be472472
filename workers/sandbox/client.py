"""A Worker's only way to run a command or touch a file: requests to the program in inside.py."""

import importlib.util
import io
import marshal
import threading
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from kernel.caller import Halted
from ports.sandbox import FileError, SandboxError, Status
from workers.sandbox.advice import advice_on
from workers.sandbox.channel import Channel
from workers.sandbox.launch import Launch
from workers.sandbox.layout import PROXY_SOCKET

_CHUNK = 2**20
_MARSHAL_VERSION = 4  # Every Python since 3.4 reads it.
_MODULES = ("processes", "memory_use", "disk_use", "guard", "inside")  # Each after those that it imports.
# Each module comes twice: as bytecode, in case that Python is like ours, and as source.
_BOOTSTRAP = """
import marshal, sys
alike = sys.modules["_frozen_importlib_external"].MAGIC_NUMBER == {magic!a}
for name, code, source in marshal.loads(sys.stdin.buffer.read({size})):
    module = sys.modules[name] = type(sys)(name)
    exec(marshal.loads(code) if alike else source, module.__dict__)
module.main()
"""
_UNKNOWN = "The outcome of what it was doing is unknown. The next call starts it again, with the same files"


@cache
def _program() -> bytes:
    """A line for the loader, and the modules that it then reads."""
    modules = []
    for name in _MODULES:
        source = Path(__file__).with_name(f"{name}.py").read_bytes()
        code = marshal.dumps(compile(source, f"{name}.py", "exec", optimize=2))
        modules.append((f"workers.sandbox.{name}", code, source))
    packed = marshal.dumps(modules, _MARSHAL_VERSION)
    return f"{_BOOTSTRAP.format(magic=importlib.util.MAGIC_NUMBER, size=len(packed))!a}\n".encode() + packed


def _request(operation: str, **arguments: Any) -> bytes:
    return marshal.dumps((operation, arguments), _MARSHAL_VERSION)


class SandboxClient:
    """Start it from a thread that outlives it: bubblewrap dies with the thread that made it."""

    def __init__(self, launch: Launch, folder: Path, halt: threading.Event) -> None:
        self._launch, self._halt, self._released = launch, halt, False
        self._last_output, self._has_notices = "", False
        self._advised: set[str] = set()
        try:
            self._channel = Channel(launch, folder)
        except OSError as error:
            self._release()
            raise SandboxError(f"the sandbox could not start: {error}") from None
        tree, env, memory = launch.tree, dict(launch.env), launch.memory
        try:
            if launch.prelude:
                there, _ = self._exchange(launch.prelude, launch.remedy)
                path = ":".join(filter(None, (env.get("PATH"), *there["path"])))
                tree, env, memory = there["tree"], {**there["env"], **env, "PATH": path}, there["memory"]
            set_up = _request(
                "set_up", tree=tree, env=env, inherit=launch.inherit, limits=dict(launch.limits), memory=memory,
                disk=launch.disk, ports=dict(launch.ports), proxy=PROXY_SOCKET,
            )  # fmt: skip
            self._exchange(_program() + set_up, launch.remedy)
        except SandboxError:
            self.close()
            raise

    @property
    def alive(self) -> bool:
        return self._channel.alive

    def _exchange(self, request: bytes, advice: str) -> tuple[dict[str, Any], bytes]:
        try:
            return self._channel.exchange(request)
        except OSError as error:
            raise SandboxError(f"the sandbox failed: {error}. {advice}".strip()) from None

    def _ask(self, operation: str, **arguments: Any) -> tuple[dict[str, Any], bytes]:
        facts, body = self._exchange(_request(operation, **arguments), _UNKNOWN)
        if "error" in facts:
            raise FileError(body.decode(errors="replace"))
        return facts, body

    def start(self, command: str, timeout: float) -> int:
        return int(self._ask("start", line=command, timeout=timeout)[0]["number"])

    def _look(self, number: int, seconds: float, collect: bool = False, kill: bool = False) -> Status:
        facts, output = self._ask("wait", number=number, seconds=seconds, collect=collect, kill=kill)
        self._last_output, self._has_notices = output.decode(errors="replace"), bool(facts["notices"])
        return Status(number, facts["exit"], self._last_output, bool(facts["timed_out"]))

    def wait(self, number: int, until: Callable[[], bool] = lambda: False, kill: bool = False) -> Status:
        """Waits for the command's end, or for `until`. The output is what is new since the last look."""
        while not self._halt.is_set():
            enough = until()
            status = self._look(number, 0 if enough else 0.2, enough, kill)
            if status.exit is not None or enough:
                return status
        raise Halted

    def peek(self, number: int) -> Status | None:
        """The command's end, if it has come."""
        status = self._look(number, 0)
        return None if status.exit is None else status

    def run(self, command: str, timeout: float = 900) -> Status:
        return self.wait(self.start(command, timeout))

    def busy(self) -> bool:
        return self.alive and bool(self._ask("busy")[0]["busy"])

    def refusals(self) -> list[str]:
        """What was refused or ended since the last call. Else advice on the latest output, which is given once."""
        ended = self._ask("notices")[1].decode(errors="replace").split("\0") if self._has_notices else []
        self._has_notices = False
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
            facts, data = self._ask("read", path=path, offset=offset, size=_CHUNK)
            offset += len(data)
            if max(offset, facts["size"]) > limit:
                raise FileError(f"it is larger than {limit // 2**20} MB")
            yield data
            if offset >= facts["size"] or not data:
                return

    def write(self, path: str, content: bytes | Path) -> None:
        with content.open("rb") if isinstance(content, Path) else io.BytesIO(content) as source:
            append = False
            while (data := source.read(_CHUNK)) or not append:
                self._ask("write", path=path, data=data, append=append)
                append = True

    def locate(self, path: str) -> tuple[str, bool]:
        """Where a path leads through any links, relative to the tree, and whether something is there."""
        facts, real = self._ask("locate", path=path)
        return real.decode(errors="replace"), bool(facts["exists"])

    def replace(self, path: str, content: bytes) -> None:
        """Writes all of `content` or nothing. The file keeps its mode and its links."""
        self._ask("replace", path=path, data=content)

    def listen(self, address: str, port: int, target: str) -> None:
        """Connections to that address inside lead through the proxy to `target`."""
        self._ask("listen", address=address, port=port, target=target)

    def hand_over(self, command: str) -> tuple[int, int]:
        """Gives the sandbox to one command, and returns its input and output. No request can follow."""
        self._ask("hand_over", line=command)
        return self._channel.pipes

    @property
    def innermost_pid(self) -> int:
        return self._channel.innermost_pid

    def last_words(self) -> str:
        return self._channel.last_words()

    def discard(self) -> None:
        """Removes the Worker's tree and home, where they are not in its local folder. It ends the sandbox."""
        self._channel.kill()
        self._launch.discard()

    def close(self) -> None:
        self._channel.close()
        self._release()

    def _release(self) -> None:
        if not self._released:
            self._released = True
            self._launch.end()
            if self._launch.proxy:
                self._launch.proxy.close()
