"""Opens the store that the settings name, or else the embedded one, with its schema up to date."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import sqlalchemy.exc

from config.errors import SpolaError
from config.load import Config
from spola.daemon.embedded import Embedded
from store import workspaces
from store.database import Database
from store.migrate import migrate


@dataclass(frozen=True)
class Stores:
    config: Config
    database: Database
    redis_url: str
    embedded: Embedded

    def tend(self, redis: bool = True) -> None:
        """Starts whichever embedded server is not running."""
        if not self.config.settings.store.database_url:
            self.embedded.ensure_postgres(check=False)
        if redis and not self.config.settings.store.redis_url:
            self.embedded.ensure_redis()


@contextmanager
def open_stores(config: Config, lazily: bool = False) -> Iterator[Stores]:
    """`lazily` touches no server, so it works while PostgreSQL is down. `tend` and `prepare` are then the caller's."""
    given = config.settings.store
    with ExitStack() as stack:
        try:
            config.home.mkdir(parents=True, exist_ok=True, mode=0o700)
            # A run holds two connections at most; the edge and the Router a few dozen between them.
            embedded = stack.enter_context(Embedded(config.home, 3 * config.settings.workers.concurrency))
        except OSError as error:
            raise SpolaError(f"cannot use the data folder {config.home}: {error.strerror}; set SPOLA_HOME") from None
        if not (given.database_url or lazily):
            embedded.ensure_postgres()
        database = Database(
            given.database_url.get_secret_value() if given.database_url else embedded.database_url, config.redactor
        )
        stack.callback(database.close)
        if not lazily:
            prepare(config, database)
        yield Stores(
            config, database, given.redis_url.get_secret_value() if given.redis_url else embedded.redis_url, embedded
        )


def prepare(config: Config, database: Database) -> None:
    """Brings the schema up to date, and gives each workspace its row."""
    try:
        migrate(database)
    except sqlalchemy.exc.ProgrammingError as error:
        raise SpolaError(
            f"cannot set up the tables; store.database_url needs a role that owns its database: {error.orig}"
        ) from None
    for name in config.settings.workspaces:
        with database.tx(name) as tx:
            workspaces.ensure(tx)
