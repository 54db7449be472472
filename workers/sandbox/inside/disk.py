"""Whether a sandbox is filling the disk.

Adding up a tree is slow and the disk's free space is quick to read, so the first is done when the second has fallen.
"""

from __future__ import annotations

import os
from threading import Thread

from workers.sandbox.inside.processes import Process, files_below

_BYTES_AN_INODE = 4096
_LARGEST_RESERVE = 2 * 2**30
_SMALLEST_STEP = 4 * 2**20


class DiskUse:
    def __init__(self, folders: list[str], limit: int) -> None:
        self._folders, self._limit = folders, limit
        self._free, self._free_inodes = self._space()
        self._reserve = min(_LARGEST_RESERVE, self._free // 4)  # For the database and the other Workers.
        self._size: int | None = None
        self._taken = 0  # From the disk, by anyone, since the last count began.
        self._counting = False
        self._excess: str | None = None

    def _space(self) -> tuple[int, int]:
        try:
            facts = os.statvfs(self._folders[0])
        except OSError:
            return 0, 0
        return facts.f_bavail * facts.f_frsize, facts.f_favail

    def excess(self, processes: list[Process]) -> str | None:
        """What the sandbox has done, if its files have grown past a limit since the last call."""
        free, inodes = self._space()
        self._taken += max(self._free - free, (self._free_inodes - inodes) * _BYTES_AN_INODE, 0)
        self._free, self._free_inodes = free, inodes
        if self._counting:
            return None
        found, self._excess = self._excess, None
        if found:
            self._size, self._taken = self._size and self._size + self._taken, 0
        elif self._taken > max(min(self._limit // 8, free // 4), _SMALLEST_STEP):
            taken, self._taken, self._counting = self._taken, 0, True
            try:
                Thread(target=self._count, args=(processes, taken), daemon=True).start()
            except RuntimeError:  # The commands have used up the threads.
                self._count(processes, taken)
        return found

    def _count(self, processes: list[Process], taken: int) -> None:
        """Others use the same disk, so only a sandbox that has itself grown is to blame."""
        try:
            before, self._size = self._size, _size_of(self._folders, processes)
            if self._size > max(self._limit, before or 0):
                self._excess = f"the Worker's files grew past {self._limit // 2**20:,} MB (workers.ignored_size)"
            elif self._free < self._reserve and before is not None and self._size - before > taken // 4:
                self._excess = f"it was filling the machine's disk, which has {self._free // 2**20:,} MB left"
        finally:
            self._counting = False


def _size_of(folders: list[str], processes: list[Process]) -> int:
    """With the files that are deleted but still open."""
    files = [file for process in processes for name, file in process.open_files() if name.startswith(tuple(folders))]
    sizes = {file.st_ino: file.st_blocks * 512 for file in files}
    for folder in folders:
        sizes.update((file.st_ino, max(file.st_blocks * 512, _BYTES_AN_INODE)) for _, file in files_below(folder))
    return sum(sizes.values())
