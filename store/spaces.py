"""The spaces of a workspace, and who may ask for work in each."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from pathlib import Path

from config.agent_folders import DEFAULT
from config.errors import UsageError
from config.settings import Workspace
from config.spaces import Terms
from ports import audience, vendors
from store.access import keys, members
from store.access.members import Member
from store.database import Tx
from store.intake.threads import DIRECT

_CONFINED_KEY = audience.outside("key_")


@dataclass(frozen=True)
class Space:
    repo: str
    terms: Terms
    audience: str
    stored: bool  # False if the settings name it.
    forge: str | None  # None if it is on a forge that the settings no longer have.

    @property
    def name(self) -> str:
        return Path(self.repo).name

    @property
    def is_open(self) -> bool:
        return not self.terms.personal and self.terms.contributors is None

    def is_owned_by(self, names: Collection[str]) -> bool:
        return among(names, [self.terms.owner] if self.terms.owner else [])

    def admits(self, names: Collection[str]) -> bool:
        return self.is_open or self.is_owned_by(names) or among(names, self.terms.contributors or ())


@dataclass(frozen=True)
class _Row:
    repo: str
    terms: Terms


def every(tx: Tx, settings: Workspace) -> list[Space]:
    """In an order that holds. Where both have a repository, the settings count."""
    named = {repo.lower() for repo in settings.repos}
    rows = tx.all(_Row, "select repo, terms from spaces order by created_at, repo")
    return [
        *(_space(tx, settings, repo, settings.space(repo), stored=False) for repo in settings.repos),
        *(_space(tx, settings, row.repo, row.terms, stored=True) for row in rows if row.repo.lower() not in named),
    ]


def _space(tx: Tx, settings: Workspace, repo: str, terms: Terms, stored: bool) -> Space:
    seen_by = audience.TEAM
    if terms.personal and stored:
        seen_by = audience.private(terms.owner or "")
    elif terms.personal:
        owner = members.find(tx, terms.owner or "")
        seen_by = audience.private(owner.id) if owner else audience.TERMINAL
    return Space(repo, terms, seen_by, stored, settings.forge_of(repo))


def find(tx: Tx, settings: Workspace, repo: str | None) -> Space | None:
    """None for a repository that only the terminal knows."""
    return next((space for space in every(tx, settings) if space.repo.lower() == repo.lower()), None) if repo else None


def stored_as(tx: Tx, repo: str) -> str | None:
    """How a stored space spells its repository."""
    spelt: str | None = tx.value("select repo from spaces where lower(repo) = lower(:repo)", repo=repo)
    return spelt


def put(tx: Tx, settings: Workspace, repo: str, terms: Terms) -> Space:
    tx.run(
        """insert into spaces (repo, terms) values (:repo, :terms)
           on conflict (workspace, repo) do update set terms = excluded.terms""",
        repo=repo, terms=terms.model_dump(mode="json"),
    )  # fmt: skip
    return _space(tx, settings, repo, terms, stored=True)


def remove(tx: Tx, repo: str) -> None:
    tx.run("delete from spaces where repo = :repo", repo=repo)


def hold(tx: Tx, repo: str) -> None:
    """Changes to one repository take turns, whichever workspace makes them."""
    wait_for_git(tx)
    tx.run("select pg_advisory_xact_lock(hashtextextended(:name, 0))", name=f"space {repo.lower()}")


def wait_for_git(tx: Tx) -> None:
    """Git may take longer than a transaction is otherwise allowed to stand idle."""
    tx.run("set local idle_in_transaction_session_timeout = '15min'")


def among(names: Collection[str], listed: Iterable[str]) -> bool:
    return any(someone.lower() in names for someone in listed)


def names_of(member: Member) -> set[str]:
    return {member.id, member.name.lower(), *member.identities}


def names_behind(tx: Tx, source: str, author: str) -> set[str]:
    """What a space's lists may call a verified author. Never a display name, which anyone can choose."""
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
    member_id = chat and tx.value(
        """select member_id from identities where identity = (
               select source || ':' || lower(author) from triggers
               where audience = :audience and source = :source and mandate is not null order by seq desc limit 1)""",
        audience=seen_by,
        source=chat.name,
    )
    return audience.private(member_id) if member_id else seen_by


def known_to(tx: Tx, settings: Workspace, seen_by: str) -> tuple[str, ...]:
    """The repositories that the Router of this audience is told of."""
    found = every(tx, settings)
    home = home_of(tx, seen_by) if any(space.terms.personal for space in found) else seen_by
    return tuple(space.repo for space in found if space.audience in (audience.TEAM, home))


def agent_for(tx: Tx, settings: Workspace, repo: str | None, wanted: str | None) -> str:
    """The agent that takes a task there. Raises UsageError if the space does not allow the one wanted."""
    space, wanted = find(tx, settings, repo), (wanted or "").strip().lower()
    if space is None or space.terms.agents is None:
        return wanted or DEFAULT
    if wanted and wanted not in space.terms.agents:
        raise UsageError(
            f"{space.name} does not allow the agent {wanted[:80]}; it allows: {', '.join(space.terms.agents)}"
        )
    return wanted or (DEFAULT if DEFAULT in space.terms.agents else space.terms.agents[0])


def work_under_way(tx: Tx, repo: str) -> list[str]:
    """The ids of its live Workers, and of the cards for its branches that have no pull request."""
    sql = """select id from workers join sessions using (workspace, id)
             where repo = :repo and state not in ('done', 'failed', 'stopped')
             union all select id from cards where kind = 'merge' and proposal ->> 'repo' = :repo
               and proposal ->> 'url' is null and state in ('draft', 'proposed', 'reviewing', 'conflicted')"""
    return tx.values(sql, repo=repo)
