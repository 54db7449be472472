"""Creating and revoking keys."""

from collections.abc import Sequence

from config.errors import SpolaError, UsageError
from config.settings import Workspace
from spola.control.spaces import named
from store import spaces
from store.access import keys, members
from store.access.keys import Key
from store.access.members import Person
from store.database import Tx
from store.reports import audit


def create(
    tx: Tx,
    person: Person,
    settings: Workspace,
    name: str,
    scopes: Sequence[str],
    member: str | None,
    wanted: Sequence[str],
) -> tuple[Key, str]:
    """Returns the key and its secret. `wanted` names the spaces in which it may ask for work."""
    holder = None if member is None else members.get(tx, member)
    known, repos = spaces.every(tx, settings), []
    for given in wanted:
        if (space := named(known, given)) is None:
            raise UsageError(f"there is no space {given[:200]} in workspace {tx.workspace}; see `spola spaces list`")
        if space.terms.personal:
            raise UsageError(f"{space.name} is personal; its owner's key reaches it, with --member and no --space")
        if holder and not space.admits(holder.names):
            raise UsageError(f"{holder.name} is not among the contributors of {space.name}")
        repos.append(space.repo)
    key, secret = keys.create(tx, name, scopes, holder.id if holder else None, repos)
    audit.record(tx, person.actor, "key.create", key.id, scopes=key.scopes, spaces=key.spaces or None)
    return key, secret


def revoke(tx: Tx, person: Person, key_id: str) -> Key:
    if (key := keys.revoke(tx, key_id)) is None:
        raise SpolaError("there is no key with that id; `spola keys list` shows them")
    audit.record(tx, person.actor, "key.revoke", key.id)
    return key
