"""The program that runs inside a sandbox. It takes one request at a time, in the form that channel.py describes.

It is handed to whatever Python 3.8 or later the sandbox has, so of Spola's it imports only the modules that
environment.py sends with it. Every run waits for its start, so they all do without json, subprocess, threading, socket
and contextlib, which would triple that.
"""

# ruff: noqa: SIM105
from __future__ import annotations

import _socket
import _thread
import marshal
import os
import resource
import select
import stat
import sys
import time

from workers.sandbox.guard import NICENESS, Guard
from workers.sandbox.processes import COMMAND_VARIABLE, descendants, numbers_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    import signal
    from typing import Any

    Answer = tuple[dict[str, int | None], bytes]
else:
    import _signal as signal

KEPT_OUTPUT = 1_000_000  # From each end of a command's output.
MOST_OUTPUT = 2**30
REQUESTS = 0
FULLEST_PIPE = 2**20
MOST_DESCRIPTORS = 800  # Of the usual 1,024. Further connections wait, because the guard needs some too.


class Command:
    def __init__(self, number: int, line: str, env: dict[str, str], timeout: float, attached: bool) -> None:
        """An `attached` command has this program's input and output, and only its errors are collected."""
        self.number, self.title = number, " ".join(line[:400].split())[:80]
        self.exit: int | None = None
        self.deadline, self.timed_out = time.monotonic() + timeout, False
        self.output, self.dropped, self.written = bytearray(), 0, 0
        self.ended_because = ""
        shell = "/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh"
        self.pipe, writer = os.pipe()
        streams: list[Any] = [(os.POSIX_SPAWN_DUP2, writer, 2)]
        if not attached:
            streams += [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, writer, 1)]
        try:
            self.pid = spawn([shell, "-c", line], {**env, COMMAND_VARIABLE: str(number)}, streams)
        except (OSError, ValueError):
            os.close(self.pipe)
            raise
        finally:
            os.close(writer)

    def listen(self) -> bool:
        """False once nothing can write any more. What strays write after the command's end is thrown away."""
        data = os.read(self.pipe, FULLEST_PIPE)
        self.written += len(data)
        if self.exit is None:
            self.output += data
            self.shorten(spare=KEPT_OUTPUT)
        return bool(data)

    def shorten(self, spare: int) -> None:
        if (gap := len(self.output) - 2 * KEPT_OUTPUT) > spare:
            del self.output[KEPT_OUTPUT : KEPT_OUTPUT + gap]
            self.dropped += gap

    def take_output(self) -> bytes:
        self.shorten(spare=0)
        if self.dropped:
            self.output[KEPT_OUTPUT:KEPT_OUTPUT] = b"\n[%d bytes were not kept]\n" % self.dropped
        if self.ended_because and self.exit is not None:
            self.output += os.fsencode(f"\n[The command was ended, because {self.ended_because}.]\n")
            self.ended_because = ""
        taken, self.output, self.dropped = bytes(self.output), bytearray(), 0
        return taken


def spawn(argv: list[str], env: dict[str, str], streams: list[Any]) -> int:
    """In a process group of its own. `nice` goes first, so that not even its first instruction outranks the daemon."""
    for nice in ("/usr/bin/nice", "/bin/nice"):
        if os.path.exists(nice):
            argv = [nice, "-n", str(NICENESS), *argv]
            break
    return os.posix_spawn(
        argv[0], argv, env, file_actions=streams, setpgroup=0, setsigdef=(signal.SIGPIPE, signal.SIGXFSZ)
    )


