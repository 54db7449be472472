"""Enforces a sandbox's limits on memory, disk, processes and CPU.

It needs no cgroup: it looks at the processes several times a second, and ends the command that has gone past a limit.
"""

from __future__ import annotations

import os
import signal
import sys
import time
from contextlib import suppress

from workers.sandbox.inside.processes import (
    Process,
    adopt_orphans,
    call_libc,
    commands_of,
    descendants,
    read,
    signal_each,
)
from workers.sandbox.inside.usage import NO_PROCESS, DiskUse, MemoryUse

MOST_PROCESSES = 1024
# A command starts below the daemon, with room to go lower than the commands of other Workers.
NICENESS, _NICENESS_WHEN_BUSY = 10, 19
_SHORTEST_PAUSE, _USUAL_PAUSE, _LONGEST_PAUSE = 0.025, 0.2, 1.0
_FASTEST_GROWTH = 8 * 2**30  # Bytes a second.
_PR_SET_DUMPABLE = 4
_MOST_ROUNDS = 20


class Guard:
    def __init__(self, memory: int, disk: int, folders: list[str], confined: bool) -> None:
        self.due = float("inf")  # When to call `check`.
        self._limit, self._memory, self._disk = memory, MemoryUse(confined, folders), DiskUse(folders, disk)
        self._by_group: dict[int, int] = {}
        self._newest, self._files_before_newest = 0, 0
        self._dying: set[int] = set()
        if sys.platform == "linux":
            # Commands inherit it. If the whole machine runs out of memory, the kernel ends them before anything else.
            _write("/proc/self/oom_score_adj", "1000")
            adopt_orphans()
            call_libc("prctl", _PR_SET_DUMPABLE, 0)  # No command can trace this process, or write to its memory.

    def started(self, number: int, group: int) -> None:
        self._by_group[group] = self._newest = number
        self._files_before_newest = self._memory.in_folders()
        self.due = min(self.due, time.monotonic() + _SHORTEST_PAUSE)

    def command_ended(self) -> None:
        """Its files stay in memory, and the next command must not be blamed for them."""
        if self._memory.in_folders() >= self._limit:
            self.due = 0

    def check(self) -> tuple[int, str] | None:
        """If it has ended a command: its number, and why. The number is 0 for processes of no known command."""
        began, processes = time.thread_time(), descendants()
        self._dying &= {process.pid for process in processes}
        living = [process for process in processes if process.pid not in self._dying]
        _share_processors(living)
        held = self._memory.at_most(living)
        ended = self._end_excess(living, held)
        pause = min(max((self._limit - held) / _FASTEST_GROWTH, _SHORTEST_PAUSE), _USUAL_PAUSE)
        pause = max(pause, min(10 * (time.thread_time() - began), _LONGEST_PAUSE))
        self.due = time.monotonic() + pause if processes else float("inf")
        return ended

    def _end_excess(self, processes: list[Process], memory_at_most: int) -> tuple[int, str] | None:
        if len(processes) > MOST_PROCESSES:
            number = self._end_largest(processes, {process.pid: 1 for process in processes})
            return number, f"the sandbox had more than {MOST_PROCESSES:,} processes"
        if memory_at_most >= self._limit and (held := self._memory_if_too_much(processes)):
            closed = held.pop(NO_PROCESS)
            number = self._end_largest(processes, held, max(closed - self._files_before_newest, 0))
            why = (
                f"the sandbox needed more than the {self._limit // 2**20:,} MB of memory that all its processes may use"
                " together (workers.memory). Run less at a time, or report that an admin must raise the limit"
            )
            if removed := self._memory.release(self._dying, self._limit // 2):
                names = ", ".join(removed[:5]) + (f" and {len(removed) - 5:,} more" if removed[5:] else "")
                why += f". Files in /tmp and /dev/shm count as memory, so these were removed: {names}"
            return number, why
        if excess := self._disk.excess(processes):
            written = {process.pid: process.bytes_written() for process in processes}
            return self._end_largest(processes, written, 1), f"{excess}. Remove what you do not need"
        return None

    def _memory_if_too_much(self, processes: list[Process]) -> dict[int, int] | None:
        """Processes are read one after another, so a page whose sharers change meanwhile may count twice in one pass."""
        for _ in range(2):
            if sum((held := self._memory.by_process(processes)).values()) < self._limit:
                return None
        return held

    def _end_largest(self, processes: list[Process], amounts: dict[int, int], of_newest: int = 0) -> int:
        totals = {self._newest: of_newest}
        for pid, number in commands_of(processes, self._by_group).items():
            totals[number] = totals.get(number, 0) + amounts[pid]
        self.end(largest := max(totals, key=totals.__getitem__))
        return largest

    def end(self, number: int | None) -> None:
        """Ends all the processes of a command, or of every command. They are stopped first, so that none forks away."""
        stopped: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            processes = descendants()
            commands = commands_of(processes, self._by_group)
            found = [item for item in processes if number in (None, commands[item.pid]) and item.pid not in stopped]
            if not found:
                break
            stopped.update(process.pid for process in found)
            signal_each({-process.group for process in found if process.group in self._by_group}, signal.SIGSTOP)
            signal_each(stopped, signal.SIGSTOP)
        signal_each(stopped, signal.SIGKILL)
        self._dying |= stopped


def _share_processors(processes: list[Process]) -> None:
    """A sandbox that wants more processors than there are gets about as much as one command of another.

    Where the kernel groups processes by session, niceness counts only within one, and each has a niceness of its own.
    A command can take that one back, and the kernel accepts one change in 100 ms, so it is set at every check.
    """
    threads = {process: process.busy_threads() for process in processes}
    busy = [process for process in processes if threads[process]]
    if not busy or sum(threads.values()) <= len(os.sched_getaffinity(0)):
        return
    for group in {process.group for process in busy} - {os.getpgrp()}:
        with suppress(OSError):
            os.setpriority(os.PRIO_PGRP, group, _NICENESS_WHEN_BUSY)
    for process in {process.session: process for process in busy if process.session != os.getsid(0)}.values():
        if not read(file := f"/proc/{process.pid}/autogroup").endswith(b" %d\n" % _NICENESS_WHEN_BUSY):
            _write(file, str(_NICENESS_WHEN_BUSY))


def _write(path: str, text: str) -> None:
    with suppress(OSError), open(path, "wb", buffering=0) as file:
        file.write(text.encode())
