"""The people of a workspace: each one's role, and who they are in Slack, on GitHub and by mail."""

import re
from dataclasses import dataclass
from typing import Literal

from config.errors import SpolaError, UsageError
from store.database import Tx
from store.ids import new_id

Role = Literal["viewer", "member", "admin", "owner"]
ROLES: tuple[Role, ...] = ("viewer", "member", "admin", "owner")

_FORMS = {
    "slack": (r"[uw][a-z0-9]{2,30}", "a Slack user id, like U012AB3CD"),
    "github": (r"[a-z0-9][a-z0-9_-]{0,38}", "a GitHub login"),
    "email": (r"[^@\s]{1,64}@[^@\s]{1,255}", "a mail address"),
}
_SELECT = """select *, array(select identity from identities where member_id = members.id order by 1) as identities
             from members """


@dataclass(frozen=True)
class Member:
    id: str
    name: str
    role: Role
    identities: tuple[str, ...]


def identity(source: str, handle: str) -> str:
    return f"{source}:{handle}".lower()


def checked_identity(source: str, handle: str) -> str:
    form, what = _FORMS[source]
    if not re.fullmatch(form, plain := handle.strip().removeprefix("@").lower()):
        raise UsageError(f"{handle[:80]!r} is not {what}")
    return identity(source, plain)


def add(tx: Tx, name: str, role: Role) -> Member:
    name = " ".join(name.split())
    if not 0 < len(name) <= 100 or ":" in name:
        raise UsageError("a member's name takes 1 to 100 characters, and no colon")
    sql = "insert into members (id, name, role) values (:id, :name, :role) on conflict do nothing returning id"
    if not (member_id := tx.value(sql, id=new_id("mbr"), name=name, role=role)):
        raise SpolaError(f"there is a member called {name} already")
    return get(tx, member_id)


def link(tx: Tx, member: Member, linked: str) -> None:
    if (holder := with_identity(tx, linked)) and holder.id != member.id:
        raise SpolaError(f"{linked} belongs to {holder.name}; unlink it there first")
    sql = "insert into identities (identity, member_id) values (:identity, :id) on conflict do nothing"
    tx.run(sql, identity=linked, id=member.id)


def unlink(tx: Tx, member: Member, linked: str) -> None:
    sql = "delete from identities where identity = :identity and member_id = :id"
    if not tx.run(sql, identity=linked, id=member.id).rowcount:
        raise SpolaError(f"{member.name} is not linked to {linked}")


def set_role(tx: Tx, member: Member, role: Role) -> None:
    tx.run("update members set role = :role where id = :id", id=member.id, role=role)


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
    """By id, by name, or by an identity with or without its source. For what an operator types, never for signing in."""
    wanted = named.strip().removeprefix("@").lower()
    matches = (
        member
        for member in every(tx)
        if wanted in (member.id, member.name.lower(), *member.identities)
        or any(wanted == linked.partition(":")[2] for linked in member.identities)
    )
    return min(matches, key=lambda member: wanted not in (member.id, member.name.lower()), default=None)


def get(tx: Tx, named: str) -> Member:
    if member := with_id(tx, named) or find(tx, named):
        return member
    raise SpolaError(f"there is no member {named} in workspace {tx.workspace}; `spola members list` shows them")
