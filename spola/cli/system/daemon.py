"""`spola up` and `spola demo`. They import the daemon late, so that `up` can handle signals from the start."""

import signal
import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from spola.cli.app import ConfigFile

Scripted = Annotated[bool, Option("--scripted", help="Use the scripted model even if a key is set.")]


class Role(StrEnum):
    edge = "edge"
    router = "router"
    worker = "worker"
    watchdog = "watchdog"


def up(
    role: Annotated[list[Role] | None, Option(help="Run only this role. Repeatable.", case_sensitive=False)] = None,
    while_alive: Annotated[int | None, Option(hidden=True)] = None,
    config: ConfigFile = None,
) -> None:
    """Run Spola in the foreground, until Ctrl-C or SIGTERM. SIGHUP reloads the settings."""
    # Importing the daemon takes a second, and a signal may come meanwhile. The settings have not been read yet.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    signal.signal(signal.SIGHUP, lambda *_: None)

    from config.load import load
    from spola.daemon.up import up as run

    run(lambda: load(config), list(dict.fromkeys(item.value for item in role or Role)), while_alive)


def demo(scripted: Scripted = False) -> None:
    """Watch Spola fix a real bug. Needs no account and no input."""
    from spola.demo.run import run

    run(scripted)


def download(prefix: Path, packages: list[str]) -> None:
    from config.process import programs

    programs.download(packages, prefix)
