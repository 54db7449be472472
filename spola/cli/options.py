"""The options that commands share, and the store that they open with them."""

from __future__ import annotations

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from config.load import Config
    from store.database import Tx

ConfigFile = Annotated[Path | None, typer.Option("--config", help="The settings file.", show_default=False)]
WorkspaceName = Annotated[
    str | None, typer.Option("--workspace", help="Needed only where there are several.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]


def settings(file: Path | None) -> Config:
    from config.load import load

    return load(file)


@contextmanager
def transaction(file: Path | None, workspace: str | None) -> Iterator[Tx]:
    config = settings(file)
    name = config.workspace_named(workspace)

    from spola.daemon.stores import open_stores

    with open_stores(config) as stores, stores.database.tx(name) as tx:
        yield tx


def operator() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