class Commands:
    def __init__(self, guard: Guard) -> None:
        self.guard = guard
        self.started: list[Command] = []  # A command's number is its place here, from 1.
        self.notices: list[str] = []  # About what a command left running behind it.
        self.running: dict[int, Command] = {}  # By process id.
        self.heard: dict[int, Command] = {}  # By pipe.
        self.deaths, bell = os.pipe()
        os.set_blocking(bell, False)
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def start(self, line: str, env: dict[str, str], timeout: float, attached: bool = False) -> Command:
        self.started.append(command := Command(len(self.started) + 1, line, env, timeout, attached))
        self.running[command.pid] = self.heard[command.pipe] = command
        self.guard.started(command.number, command.pid)
        return command

    def kill(self, command: Command) -> None:
        self.guard.end(command.number)
        if command.pid in self.running:  # The guard finds no process on a system without /proc.
            try:
                os.killpg(command.pid, signal.SIGKILL)
            except OSError:
                pass

    def explain(self, number: int, why: str) -> None:
        command = self.started[number - 1] if 0 < number <= len(self.started) else None
        if command and command.exit is None:
            command.ended_because = why
        else:
            source = f"`{command.title}`" if command else "an earlier command"
            self.notices = [*self.notices[-9:], f"What {source} left running was ended, because {why}."]

    def tend(self, seconds: float, *also: int) -> bool:
        """Waits for something to happen, and deals with it. True if one of `also` can be read."""
        for command in self.running.values():
            if not command.timed_out and (left := command.deadline - time.monotonic()) < seconds:
                seconds = max(left, 0)
                if left <= 0:
                    command.timed_out = True
                    self.kill(command)
        seconds = min(seconds, max(self.guard.due - time.monotonic(), 0))
        ready = readable([self.deaths, *self.heard, *also], seconds)
        ended = self.reap() if self.deaths in ready else {}
        # A command's last words are in its pipe before it ends, but perhaps were not yet when we looked.
        for pipe in readable(list(self.heard), 0) if ended else self.heard.keys() & ready:
            if not (command := self.heard[pipe]).listen() or command.written > MOST_OUTPUT:
                if command.written > MOST_OUTPUT:
                    self.kill(command)
                    self.explain(command.number, f"it wrote more than {MOST_OUTPUT // 2**20:,} MB of output")
                del self.heard[pipe]
                os.close(pipe)
        if ended:
            self.guard.command_ended()
        if self.guard.due <= time.monotonic() and (excess := self.guard.look()):
            self.explain(*excess)
        for command, status in ended.items():
            command.exit = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        return any(descriptor in ready for descriptor in also)

    def reap(self) -> dict[Command, int]:
        """Orphans too, which is the duty of a namespace's first process."""
        os.read(self.deaths, 4096)
        ended = {}
        try:
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] in self.running:
                    ended[self.running.pop(child[0])] = child[1]
        except ChildProcessError:
            pass
        return ended


def readable(descriptors: list[int], seconds: float) -> list[int]:
    watch = select.poll()
    for descriptor in descriptors:
        watch.register(descriptor, select.POLLIN)
    return [descriptor for descriptor, _ in watch.poll(seconds * 1000)]


class Server:
    """Its first request is `set_up`."""

    successor: str | None = None  # The command that takes over the input and output.

    def set_up(
        self, tree: str, env: dict[str, str], inherit: bool, limits: dict[str, int], memory: int, disk: int,
        ports: dict[int, str], proxy: str,
    ) -> Answer:  # fmt: skip
        self.tree, self.env, self.proxy = tree, env, proxy
        if inherit:
            self.env = {**os.environ, **env, "PATH": ":".join(filter(None, (env["PATH"], os.environ.get("PATH"))))}
        self.commands = Commands(Guard(memory, disk, [tree, self.env["HOME"]], confined=bool(ports)))
        for name, limit in limits.items():
            try:
                resource.setrlimit(getattr(resource, name), (limit, limit))
            except (ValueError, OSError):
                pass
        for port, target in ports.items():
            self.listen("127.0.0.1", port, target)
        return {}, b""

    def listen(self, address: str, port: int, target: str) -> Answer:
        forward((address, port), target, self.proxy)
        return {}, b""

    def hand_over(self, line: str) -> Answer:
        self.successor = line
        return {}, b""

    def attend(self, line: str) -> None:
        """Runs the successor until it ends or the host hangs up. It starts once the host has read our last answer."""
        readable([REQUESTS], 3600)
        os.chdir(self.tree)
        command = self.commands.start(line, self.env, float("inf"), attached=True)
        hang_up = select.poll()
        hang_up.register(REQUESTS, select.POLLHUP)
        while command.exit is None and not hang_up.poll(0):
            self.commands.tend(1)
            sys.stderr.buffer.write(command.take_output())
            sys.stderr.buffer.flush()

    def offer_python(self) -> None:
        """Debian and its kin have only `python3`, and `python` is what a model and many scripts try first."""
        places = self.env.get("PATH", "").split(":")
        if not any(os.path.exists(f"{place}/python") for place in places):
            found = [f"{place}/python3" for place in places if os.path.exists(f"{place}/python3")]
            link = self.resolve("~/.spola/bin/python")
            self.env["PATH"] = ":".join([*places, os.path.dirname(link)])
            try:
                os.makedirs(os.path.dirname(link), exist_ok=True)
                if os.path.lexists(link):
                    os.unlink(link)
                os.symlink(found[0], link)
            except (OSError, IndexError):
                pass

    def start(self, line: str, timeout: float) -> Answer:
        if not self.commands.started:
            self.offer_python()
        os.makedirs(self.resolve("~/.spola"), exist_ok=True)
        os.chdir(self.tree)
        return {"number": self.commands.start(line, self.env, timeout).number}, b""

    def wait(self, number: int, seconds: float, collect: bool, kill: bool) -> Answer:
        command = self.commands.started[number - 1]
        if kill and command.exit is None:
            self.commands.kill(command)
            seconds = 2
        deadline = time.monotonic() + seconds
        while command.exit is None:
            self.commands.tend(max(deadline - time.monotonic(), 0))
            if time.monotonic() >= deadline:
                break
        output = command.take_output() if collect or command.exit is not None else b""
        return {"exit": command.exit, "timed_out": command.timed_out, "notices": len(self.commands.notices)}, output

    def notices(self) -> Answer:
        taken, self.commands.notices = self.commands.notices, []
        return {}, "\0".join(taken).encode(errors="replace")

    def busy(self) -> Answer:
        """What a command left running behind it counts too."""
        return {"busy": bool(self.commands.running or descendants())}, b""

    def read(self, path: str, offset: int, size: int) -> Answer:
        with open(self.open_regular(path, os.O_RDONLY), "rb") as file:
            file.seek(offset)
            return {"size": os.fstat(file.fileno()).st_size}, file.read(size)

    def write(self, path: str, data: bytes, append: bool) -> Answer:
        os.makedirs(os.path.dirname(self.resolve(path)), exist_ok=True)
        with open(
            self.open_regular(path, os.O_WRONLY | os.O_CREAT | (os.O_APPEND if append else os.O_TRUNC)), "wb"
        ) as file:
            file.write(data)
        return {}, b""

    def locate(self, path: str) -> Answer:
        real = os.path.realpath(self.resolve(path))
        return {"exists": os.path.lexists(real)}, os.fsencode(os.path.relpath(real, os.path.realpath(self.tree)))

    def replace(self, path: str, data: bytes) -> Answer:
        """The content is stored beside the file first, so a full disk leaves the file as it was."""
        real = os.path.realpath(self.resolve(path))
        before = None
        if os.path.lexists(real):
            os.close(self.open_regular(real, os.O_WRONLY))
            before = os.stat(real)
        os.makedirs(os.path.dirname(real), exist_ok=True)
        spare = os.path.join(os.path.dirname(real), f".spola-{os.urandom(6).hex()}")
        try:
            with open(spare, "xb") as file:
                file.write(data)
            if before and before.st_nlink > 1:  # A rename would part it from its other names.
                os.unlink(spare)
                with open(real, "r+b") as linked:
                    linked.write(data)
                    linked.truncate()
            else:
                if before:
                    os.chmod(spare, stat.S_IMODE(before.st_mode))
                os.rename(spare, real)
        finally:
            if os.path.lexists(spare):
                os.unlink(spare)
        return {}, b""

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

    def answer(self, operation: str, arguments: dict[str, Any]) -> bytes:
        try:
            facts, body = getattr(self, operation)(**arguments)
        except (OSError, ValueError) as error:
            facts, body = {"error": True}, (getattr(error, "strerror", None) or str(error)).encode(errors="replace")
        head = "".join(f', "{name}": {"null" if value is None else int(value)}' for name, value in facts.items())
        return b'{"length": %d%s}\n%s' % (len(body), head.encode(), body)


