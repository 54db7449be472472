"""The people of a workspace: each one's role, who they are at each vendor, and their choice of console experience."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from config.errors import SpolaError, UsageError
from ports import vendors
from ports.events import Trigger
from store.access.keys import Key
from store.database import Tx, new_id

Role = Literal["viewer", "member", "admin", "owner"]
ROLES: tuple[Role, ...] = ("viewer", "member", "admin", "owner")

LINKABLE = {vendor.name: vendor for vendor in vendors.every() if vendor.user_pattern}
_SELECT = """select *, array(select identity from identities where member_id = members.id order by 1) as identities
             from members """
Scope = Literal["person", "space"]


@dataclass(frozen=True)
class Member:
    id: str
    name: str
    role: Role
    identities: tuple[str, ...]

    @property
    def names(self) -> set[str]:
        """All by which a space may list them."""
        return {self.id, self.name.lower(), *self.identities}

    @property
    def handles(self) -> tuple[str, ...]:
        return (self.id, *(linked.partition(":")[2] for linked in self.identities))


class Forbidden(SpolaError):
    pass


@dataclass(frozen=True)
class Person:
    """Whoever is acting, member or not. work.people makes one."""

    name: str
    role: Role
    home: str  # The audience of what they ask for.
    audiences: tuple[str, ...] | None  # What they may see. None is everything, which only the terminal may.
    handles: tuple[str, ...]  # The authors, in lower case, under which their Triggers are stored.
    member_id: str | None = None
    trigger: Trigger | None = None  # The message through which they act.
    human: bool = True  # False for a key that belongs to no member.
    confined_by: Key | None = None  # Their key, if it reaches only the spaces that it was given.

    @property
    def author(self) -> str:
        return self.trigger.author if self.trigger else self.member_id or self.handles[0]

    @property
    def actor(self) -> str | Trigger:
        """In the form that the audit trail takes."""
        return self.trigger or self.name

    def sees(self, seen_by: str) -> bool:
        return self.audiences is None or seen_by in self.audiences

    def has(self, role: Role) -> bool:
        return ROLES.index(self.role) >= ROLES.index(role)

    def require(self, role: Role, what: str) -> None:
        if not self.has(role):
            raise Forbidden(f"it takes the role {role} to {what}, and {self.name} has the role {self.role}")


def identity(source: str, handle: str) -> str:
    return f"{source}:{handle}".lower()


def checked_identity(source: str, handle: str) -> str:
    vendor = LINKABLE[source]
    if not re.fullmatch(vendor.user_pattern, plain := handle.strip().removeprefix("@").lower()):
        raise UsageError(f"{handle[:80]!r} is not {vendor.user_example}")
    return identity(source, plain)


def add(tx: Tx, name: str, role: Role) -> Member:
    name = " ".join(name.split())
    if not 0 < len(name) <= 100 or ":" in name:
        raise UsageError("a member's name takes 1 to 100 characters, and no colon")
    if not tx.insert("members", "do nothing", id=(member_id := new_id("mbr")), name=name, role=role):
        raise SpolaError(f"there is a member called {name} already")
    return get(tx, member_id)


def link(tx: Tx, member: Member, linked: str) -> None:
    if (holder := with_identity(tx, linked)) and holder.id != member.id:
        raise SpolaError(f"{linked} belongs to {holder.name}; unlink it there first")
    tx.insert("identities", "do nothing", identity=linked, member_id=member.id)


def unlink(tx: Tx, member: Member, linked: str) -> None:
    sql = "delete from identities where identity = :identity and member_id = :id"
    if not tx.changes(sql, identity=linked, id=member.id):
        raise SpolaError(f"{member.name} is not linked to {linked}")


def set_role(tx: Tx, member: Member, role: Role) -> None:
    tx.update("members", member.id, role=role)


def remove(tx: Tx, member: Member) -> None:
    tx.run("delete from members where id = :id", id=member.id)


def every(tx: Tx) -> list[Member]:
    return tx.all(Member, _SELECT + "order by lower(name)")


def with_id(tx: Tx, member_id: str) -> Member | None:
    return tx.first(Member, _SELECT + "where id = :id", id=member_id)


def with_identity(tx: Tx, linked: str) -> Member | None:
    sql = _SELECT + "where id = (select member_id from identities where identity = :identity)"
    return tx.first(Member, sql, identity=linked)


def find(tx: Tx, named: str) -> Member | None:
    """Looks up what an operator typed: an id, a name, or an identity with or without its source. Not for signing in."""
    wanted = named.strip().removeprefix("@").lower()
    matches = (member for member in every(tx) if wanted in (*member.names, *member.handles))
    return min(matches, key=lambda member: wanted not in (member.id, member.name.lower()), default=None)


def get(tx: Tx, named: str) -> Member:
    if member := with_id(tx, named) or find(tx, named):
        return member
    raise SpolaError(f"there is no member {named} in workspace {tx.workspace}; `spola members list` shows them")


def direct_audiences(tx: Tx, member: Member) -> list[str]:
    """The audiences of the direct messages in which they have written."""
    found = []
    for source, _, user in (linked.partition(":") for linked in member.identities):
        if prefix := vendors.of(source).direct_messages:
            # Under row-level security, lower(author) could use no index.
            sql = """select distinct audience from triggers
                     where author = any(:spellings) and source = :source and not automated
                       and starts_with(audience, 'private:') and starts_with(audience, :prefix)"""
            found += tx.values(sql, spellings=[user, user.upper()], source=source, prefix=prefix)
    return found


def authors_on_record(tx: Tx, column: Literal["id", "name"], values: Sequence[str]) -> list[str]:
    """The ids of whoever wrote a Trigger or made a schedule under one of these, in any letter case."""
    sql = f"""select distinct id from (
                  select author as id, author_name as name from triggers where source not in ('worker', 'system')
                  union select creator, creator_name from schedules) known
              where lower({column}) in (select lower(unnest(cast(:values as text[])))) order by id"""
    return tx.values(sql, values=values)


def last_to_command(tx: Tx, source: str, seen_by: str) -> str | None:
    """The id of the member who wrote the latest request in this audience."""
    sql = """select member_id from identities where identity = (
                 select source || ':' || lower(author) from triggers
                 where audience = :audience and source = :source and mandate is not null order by seq desc limit 1)"""
    return tx.scalar(str, sql, audience=seen_by, source=source)


def choose_experience(tx: Tx, scope: Scope, subject: str, experience: str | None) -> None:
    if experience is None:
        sql = "delete from experience_choices where scope = :scope and subject = :subject"
        tx.run(sql, scope=scope, subject=subject)
    else:
        tx.upsert("experience_choices", "scope, subject", scope=scope, subject=subject, experience=experience)


def chosen_experience(tx: Tx, scope: Scope, subject: str) -> str | None:
    sql = "select experience from experience_choices where scope = :scope and subject = :subject"
    return tx.scalar(str, sql, scope=scope, subject=subject)
