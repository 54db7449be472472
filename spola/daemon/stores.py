"""Opens the store that the settings name, or else the embedded one, with its schema up to date.

PostgreSQL's drivers are imported late, so that an embedded server starts, or recovers, meanwhile.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from config import paths
from config.errors import SpolaError
from config.load import Config
from config.progress import progress
from spola.daemon.embedded import Embedded

if TYPE_CHECKING:
    from store.database import Database


class Stores:
    def __init__(self, config: Config, embedded: Embedded) -> None:
        self.config, self.embedded, self._given = config, embedded, config.settings.store
        postgres, redis = self._given.database_url, self._given.redis_url
        self.database_url = postgres.get_secret_value() if postgres else embedded.database_url
        self.redis_url = redis.get_secret_value() if redis else embedded.redis_url
        self.most_slots = None if postgres else embedded.most_slots

    @cached_property
    def database(self) -> Database:
        from store.database import Database

        return Database(self.database_url, self.config.redactor)

    def launch(self, redis: bool = True) -> None:
        """Starts the embedded servers that are wanted, and does not wait for PostgreSQL."""
        if not self._given.database_url:
            self.embedded.launch_postgres()
        if redis and not self._given.redis_url:
            self.embedded.ensure_redis()

    def tend(self, redis: bool = True) -> None:
        """Starts whichever embedded server is not running."""
        if not self._given.database_url:
            self.embedded.ensure_postgres(check=False)
        if redis and not self._given.redis_url:
            self.embedded.ensure_redis()

    def prepare(self) -> None:
        """Waits for the embedded PostgreSQL, and makes the tables."""
        database = self.database
        if not self._given.database_url:
            self.embedded.ensure_postgres()
        with progress("Bringing the tables up to date"):
            make_tables(self.config, database)

    def require_queue(self) -> None:
        """Refuses a Redis that answers and cannot carry the queue. One that is only out of reach may come back."""
        from store.coordination import queue

        if self._given.redis_url:
            with queue.connect(self.redis_url) as connection:
                try:
                    queue.WorkQueue(connection).check()
                except queue.QueueDown as error:
                    if error.refused:
                        raise SpolaError(self.config.redactor(str(error))) from None

    def close(self) -> None:
        if "database" in vars(self):
            self.database.close()


@contextmanager
def open_stores(config: Config, lazily: bool = False) -> Iterator[Stores]:
    """`lazily` touches no server, so it works while PostgreSQL is down. `prepare` is then the caller's."""
    with ExitStack() as stack:
        try:
            paths.make_data_folder(config.home)
            embedded = stack.enter_context(Embedded(config.home, config.settings.workers.concurrency))
        except OSError as error:
            raise SpolaError(f"cannot use the data folder {config.home}: {error.strerror}; set SPOLA_HOME") from None
        stores = Stores(config, embedded)
        stack.callback(stores.close)
        if not lazily:
            stores.launch(redis=False)
            stores.prepare()
        yield stores


def make_tables(config: Config, database: Database) -> None:
    """Brings the schema up to date, and gives each workspace its row."""
    import sqlalchemy.exc

    from store import workspaces
    from store.migrate import migrate

    try:
        migrate(database)
        for name in config.settings.workspaces:
            with database.tx(name) as tx:
                workspaces.ensure(tx)
    except sqlalchemy.exc.DBAPIError as error:
        raise SpolaError(
            f"cannot set up the tables; store.database_url needs a role that owns its database: {error.orig}"
        ) from None
