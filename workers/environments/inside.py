"""The program that runs inside a sandbox: it takes one JSON request a line, and answers each with one.

It is handed to whatever Python 3.8 or later the sandbox has, so it imports nothing of Spola's.
"""

from __future__ import annotations

import binascii
import contextlib
import json
import os
import resource
import signal
import stat
import subprocess
import sys
import threading
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    import socket
    from typing import Any

KEPT_OUTPUT = 1_000_000  # From each end of a command's output.


class Command:
    def __init__(self, line: str, log: str, tree: str, env: dict[str, str], timeout: float) -> None:
        self.log, self.offset, self.timed_out = log, 0, False
        self.ended = threading.Event()
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        with open(log, "wb") as output:
            self.process = subprocess.Popen(
                [shell, "-c", line], cwd=tree, env=env, stdin=subprocess.DEVNULL, stdout=output, stderr=output,
                start_new_session=True,
            )  # fmt: skip
        self.deadline = time.monotonic() + timeout
        threading.Thread(target=self.await_end, daemon=True).start()

    def await_end(self) -> None:
        self.process.wait()
        self.ended.set()

    def kill(self) -> None:
        with contextlib.suppress(OSError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.ended.wait(2)

    def new_output(self) -> str:
        try:
            with open(self.log, "rb") as output:
                size = os.fstat(output.fileno()).st_size
                output.seek(self.offset)
                data = output.read(min(size - self.offset, KEPT_OUTPUT))
                gap = size - output.tell() - KEPT_OUTPUT
                if gap > 0:
                    output.seek(gap, 1)
                    data += b"\n[%d bytes were not kept]\n" % gap
                data += output.read(max(size - output.tell(), 0))
                self.offset = size
        except (OSError, ValueError):
            return ""
        return data.decode(errors="replace")


class Server:
    def __init__(self, setup: dict[str, Any]) -> None:
        self.tree, self.env = setup["tree"], setup["env"]
        if setup["inherit"]:
            path = ":".join(filter(None, (self.env["PATH"], os.environ.get("PATH"))))
            self.env = {**os.environ, **self.env, "PATH": path}
        self.logs = os.path.join(self.env["HOME"], ".spola", "logs")
        self.commands: dict[int, Command] = {}
        for name, limit in setup["limits"].items():
            with contextlib.suppress(ValueError, OSError):
                resource.setrlimit(getattr(resource, name), (limit, limit))
        for port, target in setup["forward"]:
            forward(port, target, setup["proxy"])

    def start(self, line: str, timeout: float) -> dict[str, Any]:
        number = max(self.commands, default=0) + 1
        os.makedirs(self.logs, exist_ok=True)
        self.commands[number] = Command(line, os.path.join(self.logs, str(number)), self.tree, self.env, timeout)
        return {"number": number}

    def wait(self, number: int, seconds: float, collect: bool, kill: bool) -> dict[str, Any]:
        command = self.commands[number]
        if kill:
            command.kill()
        ended = command.ended.wait(seconds)
        output = command.new_output() if ended or collect else ""
        if ended:
            with contextlib.suppress(OSError):
                os.unlink(command.log)
        return {"exit": command.process.returncode if ended else None, "output": output, "timed_out": command.timed_out}

    def busy(self) -> dict[str, Any]:
        """As the first process of its own namespace, it also sees what a command left running behind it."""
        strays = os.getpid() == 1 and any(name.isdigit() and name != "1" for name in os.listdir("/proc"))
        return {"busy": strays or any(not command.ended.is_set() for command in self.commands.values())}

    def read(self, path: str, offset: int, size: int) -> dict[str, Any]:
        with os.fdopen(self.open_regular(path, os.O_RDONLY), "rb") as file:
            file.seek(offset)
            return {"data": binascii.b2a_base64(file.read(size)).decode(), "size": os.fstat(file.fileno()).st_size}

    def write(self, path: str, data: str, append: bool) -> dict[str, Any]:
        os.makedirs(os.path.dirname(self.resolve(path)), exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)
        with os.fdopen(self.open_regular(path, flags), "wb") as file:
            file.write(binascii.a2b_base64(data))
        return {}

    def resolve(self, path: str) -> str:
        return os.path.join(self.tree, self.env["HOME"] + path[1:] if path.startswith("~/") else path)

    def open_regular(self, path: str, flags: int) -> int:
        """A pipe or a device would block this process for good."""
        descriptor = os.open(self.resolve(path), flags | os.O_NONBLOCK, 0o666)
        mode = os.fstat(descriptor).st_mode
        if not stat.S_ISREG(mode):
            os.close(descriptor)
            raise ValueError("it is a folder" if stat.S_ISDIR(mode) else "it is not a regular file")
        return descriptor

    def tend(self) -> None:
        """Ends overdue commands, and reaps orphans, which is the duty of a namespace's first process."""
        while True:
            time.sleep(0.2)
            live = [command for command in list(self.commands.values()) if not command.ended.is_set()]
            for command in live:
                if time.monotonic() > command.deadline:
                    command.timed_out = True
                    command.kill()
            with self.lock:
                ours = {command.process.pid for command in self.commands.values() if not command.ended.is_set()}
                for name in os.listdir("/proc") if os.getpid() == 1 else ():
                    if name.isdigit() and int(name) not in ours:
                        with contextlib.suppress(OSError):
                            os.waitpid(int(name), os.WNOHANG)

    lock = threading.Lock()

    def answer(self, request: dict[str, Any]) -> dict[str, Any]:
        operation = request.pop("do")
        try:
            with self.lock if operation == "start" else contextlib.nullcontext():
                answer: dict[str, Any] = getattr(self, operation)(**request)
        except (OSError, ValueError) as error:
            return {"error": getattr(error, "strerror", None) or str(error)}
        return answer


def forward(port: int, target: str | None, proxy: str) -> None:
    """Carries a local port to the host's proxy, the sandbox's only way out; with a `target`, through to that."""
    import socket

    def carry(source: socket.socket, sink: socket.socket) -> None:
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def join(client: socket.socket) -> None:
        with client, socket.socket(socket.AF_UNIX) as host, contextlib.suppress(OSError):
            host.connect(proxy)
            if target:
                host.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
                host.recv(len(b"HTTP/1.1 200 OK\r\n\r\n"), socket.MSG_WAITALL)
            threading.Thread(target=carry, args=(client, host), daemon=True).start()
            carry(host, client)

    def accept(listener: socket.socket) -> None:
        while True:
            threading.Thread(target=join, args=(listener.accept()[0],), daemon=True).start()

    with contextlib.suppress(OSError):
        threading.Thread(
            target=accept, args=(socket.create_server(("127.0.0.1", port), backlog=256),), daemon=True
        ).start()


def main() -> None:
    # The kernel spares a namespace's first process every signal that it has no handler for, `pkill python` included.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    threading.stack_size(256 * 1024)
    server = Server(json.loads(sys.stdin.buffer.readline()))
    threading.Thread(target=server.tend, daemon=True).start()
    try:
        print("{}", flush=True)
        for line in sys.stdin.buffer:
            print(json.dumps(server.answer(json.loads(line))), flush=True)
    finally:
        for command in server.commands.values():
            if not command.ended.is_set():
                command.kill()


if __name__ == "__main__":
    main()
