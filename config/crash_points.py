"""Named points around each commit and send, at which a test can kill the daemon.

They do nothing unless SPOLA_CRASH_POINTS names a folder. Then each point that is passed is listed in its file
`passed`, and the one that its file `armed` names kills this process and its parent, once.
"""

import contextlib
import os
import signal
from collections.abc import Iterator
from pathlib import Path


def point(name: str) -> None:
    if not (folder := os.environ.get("SPOLA_CRASH_POINTS")):
        return
    with Path(folder, "passed").open("a") as passed:
        passed.write(f"{name}\n")
    with contextlib.suppress(FileNotFoundError):
        if Path(folder, "armed").read_text() == name:
            Path(folder, "armed").unlink()
            for pid in (os.getppid(), os.getpid()):
                os.kill(pid, signal.SIGKILL)


@contextlib.contextmanager
def around(name: str) -> Iterator[None]:
    point(f"before {name}")
    yield
    point(f"after {name}")
