"""Who may enter the console, by which link, and as whom."""

import contextlib
from collections.abc import Mapping
from dataclasses import replace

from config.load import Config
from ports import audience, vendors
from ports.errors import ServiceError
from ports.source import Source
from spola.control.access.members import memberships
from store.access import members, sign_ins
from store.access.members import Forbidden, Member, Person
from store.access.sign_ins import Holder
from store.database import Database, Tx
from store.reports import audit
from work import people

LINK_MINUTES = 15


def link_for_operator(database: Database, config: Config, name: str) -> str:
    return _link(database, config, dict.fromkeys(config.settings.workspaces, Holder(name=name)), name)


def link_for_member(database: Database, config: Config, workspace: str, named: str, by: str) -> str:
    """The link also signs in to other workspaces that have a member with one of the same identities."""
    with database.tx(workspace) as tx:
        member = members.get(tx, named)
    theirs = memberships(database, list(config.settings.workspaces), workspace, member)
    return _link(database, config, {name: Holder(person.member_id) for name, person in theirs.items()}, by)


def link_for_chat(tx: Tx, config: Config, person: Person) -> str:
    """Whoever can read the link can use it, so it is only ever the answer to a direct message."""
    asking = person.trigger
    if not (asking and vendors.with_direct_message(asking.audience) and person.human):
        raise Forbidden("a link to the console is given only in a direct message")
    unlisted = Holder(identity=members.identity(asking.source, asking.author), name=person.name)
    holder = Holder(person.member_id) if person.member_id else unlisted
    return _issue(tx, config, sign_ins.new_secret(), holder, asking)


def _link(database: Database, config: Config, holders: dict[str, Holder], by: str) -> str:
    secret, url = sign_ins.new_secret(), ""
    for workspace, holder in holders.items():
        with database.tx(workspace) as tx:
            url = _issue(tx, config, secret, holder, by)
    return url


def _issue(tx: Tx, config: Config, secret: str, holder: Holder, by: audit.Actor) -> str:
    sign_ins.add(tx, "link", secret, holder, LINK_MINUTES * 60)
    audit.record(tx, by, "console.link", holder.member_id)
    return f"{config.settings.server.url}/sign-in/link/{secret}"


def with_link(database: Database, config: Config, link: str) -> str | None:
    """Uses up the link, and returns the new session's secret."""
    secret, opened = sign_ins.new_secret(), False
    for workspace in config.settings.workspaces:
        with database.tx(workspace) as tx:
            if holder := sign_ins.take(tx, "link", link):
                sign_ins.add(tx, "session", secret, holder, config.settings.console.session)
                opened = True
    return secret if opened else None


def with_email(database: Database, config: Config, address: str) -> str | None:
    """For an address that the identity provider has verified. None if it is no member's."""
    secret, opened = sign_ins.new_secret(), False
    for workspace in config.settings.workspaces:
        with database.tx(workspace) as tx:
            if member := members.with_identity(tx, members.identity("email", address)):
                sign_ins.add(tx, "session", secret, Holder(member.id), config.settings.console.session)
                audit.record(tx, member.name, "console.oidc", member.id)
                opened = True
    return secret if opened else None


def sign_out(database: Database, config: Config, secret: str) -> None:
    for workspace in config.settings.workspaces:
        with database.tx(workspace) as tx:
            sign_ins.take(tx, "session", secret)


def person_of(database: Database, workspace: str, sources: Mapping[str, Source], secret: str) -> Person | None:
    """Read afresh each time, so that a removal or a new role holds from the next request."""
    with database.tx(workspace) as tx:
        holder = sign_ins.session(tx, secret)
        person = _person(tx, holder) if holder else None
    if holder and holder.identity and person and not person.member_id:
        # Someone whom only a chat knows has no member to remove. While the chat is down, their session holds.
        source, _, user = holder.identity.partition(":")
        with contextlib.suppress(ServiceError):
            return person if source in sources and sources[source].may_still_command(user, ()) else None
    return person


def _person(tx: Tx, holder: Holder) -> Person | None:
    if holder.member_id:
        member = members.with_id(tx, holder.member_id)
        return people.of_member(tx, member) if member else None
    assert holder.name is not None
    if holder.identity is None:
        # Others see a browser more easily than a shell, so the operator's session leaves out other people's DMs.
        return replace(people.operator(holder.name), audiences=tuple(audience.visible_to(audience.TERMINAL)))
    if member := members.with_identity(tx, holder.identity):
        return people.of_member(tx, member)
    unlisted = Member(holder.identity.partition(":")[2], holder.name, "member", (holder.identity,))
    return replace(people.of_member(tx, unlisted), member_id=None)
