"""The options that commands share, and the store that they open with them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from config.errors import UsageError
from spola.control.operator import operator as operator

if TYPE_CHECKING:
    from config.load import Config
    from store.access.people import Person
    from store.database import Database, Tx

ConfigFile = Annotated[Path | None, typer.Option("--config", help="The settings file.", show_default=False)]
WorkspaceName = Annotated[
    str | None, typer.Option("--workspace", help="Needed only where there are several.", show_default=False)
]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Limit = Annotated[int, typer.Option(min=1, max=10**9, help="The most to show.")]
AsMember = Annotated[
    str | None, typer.Option("--as", help="Act as this member, with their role and audiences.", show_default=False)
]


def lists_by_default(app: typer.Typer, listing: Callable[..., None]) -> None:
    """`spola members` does what `spola members list` does."""

    @app.callback(invoke_without_command=True)
    def bare(
        context: typer.Context, config: ConfigFile = None, workspace: WorkspaceName = None, json: AsJson = False
    ) -> None:
        if context.invoked_subcommand is None:
            listing(config=config, workspace=workspace, json=json)
        elif config or workspace or json:
            raise UsageError(f"put the options after `{context.invoked_subcommand}`")


def settings(file: Path | None) -> Config:
    from config.load import load

    return load(file)


def person() -> Person:
    from store.access import people

    return people.operator(operator())


def acting(tx: Tx, member: str | None) -> Person:
    """An empty name, as from a variable that is not set, is nobody: it must not pass for the operator."""
    from store.access import members, people

    return person() if member is None else people.of_member(tx, members.get(tx, member))


@contextmanager
def opened(file: Path | None, workspace: str | None) -> Iterator[tuple[Config, Database, str]]:
    """The settings, the store and the workspace's name."""
    config = settings(file)
    name = config.workspace_named(workspace)

    from spola.daemon.stores import open_stores

    with open_stores(config) as stores:
        yield config, stores.database, name


@contextmanager
def transaction(file: Path | None, workspace: str | None) -> Iterator[Tx]:
    with opened(file, workspace) as (_, database, name), database.tx(name) as tx:
        yield tx


def moment(text: str | None, option: str) -> datetime | None:
    try:
        at = datetime.fromisoformat(text.strip()) if text else None
    except ValueError:
        raise UsageError(f"{option} takes a date like 2030-01-31, not {text!r}") from None
    return at.replace(tzinfo=UTC) if at and at.tzinfo is None else at
