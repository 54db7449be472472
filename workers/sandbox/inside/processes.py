"""The processes of a sandbox, as Linux shows them in /proc.

A process can end at any moment, so whatever cannot be read counts as empty. Only a lack of descriptors is an error,
which ends the sandbox: it must not go on unwatched.
"""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress

COMMAND_VARIABLE = "SPOLA_COMMAND"  # Holds a command's number, for its processes that have left their parent.
_FORKED_WITHOUT_EXEC = 0x40
_PR_SET_CHILD_SUBREAPER = 36


def call_libc(function: str, *arguments: int) -> None:
    """Does nothing in a Python that was installed without ctypes."""
    with suppress(ImportError):
        import ctypes

        getattr(ctypes.CDLL(None), function)(*map(ctypes.c_long, arguments))


def adopt_orphans() -> None:
    """A process that leaves its parent then stays among this one's descendants."""
    call_libc("prctl", _PR_SET_CHILD_SUBREAPER, 1)


def read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read()
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise
        return b""


def _numbers_in(folder: str) -> list[int]:
    try:
        return [int(name) for name in os.listdir(folder) if name.isdigit()]
    except OSError as error:
        if error.errno == errno.EMFILE:
            raise
        return []


def files_below(top: str, device: int | None = None) -> Iterator[tuple[str, os.stat_result]]:
    """Folders too. It follows no link, and with a `device` leaves out what is mounted below."""
    pending = [top]
    while pending:
        with suppress(OSError):
            for entry in list(os.scandir(pending.pop())):
                with suppress(OSError):
                    file = entry.stat(follow_symlinks=False)
                    if device in (None, file.st_dev):
                        yield entry.path, file
                        pending += [entry.path] if stat.S_ISDIR(file.st_mode) else []


def sizes_in(path: str) -> dict[str, int]:
    """The lines that have the form `Name: 12 kB`, in bytes."""
    lines = (line.split() for line in read(path).splitlines() if line.endswith(b" kB"))
    return {words[0][:-1].decode(): int(words[1]) * 1024 for words in lines if len(words) == 3 and words[1].isdigit()}


def _stat_fields(folder: str) -> list[bytes]:
    return read(f"{folder}/stat").rpartition(b")")[2].split()


class Process:
    def __init__(self, pid: int, fields: list[bytes]) -> None:
        self.pid, self._state, self._threads = pid, fields[0], int(fields[17])
        self.parent, self.group, self.session = map(int, fields[1:4])
        self.only_forked = bool(int(fields[6]) & _FORKED_WITHOUT_EXEC)
        self.folder = f"/proc/{pid}"
        if self._state == b"Z" and self._threads > 1:  # Its first thread has ended, and shows nothing.
            self.folder += f"/task/{max(set(_numbers_in(f'{self.folder}/task')) - {pid}, default=pid)}"

    def busy_threads(self) -> int:
        if self._threads == 1:
            return int(self._state == b"R")
        tasks = f"/proc/{self.pid}/task"
        return sum(_stat_fields(f"{tasks}/{thread}")[:1] == [b"R"] for thread in _numbers_in(tasks))

    def open_files(self) -> list[tuple[str, os.stat_result]]:
        found = []
        for descriptor in _numbers_in(f"{self.folder}/fd"):
            link = f"{self.folder}/fd/{descriptor}"
            with suppress(OSError):
                if (name := os.readlink(link)).startswith("/") and stat.S_ISREG((facts := os.stat(link)).st_mode):
                    found.append((name, facts))
        return found

    def bytes_written(self) -> int:
        count = read(f"{self.folder}/io").partition(b"\nwrite_bytes:")[2].split()
        return int(count[0]) if count else 0

    def marked_command(self) -> int:
        variables = b"\0" + read(f"{self.folder}/environ")
        number = variables.partition(f"\0{COMMAND_VARIABLE}=".encode())[2].partition(b"\0")[0]
        return int(number[:9]) if number.isdigit() else 0


def descendants() -> list[Process]:
    """All below this process, each after its parent."""
    own = os.getpid()
    children: dict[int, list[Process]] = {}
    for pid in _numbers_in("/proc"):
        if pid != own and (fields := _stat_fields(f"/proc/{pid}")):
            process = Process(pid, fields)
            children.setdefault(process.parent, []).append(process)
    found = children.pop(own, [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def commands_of(processes: list[Process], by_group: dict[int, int]) -> dict[int, int]:
    """The number of the command that started each process, or 0 where that cannot be told."""
    found: dict[int, int] = {}
    for process in processes:
        found[process.pid] = by_group.get(process.group) or found.get(process.parent) or process.marked_command()
    return found


def signal_each(targets: set[int], number: int) -> None:
    for target in targets:
        with suppress(OSError):
            os.kill(target, number)
