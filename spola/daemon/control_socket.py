"""The unix socket through which the CLI reaches a running `spola up`. It takes a command and returns a line of JSON."""

import contextlib
import json
import os
import socket
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from config.errors import SpolaError

Command = Literal["reload", "status"]

_LONGEST_PATH = 100


@dataclass(frozen=True)
class DaemonStatus:
    """The outcome of a daemon's last reload, and enough of the settings in force to show its status."""

    roles: list[str]
    file: str | None
    database_url: str = field(repr=False)
    workspaces: list[str]
    budget: list[float]  # For a day, and for a month.
    refused: str | None = None
    wrong_settings: bool = False  # Whether wrong settings caused the refusal.
    needs_restart: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@contextlib.contextmanager
def listen(home: Path, role: str) -> Iterator[socket.socket]:
    """The daemon's end. Only the holder of the role's lock may open it."""
    path = home / f"up-{role}.sock"
    path.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        with _address(path) as address:
            listener.bind(address)
        path.chmod(0o600)  # Before anyone can connect.
        listener.listen()
        listener.setblocking(False)
        try:
            yield listener
        finally:
            path.unlink(missing_ok=True)


def requests(listener: socket.socket) -> Iterator[tuple[socket.socket, str]]:
    """Each waiting client, with its command."""
    with contextlib.suppress(BlockingIOError):
        while True:
            client, command = listener.accept()[0], ""
            client.settimeout(1)
            with contextlib.suppress(OSError):
                command = client.recv(64).decode(errors="replace")
            yield client, command


def answer(client: socket.socket, status: DaemonStatus) -> None:
    with client, contextlib.suppress(OSError):  # It may have stopped waiting.
        client.sendall(json.dumps(asdict(status)).encode() + b"\n")


def ask(home: Path, command: Command, timeout: float) -> list[DaemonStatus]:
    """One answer from each daemon that runs on this data folder."""
    answers = []
    for path in sorted(home.glob("up-*.sock")):
        try:
            with socket.socket(socket.AF_UNIX) as connection, _address(path) as address:
                connection.settimeout(timeout)
                connection.connect(address)
                connection.sendall(command.encode())
                with connection.makefile() as reply:
                    answers.append(DaemonStatus(**json.loads(reply.readline())))
        except (ConnectionRefusedError, FileNotFoundError):
            continue  # A killed daemon left it.
        except PermissionError:
            raise SpolaError(f"only the daemon's own user may use {path}; run this as that user") from None
        except TimeoutError:
            raise SpolaError(f"the daemon did not answer within {timeout:g} s; its log may say why") from None
        except (OSError, ValueError):
            raise SpolaError("the daemon ended before it answered; its log may say why") from None
    return answers


@contextlib.contextmanager
def _address(path: Path) -> Iterator[str]:
    """A socket's address has a length limit, which the data folder's path may exceed."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        yield str(path) if len(bytes(path)) <= _LONGEST_PATH else f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
