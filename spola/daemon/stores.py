"""Opens the store that the settings name, or else the embedded one, with its schema up to date."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from config.errors import SpolaError
from config.load import Config
from config.process import paths
from config.process.progress import progress
from spola.daemon.embedded import Embedded
from store.database import Database
from store.migrate import make_tables


class Stores:
    def __init__(self, config: Config, embedded: Embedded) -> None:
        self.config, self.embedded, self._given = config, embedded, config.settings.store
        postgres, redis = self._given.database_url, self._given.redis_url
        self.database_url = postgres.get_secret_value() if postgres else embedded.database_url
        self.redis_url = redis.get_secret_value() if redis else embedded.redis_url
        self.max_concurrency = None if postgres else embedded.max_concurrency
        self.database = Database(self.database_url, config.redactor)

    def start_servers(self, redis: bool = True) -> None:
        """Starts each embedded server that is in use and not running."""
        if not (self._given.database_url or self.embedded.postgres_is_up):
            self.embedded.ensure_postgres()
        if redis and not self._given.redis_url:
            self.embedded.ensure_redis()

    def prepare(self) -> None:
        """Waits for the embedded PostgreSQL, and makes the tables."""
        if not self._given.database_url:
            self.embedded.ensure_postgres()
        with progress("Bringing the tables up to date"):
            make_tables(self.database, self.config.settings.workspaces)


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
        stack.callback(stores.database.close)
        if not lazily:
            stores.prepare()
        yield stores