def forward(place: tuple[str, int], target: str, proxy: str) -> None:
    """Carries a local port to the host's proxy, the sandbox's only way out; with a `target`, through to that."""

    def carry(source: _socket.socket, sink: _socket.socket) -> None:
        try:
            try:
                while data := source.recv(65536):
                    sink.sendall(data)
            finally:
                sink.shutdown(_socket.SHUT_WR)
        except OSError:
            pass

    def join(client: _socket.socket) -> None:
        """Each socket closes when the last thread lets go of it."""
        try:
            host = _socket.socket(_socket.AF_UNIX)
            host.connect(proxy)
            if target:
                host.sendall(f"CONNECT {target} HTTP/1.1\r\n\r\n".encode())
                host.recv(len(b"HTTP/1.1 200 OK\r\n\r\n"), _socket.MSG_WAITALL)
            _thread.start_new_thread(carry, (client, host))
        except (OSError, RuntimeError):
            return
        carry(host, client)

    def accept(listener: Any) -> None:
        while True:
            try:
                if len(numbers_in("/proc/self/fd")) > MOST_DESCRIPTORS:
                    raise RuntimeError
                _thread.start_new_thread(join, (_socket.socket(fileno=listener._accept()[0]),))
            except (OSError, RuntimeError):  # No descriptor or thread is left, until a connection ends.
                time.sleep(0.1)

    try:
        listener = _socket.socket()
        listener.bind(place)
        listener.listen(256)
    except OSError:
        return
    _thread.start_new_thread(accept, (listener,))


def main() -> None:
    # The kernel spares a namespace's first process every signal that it has no handler for, `pkill python` included.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    _thread.stack_size(256 * 1024)
    server = Server()

    def serve() -> None:
        sys.stdout.buffer.write(server.answer(*marshal.load(sys.stdin.buffer)))
        sys.stdout.buffer.flush()

    serve()
    try:
        while server.successor is None:
            if server.commands.tend(3600, REQUESTS):
                serve()
        server.attend(server.successor)
    except EOFError:
        pass
    finally:
        for command in server.commands.running.values():
            server.commands.kill(command)
        server.commands.guard.end(None)
