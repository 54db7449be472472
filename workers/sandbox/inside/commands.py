"""Starts a sandbox's commands, collects their output, and ends those that go on for too long or write too much."""

from __future__ import annotations

import os
import select
import signal
import time
from contextlib import suppress

from workers.sandbox.inside.guard import NICENESS, Guard
from workers.sandbox.inside.processes import COMMAND_VARIABLE, signal_each

KEPT_OUTPUT = 1_000_000  # From each end of a command's output.
MOST_OUTPUT = 2**30
_LARGEST_PIPE = 2**20


class Command:
    def __init__(self, number: int, line: str, env: dict[str, str], timeout: float, attached: bool) -> None:
        """An `attached` command has this program's input and output, and only its errors are collected."""
        self.number, self.title = number, " ".join(line[:400].split())[:80]
        self.exit: int | None = None
        self.deadline, self.timed_out = time.monotonic() + timeout, False
        self.output, self.written, self._dropped = bytearray(), 0, 0
        self.ended_because = ""
        self.pipe, writer = os.pipe()
        try:
            self.pid = _spawn(line, {**env, COMMAND_VARIABLE: str(number)}, writer, attached)
        except (OSError, ValueError):
            os.close(self.pipe)
            raise
        finally:
            os.close(writer)

    def read(self) -> bool:
        """False once nothing can write any more. What is written after the command's end is thrown away."""
        data = os.read(self.pipe, _LARGEST_PIPE)
        self.written += len(data)
        if self.exit is None:
            self.output += data
            self._shorten(spare=KEPT_OUTPUT)
        return bool(data)

    def _shorten(self, spare: int) -> None:
        if (gap := len(self.output) - 2 * KEPT_OUTPUT) > spare:
            del self.output[KEPT_OUTPUT : KEPT_OUTPUT + gap]
            self._dropped += gap

    def take_output(self) -> bytes:
        self._shorten(spare=0)
        if self._dropped:
            self.output[KEPT_OUTPUT:KEPT_OUTPUT] = b"\n[%d bytes were not kept]\n" % self._dropped
        if self.ended_because and self.exit is not None:
            self.output += os.fsencode(f"\n[The command was ended, because {self.ended_because}.]\n")
            self.ended_because = ""
        taken, self.output, self._dropped = bytes(self.output), bytearray(), 0
        return taken


def _spawn(line: str, env: dict[str, str], output: int, attached: bool) -> int:
    """In a process group of its own. `nice` goes first, so that it never runs at the daemon's priority."""
    argv = ["/bin/bash" if os.path.exists("/bin/bash") else "/bin/sh", "-c", line]
    if nice := next(filter(os.path.exists, ("/usr/bin/nice", "/bin/nice")), None):
        argv = [nice, "-n", str(NICENESS), *argv]
    streams: list[tuple[object, ...]] = [(os.POSIX_SPAWN_DUP2, output, 2)]
    if not attached:
        streams += [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0), (os.POSIX_SPAWN_DUP2, output, 1)]
    ignored_by_python = (signal.SIGPIPE, signal.SIGXFSZ)
    return os.posix_spawn(argv[0], argv, env, file_actions=streams, setpgroup=0, setsigdef=ignored_by_python)


class Commands:
    def __init__(self, guard: Guard) -> None:
        self.started: dict[int, Command] = {}  # By number, from 1.
        self.running: dict[int, Command] = {}  # By process id.
        self.notices: list[str] = []  # About what a command left running behind it.
        self._guard = guard
        self._by_pipe: dict[int, Command] = {}
        self._exits, wake_up = os.pipe()  # Can be read once a child has ended.
        os.set_blocking(wake_up, False)
        signal.set_wakeup_fd(wake_up, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)

    def start(self, line: str, env: dict[str, str], timeout: float, attached: bool = False) -> Command:
        command = Command(len(self.started) + 1, line, env, timeout, attached)
        self.started[command.number] = self.running[command.pid] = self._by_pipe[command.pipe] = command
        self._guard.started(command.number, command.pid)
        return command

    def kill(self, command: Command) -> None:
        self._guard.end(command.number)
        if command.pid in self.running:  # The guard finds no process on a system without /proc.
            signal_each({-command.pid}, signal.SIGKILL)

    def kill_all(self) -> None:
        for command in self.running.values():
            self.kill(command)
        self._guard.end(None)

    def _explain(self, number: int, why: str) -> None:
        command = self.started.get(number)
        if command and command.exit is None:
            command.ended_because = why
        else:
            source = f"`{command.title}`" if command else "an earlier command"
            self.notices = [*self.notices[-9:], f"What {source} left running was ended, because {why}."]

    def poll(self, seconds: float, *also: int) -> bool:
        """Waits for something to happen, and deals with it. True if one of `also` can be read."""
        timed = [command for command in self.running.values() if not command.timed_out]
        due = min([self._guard.due, *(command.deadline for command in timed)])
        ready = readable([self._exits, *self._by_pipe, *also], min(seconds, due - time.monotonic()))
        ended = self._reap() if self._exits in ready else {}
        for command in timed:
            if command not in ended and command.deadline <= time.monotonic():
                command.timed_out = True
                self.kill(command)
        # A command's last output is in its pipe before it ends, but may have come after the wait above.
        for pipe in readable(list(self._by_pipe), 0):
            self._collect(self._by_pipe[pipe])
        if ended:
            self._guard.command_ended()
        if self._guard.due <= time.monotonic() and (excess := self._guard.check()):
            self._explain(*excess)
        for command, status in ended.items():
            command.exit = -os.WTERMSIG(status) if os.WIFSIGNALED(status) else os.WEXITSTATUS(status)
        return any(descriptor in ready for descriptor in also)

    def _collect(self, command: Command) -> None:
        if command.read() and command.written <= MOST_OUTPUT:
            return
        if command.written > MOST_OUTPUT:
            self.kill(command)
            self._explain(command.number, f"it wrote more than {MOST_OUTPUT // 2**20:,} MB of output")
        del self._by_pipe[command.pipe]
        os.close(command.pipe)

    def _reap(self) -> dict[Command, int]:
        """Orphans too, which is the duty of a namespace's first process."""
        os.read(self._exits, 4096)
        ended = {}
        with suppress(ChildProcessError):
            while (child := os.waitpid(-1, os.WNOHANG))[0]:
                if child[0] in self.running:
                    ended[self.running.pop(child[0])] = child[1]
        return ended


def readable(descriptors: list[int], seconds: float, event: int = select.POLLIN) -> list[int]:
    watch = select.poll()
    for descriptor in descriptors:
        watch.register(descriptor, event)
    return [descriptor for descriptor, _ in watch.poll(max(seconds, 0) * 1000)]
