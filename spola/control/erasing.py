"""Erasing what people wrote, in each workspace that holds any of it."""

from collections import Counter

from config.errors import SpolaError, UsageError
from config.load import Config
from spola.control.client import Client
from spola.control.people import identities
from store import workspaces
from store.database import Database
from store.reports import audit
from work.erasure import erasure


def find_people(config: Config, database: Database, workspace: str | None, people: list[str]) -> dict[str, list[str]]:
    """Their ids, by workspace. Unless one is named, the workspaces that the settings do not name are searched too."""
    unserved = [name for name in workspaces.stored(database) if name not in config.settings.workspaces]
    if workspace:
        names = [workspace if workspace in unserved else config.workspace_named(workspace)]
    else:
        names = [config.workspace_named(None), *unserved]
    found: dict[str, list[str]] = {}
    for person in people:
        unknown = []
        for name in names:
            with database.tx(name) as tx:
                try:
                    found[name] = list(dict.fromkeys([*found.get(name, ()), *identities(tx, person)]))
                except UsageError:
                    raise
                except SpolaError as error:
                    unknown.append(error)
        if len(unknown) == len(names):
            raise unknown[0]
    return found


def erase(client: Client, found: dict[str, list[str]], dry_run: bool) -> tuple[Counter[str], int]:
    """Returns how many rows of each kind were theirs, and how many session logs are in use and so not yet cut."""
    total, logs_in_use = Counter[str](), 0
    for name, ids in found.items():
        with client.database.tx(name) as tx:
            each = [{kind: len(rows) for kind, rows in vars(erasure.belongings(tx, one)).items()} for one in ids]
            for one, counts in zip(ids, each, strict=True):
                total.update(counts)
                if not dry_run:
                    erased = erasure.erase_person(tx, one, client.config.home)
                    audit.record(tx, client.person.actor, "erase", erased, **counts)
            logs_in_use += 0 if dry_run else erasure.cut_logs(tx)
    return total, logs_in_use
