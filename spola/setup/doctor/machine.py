"""This machine: git, the disk and the port."""

import errno
import fcntl
import os
import re
import socket
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from config.load import Config
from ports.setup import Check, Finding, failed, ok, warning
from store.git import git

_OLDEST_GIT = (2, 31)  # The first that takes its settings from the environment, where a token shows in no process list.
_GIT_REMEDY = "Install git 2.31 or later, and put it on PATH."
_DISK_REMEDY = "Free some room there, shorten [retention], or set SPOLA_HOME to a folder on a larger disk."
_GB = 2**30


def checks(home: Path) -> list[Check]:
    return [Check("git", _git, _GIT_REMEDY), Check("disk", partial(disk, home), _DISK_REMEDY)]


def port_check(config: Config) -> Check:
    return Check("port", partial(_port, config), "Check server.host and server.port.")


def _git() -> Iterator[Finding]:
    said = git(Path("/"), "--version", timeout=20)
    version = tuple(int(number) for number in re.findall(r"\d+", said)[:2])
    yield ok("git", said) if version >= _OLDEST_GIT else failed("git", f"{said} is too old", _GIT_REMEDY)


def local_space(path: Path) -> Iterator[Finding]:
    yield ok("space", f"a git repository, at {git(path, 'rev-parse', '--short', 'HEAD^{commit}', timeout=20)}")


def disk(home: Path, least: int = _GB // 2, ample: int = 5 * _GB) -> Iterator[Finding]:
    folder = next(path for path in (home, *home.parents) if os.path.exists(path))
    try:
        with tempfile.TemporaryFile(dir=folder, buffering=0) as probe:
            probe.write(b"spola")
    except OSError as error:
        yield failed(
            "disk", f"{folder} cannot be written: {error.strerror}",
            "Free some room there, or set SPOLA_HOME to a folder that this user may write.",
        )  # fmt: skip
        return
    usage = os.statvfs(folder)
    free = usage.f_bavail * usage.f_frsize
    detail = f"{free / _GB:,.1f} GB free for {home}"
    if free < least:
        yield failed("disk", f"only {detail}; PostgreSQL stops on a full disk", _DISK_REMEDY)
    elif free < ample:
        yield warning("disk", f"only {detail}; each Worker keeps a clone and its packages", _DISK_REMEDY)
    elif usage.f_files and usage.f_favail < 100_000:
        yield warning("disk", f"{detail}, but room for only {usage.f_favail:,} more files", _DISK_REMEDY)
    else:
        yield ok("disk", detail)


def _port(config: Config) -> Iterator[Finding]:
    server = config.settings.server
    address = f"{server.host}:{server.port}"
    try:
        # It binds and does not listen, so it cannot stand in the way of a daemon that is just starting.
        with socket.socket(socket.AF_INET6 if ":" in server.host else socket.AF_INET) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            probe.bind((server.host, server.port))
    except OSError as error:
        if error.errno == errno.EADDRINUSE and _edge_runs(config.home):
            yield ok("port", f"{address} is in use, and Spola's edge is running")
        else:
            yield failed(
                "port", f"Spola cannot listen on {address}: {error.strerror}",
                "Set server.port to a free port and server.host to an address of this machine, or stop what holds the port.",
            )  # fmt: skip
    else:
        yield ok("port", f"{address} is free")


def _edge_runs(home: Path) -> bool:
    try:
        with (home / "edge.lock").open() as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
