"""Who pays for the calls that a check makes."""

from config.load import Config
from kernel.models.caller import Payer
from store import migrate, workspaces
from store.database import Database, StoreDown


def payer_for(config: Config, database: Database | None) -> Payer | None:
    """The first workspace. None while there are no accounts to charge, since a check never migrates the store."""
    if database is None:
        return None
    name = next(iter(config.settings.workspaces))
    try:
        with database.unscoped() as tx:
            if migrate.revision_of(tx) != migrate.revisions()[-1]:
                return None
        with database.tx(name) as tx:
            workspaces.ensure(tx)
    except StoreDown:  # The store's own check tells of that.
        return None
    return Payer(database, name)
