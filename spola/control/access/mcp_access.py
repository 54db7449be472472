"""Who an MCP client acts as, and what its session lets it read and write. Nothing here outlives one call."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from config.errors import SpolaError
from store.access import keys, members, sign_ins
from store.access.members import Forbidden, Person
from store.access.sign_ins import McpSession
from store.database import Database, Tx
from store.reports import audit
from work import people
from work.people import shared


@dataclass(frozen=True)
class Credential:
    workspace: str
    id: str  # The owner of its MCP sessions.
    person: Callable[[Tx], Person]


def of_key(workspace: str, key_id: str) -> Credential:
    """For a key, or for an OAuth grant."""

    def person(tx: Tx) -> Person:
        key = keys.in_force(tx, key_id)
        if not (key := keys.in_force(tx, key.parent_id) if key and key.parent_id else key):
            raise Forbidden("this key has been revoked")
        return people.of_key(tx, key)

    return Credential(workspace, key_id, person)


def of_operator(workspace: str, name: str) -> Credential:
    """The client is a model, so it sees only what the team may see, unlike the terminal."""
    return Credential(workspace, f"stdio:{name}", lambda _tx: shared(people.operator(name)))


def of_member(workspace: str, member_id: str) -> Credential:
    def person(tx: Tx) -> Person:
        if not (member := members.with_id(tx, member_id)):
            raise Forbidden(f"the member {member_id} has been removed")
        return people.of_member(tx, member)

    return Credential(workspace, f"stdio:{member_id}", person)


@contextmanager
def reading(database: Database, credential: Credential, session_id: str | None) -> Iterator[tuple[Tx, Person]]:
    with database.tx(credential.workspace) as tx:
        person = credential.person(tx)
        yield tx, person if session_id and _session(tx, credential, session_id).private else shared(person)


@dataclass(frozen=True)
class Writing:
    tx: Tx
    person: Person
    session: McpSession
    credential: Credential

    def audit(self, action: str, target: str) -> None:
        audit.record(
            self.tx, self.person.actor, f"mcp.{action}", target, session=self.session.id, key=self.credential.id
        )


@contextmanager
def writing(database: Database, credential: Credential, session_id: str) -> Iterator[Writing]:
    with database.tx(credential.workspace) as tx:
        person, session = credential.person(tx), _session(tx, credential, session_id)
        person.require("member", "change anything")
        yield Writing(tx, person if session.private else shared(person), session, credential)


def _session(tx: Tx, credential: Credential, session_id: str) -> McpSession:
    if session := sign_ins.mcp_session(tx, credential.id, session_id.strip()):
        return session
    raise SpolaError(
        f"there is no session {session_id[:40]} of yours in workspace {tx.workspace}; open_session gives you one"
    )
