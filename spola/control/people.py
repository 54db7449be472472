"""Finding the person whose data is to be erased."""

from config.errors import SpolaError, UsageError
from store.access import members
from store.database import Tx
from work import people
from work.erasure import erasure


def identities(tx: Tx, person: str) -> list[str]:
    """Their id in each letter case that is on record, and a member's other ids. A name will do if only one person has it."""
    wanted = person.strip().removeprefix("@")
    if not wanted:
        raise UsageError("name a person: a member, or their id in a chat, on a forge or by mail")
    found = members.authors_on_record(tx, "id", [wanted]) or _by_name(tx, wanted)
    member = erasure.member_behind(tx, found[0])
    return list(
        dict.fromkeys(
            [*found, *(members.authors_on_record(tx, "id", people.of_member(tx, member).handles) if member else ())]
        )
    )


def _by_name(tx: Tx, name: str) -> list[str]:
    named, member = members.authors_on_record(tx, "name", [name]), members.find(tx, name)
    if member and all(erasure.member_behind(tx, found) == member for found in named):
        return [member.id]  # They may have written to the memory, and sent no message.
    if not named:
        raise SpolaError(
            f"nothing is on record for {name} in workspace {tx.workspace}; `spola audit` shows people's ids"
        )
    if len({found.lower() for found in named}) > 1:
        raise UsageError(f"several ids go by the name {name}; give each one that you mean: {', '.join(named)}")
    return members.authors_on_record(tx, "id", named)
