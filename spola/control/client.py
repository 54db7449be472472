"""The base of a CLI call and of a console request."""

import getpass
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Concatenate, ParamSpec, TypeVar

from config.load import Config
from config.settings import Workspace
from store.access.members import Person
from store.database import Database, Tx

P = ParamSpec("P")
T = TypeVar("T")


class Client:
    """One person acting in one workspace."""

    def __init__(self, config: Config, database: Database, workspace: str, person: Person) -> None:
        self.config, self.database, self.workspace, self.person = config, database, workspace, person

    @property
    def settings(self) -> Workspace:
        return self.config.settings.workspaces[self.workspace]

    def tx(self) -> AbstractContextManager[Tx]:
        workspace = self.workspace  # A wrong name is reported before the database is opened.
        return self.database.tx(workspace)

    def read(self, query: Callable[Concatenate[Tx, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a query in a transaction of its own."""
        with self.tx() as tx:
            return query(tx, *args, **kwargs)

    def run(self, use_case: Callable[Concatenate[Tx, Person, P], T], *args: P.args, **kwargs: P.kwargs) -> T:
        """Runs a use case as this person, in a transaction of its own."""
        return self.read(use_case, self.person, *args, **kwargs)


def operator() -> str:
    """The name of whoever runs a command."""
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return f"user {os.getuid()}"
