"""Managing members, and finding the same member in several workspaces."""

from collections.abc import Sequence

from config.errors import SpolaError, UsageError
from store.access import members
from store.access.members import ROLES, Member, Person, Role
from store.database import Database, Tx
from store.reports import audit
from work import people


def add(tx: Tx, person: Person, name: str, role: Role, identities: Sequence[str]) -> Member:
    member = members.add(tx, name, role)
    for identity in identities:
        members.link(tx, member, identity)
    return _audited(tx, person, "add", member)


def set_linked(tx: Tx, person: Person, named: str, identities: Sequence[str], linked: bool) -> Member:
    member = members.get(tx, named)
    for identity in identities:
        (members.link if linked else members.unlink)(tx, member, identity)
    return _audited(tx, person, "link" if linked else "unlink", member)


def set_role(tx: Tx, person: Person, named: str, role: Role) -> Member:
    members.set_role(tx, member := members.get(tx, named), role)
    return _audited(tx, person, "role", member)


def remove(tx: Tx, person: Person, named: str) -> Member:
    members.remove(tx, member := _audited(tx, person, "remove", members.get(tx, named)))
    return member


def _audited(tx: Tx, person: Person, action: str, member: Member) -> Member:
    """Returns the member as changed. A refusal here rolls the change back."""
    person.require("owner", "change the members")
    member = members.get(tx, member.id)
    audit.record(tx, person.actor, f"member.{action}", member.id, role=member.role)
    return member


def member_in(database: Database, workspaces: Sequence[str], named: str) -> tuple[str, Member]:
    """Members of the same name in two workspaces count as one person only if they share an identity."""
    found = {}
    for workspace in workspaces:
        with database.tx(workspace) as tx:
            if member := members.find(tx, named):
                found[workspace] = member
    if not found:
        raise SpolaError(f"there is no member {named}; `spola members list` shows them")
    home, first = next(iter(found.items()))
    if any(set(first.identities).isdisjoint(other.identities) for other in list(found.values())[1:]):
        raise UsageError(f"{named} names different people in {' and '.join(found)}; pass --workspace to say whose")
    return home, first


def memberships(database: Database, workspaces: Sequence[str], home: str, member: Member) -> dict[str, Person]:
    """The same person in each workspace, found by linked identities. If several members match, the lowest role wins."""
    found = {}
    for workspace in workspaces:
        with database.tx(workspace) as tx:
            if workspace == home:
                same = [members.with_id(tx, member.id)]
            else:
                same = [members.with_identity(tx, linked) for linked in member.identities]
            if least := min(filter(None, same), key=lambda other: ROLES.index(other.role), default=None):
                found[workspace] = people.of_member(tx, least)
    return found
