"""Finding the person whose data is to be erased."""

from config.errors import SpolaError, UsageError
from store.database import Tx

_KNOWN = """select author as id, author_name as name from triggers where source not in ('worker', 'system')
            union select creator, creator_name from schedules"""


def identities(tx: Tx, person: str) -> list[str]:
    """Their id in each letter case that is on record. A name will do if only one person has it."""
    wanted = person.strip().removeprefix("@")
    if not wanted:
        raise UsageError("name a person: a Slack user id, a GitHub login or a mail address")
    find = f"select distinct id from ({_KNOWN}) known where lower({{}}) = lower(:wanted) order by id"
    if found := tx.values(find.format("id"), wanted=wanted):
        return found
    named = tx.values(find.format("name"), wanted=wanted)
    if not named:
        raise SpolaError(
            f"nothing is on record for {person} in workspace {tx.workspace}; `spola audit` shows people's ids"
        )
    if len({found.lower() for found in named}) > 1:
        raise UsageError(f"several ids go by the name {person}; give each one that you mean: {', '.join(named)}")
    return tx.values(find.format("id"), wanted=named[0])
