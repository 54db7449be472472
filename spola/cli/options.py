"""The options that commands share, and the store that they open with them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import UsageError
from spola.control.operator import operator as operator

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


def moment(text: str | None, option: str) -> datetime | None:
    try:
        at = datetime.fromisoformat(text.strip()) if text else None
    except ValueError:
        raise UsageError(f"{option} takes a date like 2030-01-31, not {text!r}") from None
    return at.replace(tzinfo=UTC) if at and at.tzinfo is None else at
