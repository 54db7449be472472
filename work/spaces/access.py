"""Who may ask for work in each space, who is told of it, and which agent takes its tasks."""

from config.agent_folders import DEFAULT
from config.errors import UsageError
from config.settings import Workspace
from ports import audience, vendors
from store import spaces
from store.access import keys, members
from store.access.members import Member
from store.database import Tx
from store.intake.threads import DIRECT
from store.spaces import Space

_CONFINED_KEY = audience.outside("key_")


def names_of(member: Member) -> set[str]:
    return {member.id, member.name.lower(), *member.identities}


def names_behind(tx: Tx, source: str, author: str) -> set[str]:
    """The names under which a space may list a verified author. Never a display name, which anyone can choose."""
    identity = members.identity(source, author)
    member = members.with_id(tx, author) if source in DIRECT else members.with_identity(tx, identity)
    return {identity} | (names_of(member) if member else set())


def open_to(tx: Tx, found: list[Space], source: str, author: str, seen_by: str) -> list[Space]:
    """Where this author may ask for work, from a thread of this audience. A personal space is asked for in private."""
    if seen_by.startswith(_CONFINED_KEY):
        key = keys.in_force(tx, seen_by.partition(":")[2])
        return given_to(tx, found, key) if key else []
    if all(space.is_open for space in found):
        return found
    if seen_by == audience.TERMINAL:
        return [space for space in found if space.audience in audience.visible_to(seen_by)]
    names = names_behind(tx, source, author)
    return [
        space
        for space in found
        if space.admits(names) and (space.audience in (audience.TEAM, seen_by) or vendors.with_direct_message(seen_by))
    ]


def given_to(tx: Tx, found: list[Space], key: keys.Key) -> list[Space]:
    """Where a confined key may ask for work: never in a personal space, nor where its member may not."""
    member, given = members.with_id(tx, key.member_id) if key.member_id else None, {repo.lower() for repo in key.spaces}
    return [
        space
        for space in found
        if space.repo.lower() in given and not space.terms.personal and (not member or space.admits(names_of(member)))
    ]


def home_of(tx: Tx, seen_by: str) -> str:
    """A member's own audience, if this one is their DM."""
    chat = vendors.with_direct_message(seen_by)
    member_id = chat and members.last_to_command(tx, chat.name, seen_by)
    return audience.private(member_id) if member_id else seen_by


def known_to(tx: Tx, settings: Workspace, seen_by: str) -> tuple[str, ...]:
    """The repositories that the Router of this audience is told of."""
    found = spaces.every(tx, settings)
    home = home_of(tx, seen_by) if any(space.terms.personal for space in found) else seen_by
    return tuple(space.repo for space in found if space.audience in (audience.TEAM, home))


def agent_for(tx: Tx, settings: Workspace, repo: str | None, wanted: str | None) -> str:
    """The agent that takes a task there. Raises UsageError if the space does not allow the one wanted."""
    space, wanted = spaces.find(tx, settings, repo), (wanted or "").strip().lower()
    if space is None or space.terms.agents is None:
        return wanted or DEFAULT
    if wanted and wanted not in space.terms.agents:
        raise UsageError(
            f"{space.name} does not allow the agent {wanted[:80]}; it allows: {', '.join(space.terms.agents)}"
        )
    return wanted or (DEFAULT if DEFAULT in space.terms.agents else space.terms.agents[0])
