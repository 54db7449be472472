"""Finding the person whose data is to be erased."""

from collections.abc import Sequence

from config.errors import SpolaError, UsageError
from store.access import members, people
from store.database import Tx
from work.erasure import erasure

_KNOWN = """select author as id, author_name as name from triggers where source not in ('worker', 'system')
            union select creator, creator_name from schedules"""


def identities(tx: Tx, person: str) -> list[str]:
    """Their id in each letter case that is on record, and a member's other ids. A name will do if only one person has it."""
    wanted = person.strip().removeprefix("@")
    if not wanted:
        raise UsageError("name a person: a member, a Slack user id, a GitHub login or a mail address")
    found = _on_record(tx, "id", [wanted]) or _by_name(tx, wanted)
    member = erasure.member_behind(tx, found[0])
    return list(
        dict.fromkeys([*found, *(_on_record(tx, "id", people.of_member(tx, member).handles) if member else ())])
    )


def _by_name(tx: Tx, name: str) -> list[str]:
    named, member = _on_record(tx, "name", [name]), members.find(tx, name)
    if member and all(erasure.member_behind(tx, found) == member for found in named):
        return [member.id]  # They may have written to the memory, and sent no message.
    if not named:
        raise SpolaError(
            f"nothing is on record for {name} in workspace {tx.workspace}; `spola audit` shows people's ids"
        )
    if len({found.lower() for found in named}) > 1:
        raise UsageError(f"several ids go by the name {name}; give each one that you mean: {', '.join(named)}")
    return _on_record(tx, "id", named)


def _on_record(tx: Tx, column: str, values: Sequence[str]) -> list[str]:
    sql = f"""select distinct id from ({_KNOWN}) known
              where lower({column}) in (select lower(unnest(cast(:values as text[])))) order by id"""
    return tx.values(sql, values=list(values))
