"""Reading, opening, updating and closing initiatives."""

from collections.abc import Sequence

from config.errors import SpolaError
from ports import audience
from store.access.members import Person
from store.database import Tx
from store.knowledge import initiatives
from store.knowledge.initiatives import Initiative
from store.reports import audit


def listed(tx: Tx, person: Person, limit: int = 1000) -> list[Initiative]:
    return initiatives.every(tx, person.audiences, closed=True, limit=limit)


def find(tx: Tx, person: Person, named: str) -> Initiative:
    return initiatives.get(tx, named, person.audiences)


def open_(tx: Tx, person: Person, name: str, seen_by: str = audience.TEAM) -> Initiative:
    person.require("member", "open an initiative")
    if not person.sees(seen_by):
        raise SpolaError(f"{person.name} cannot write for the audience {seen_by}")
    known = initiatives.get(tx, name, person.audiences) if name.strip().startswith("ini_") else None
    opened = initiatives.open_(tx, known.name if known else name, known.audience if known else seen_by, person.name)
    audit.record(tx, person.actor, "initiative.open", opened.id)
    return opened


def update(
    tx: Tx,
    person: Person,
    named: str,
    status: str | None = None,
    opened: Sequence[str] = (),
    closed: Sequence[str] = (),
) -> Initiative:
    person.require("member", "update an initiative")
    found = find(tx, person, named)
    audit.record(tx, person.actor, "initiative.update", found.id)
    return initiatives.update(tx, found.id, status, opened, closed)


def close(tx: Tx, person: Person, named: str) -> Initiative:
    person.require("member", "close an initiative")
    found = find(tx, person, named)
    if found.state == "closed":
        raise SpolaError(f"{found.name} is closed already")
    audit.record(tx, person.actor, "initiative.close", found.id)
    return initiatives.close(tx, found.id)
