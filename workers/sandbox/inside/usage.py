"""How much memory and disk a sandbox holds."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from threading import Thread

from workers.sandbox.inside.processes import Process, call_libc, files_below, read, sizes_in

_INODE_IN_MEMORY, _INODE_ON_DISK = 1024, 4096  # Bytes.
_IPC_RMID = 0
_FILES_IN_MEMORY = ("/memfd:", "/dev/shm/")
_SHARED_MAPPINGS = (b"/memfd:", b"/dev/shm/", b"/dev/zero", b"[anon_shmem")
NO_PROCESS = 0
_LARGEST_RESERVE = 2 * 2**30
_SMALLEST_STEP = 4 * 2**20


class Segment:
    """System V shared memory, which outlives its processes."""

    def __init__(self, row: dict[bytes, bytes]) -> None:
        self.id, self.creator, self.attached = int(row[b"shmid"]), int(row[b"cpid"]), int(row[b"nattch"])
        self.size = int(row.get(b"rss", row[b"size"])) + int(row.get(b"swap", 0))


class MemoryUse:
    """Pages count once, however many processes share them. Files in memory count too.

    Pages that were never touched, and those that the kernel can read from disk again, do not.
    """

    def __init__(self, confined: bool, on_disk: list[str]) -> None:
        """Only a `confined` sandbox has tmpfs folders and System V segments of its own."""
        self._confined = confined
        self._folders = _tmpfs_folders(on_disk) if confined else {}
        self._at_start = sum(map(_used, self._folders.values()))

    def in_folders(self) -> int:
        return max(sum(map(_used, self._folders.values())) - self._at_start, 0)

    def at_most(self, processes: list[Process]) -> int:
        """Quick to read, and never less than the sum of `by_process`."""
        statuses = (sizes_in(f"{process.folder}/status") for process in processes)
        own = sum(status.get(name, 0) for status in statuses for name in ("RssAnon", "VmSwap", "VmPTE"))
        return own + self.in_folders() + sizes_in("/proc/meminfo").get("Shmem", 0)

    def by_process(self, processes: list[Process]) -> dict[int, int]:
        """Closed files, and segments whose creator is gone, are under NO_PROCESS."""
        statuses = {process.pid: sizes_in(f"{process.folder}/status") for process in processes}
        held = {NO_PROCESS: self.in_folders(), **dict.fromkeys(statuses, 0)}
        opened: set[tuple[int, int]] = set()
        for process in processes:
            for name, file in process.open_files():
                in_folder = file.st_dev in self._folders
                if (in_folder or name.startswith(_FILES_IN_MEMORY)) and (file.st_dev, file.st_ino) not in opened:
                    opened.add((file.st_dev, file.st_ino))
                    held[process.pid] += file.st_blocks * 512
                    held[NO_PROCESS] -= file.st_blocks * 512 if in_folder else 0
        for segment in self._segments():
            held[segment.creator if segment.creator in held else NO_PROCESS] += segment.size
        for process in processes:
            status = statuses[process.pid]
            # After vfork a child shows its parent's memory as its own. After fork it has not mapped the same file pages.
            same = all(status.get(name) == statuses.get(process.parent, {}).get(name) for name in ("VmSize", "RssFile"))
            if not (process.only_forked and same):
                held[process.pid] += _private(process, status) + self._mapped(process, status, opened)
        return held

    def _mapped(self, process: Process, status: dict[str, int], opened: set[tuple[int, int]]) -> int:
        """Its share of the shared memory that is not counted as a file or a segment."""
        if not status.get("RssShmem"):
            return 0
        kinds = _SHARED_MAPPINGS if self._confined else (*_SHARED_MAPPINGS, b"/SYSV")
        lines = read(f"{process.folder}/smaps").splitlines()
        total, counts = 0, False
        for words in map(bytes.split, lines):
            if not words[0].endswith(b":"):
                device = os.makedev(*(int(part, 16) for part in words[3].split(b":")))
                known = device in self._folders or (device, int(words[4])) in opened
                counts = len(words) > 5 and words[5].startswith(kinds) and not known
            elif counts and words[0] == b"Pss:":
                total += int(words[1]) * 1024
        return total if lines else status["RssShmem"]

    def _segments(self) -> list[Segment]:
        table = [line.split() for line in read("/proc/sysvipc/shm").splitlines()] if self._confined else []
        rows = ({name: row[index] for index, name in enumerate(table[0])} for row in table[1:])
        return [Segment(row) for row in rows if int(row[b"cuid"]) == os.getuid()]

    def release(self, ended: set[int], room: int) -> list[str]:
        """Frees what outlives the `ended` processes: segments, and the largest files until the rest fit in `room`.

        Returns the names of those files.
        """
        for segment in self._segments():
            if segment.creator in ended or not segment.attached:
                call_libc("shmctl", segment.id, _IPC_RMID, 0)
        if self.in_folders() <= room:
            return []
        files = sorted(
            (file.st_blocks * 512 + _INODE_IN_MEMORY, path)
            for device, folder in self._folders.items()
            for path, file in files_below(folder, device)
            if file.st_uid == os.getuid() and not stat.S_ISDIR(file.st_mode)
        )
        excess, removed = sum(size for size, _ in files) - room, []
        while excess > 0:
            size, path = files.pop()
            excess -= size
            with suppress(OSError):
                os.unlink(path)
                removed.append(path)
        return removed


def _private(process: Process, status: dict[str, int]) -> int:
    """A process can hide its shares, and then pays for its pages in full."""
    shares, resident = sizes_in(f"{process.folder}/smaps_rollup"), status.get("RssAnon", 0)
    if not shares and not sizes_in(f"{process.folder}/status"):
        return 0
    anonymous = min(shares.get("Pss_Anon", shares.get("Pss", resident)), resident)
    return anonymous + shares.get("SwapPss", status.get("VmSwap", 0)) + status.get("VmPTE", 0)


def _tmpfs_folders(on_disk: list[str]) -> dict[int, str]:
    """By device. A tree that lies on one of the machine's own is measured as disk."""
    found = {}
    for line in read("/proc/self/mountinfo").splitlines():
        mount, _, source = line.partition(b" - ")
        root, place, options = map(os.fsdecode, mount.split()[3:6])
        if source.startswith(b"tmpfs ") and root == "/" and options.startswith("rw") and os.path.isdir(place):
            found[os.stat(place).st_dev] = place
    for folder in filter(os.path.isdir, on_disk):
        found.pop(os.stat(folder).st_dev, None)
    return found


def _used(folder: str) -> int:
    try:
        facts = os.statvfs(folder)
    except OSError:
        return 0
    return (facts.f_blocks - facts.f_bfree) * facts.f_frsize + (facts.f_files - facts.f_ffree) * _INODE_IN_MEMORY


class DiskUse:
    """Adding up a tree is slow and free space is quick to read, so the first is done when the second has fallen."""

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
        self._taken += max(self._free - free, (self._free_inodes - inodes) * _INODE_ON_DISK, 0)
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
        sizes.update((file.st_ino, max(file.st_blocks * 512, _INODE_ON_DISK)) for _, file in files_below(folder))
    return sum(sizes.values())
