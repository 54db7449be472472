"""Named points around each commit and send, at which a test can kill the process that passes them.

They do nothing unless SPOLA_CRASH_POINTS names a folder. Then each point that is passed is listed in its file `passed`.
A point is armed by a file of its name in that folder, and kills one process.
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
        Path(folder, name).unlink()
        os.kill(os.getpid(), signal.SIGKILL)


@contextlib.contextmanager
def around(name: str) -> Iterator[None]:
    point(f"before {name}")
    yield
    point(f"after {name}")
