"""Reading spaces: which there are, their history and their documents. Each person gets only what they may see."""

from pathlib import Path

from config.errors import SpolaError, UsageError
from config.load import Config
from config.settings import Workspace
from integrations import registry
from ports import audience
from ports.errors import ServiceError
from ports.mandate import is_local
from store import spaces
from store.access import members
from store.access.members import Person
from store.database import Tx
from store.reports import space_history
from store.reports.space_history import Change
from store.spaces import Space
from work.schedules import runs
from work.spaces import access, contents
from work.spaces.contents import Document
from work.spaces.mirrors import Spaces


def visible(tx: Tx, settings: Workspace, person: Person) -> list[Space]:
    return [space for space in spaces.every(tx, settings) if person.sees(space.audience)]


def named(found: list[Space], name: str) -> Space | None:
    """Finds a space by its repository, or by the last part of that if it is unique."""
    wanted = name.strip().lower()
    matches = [space for space in found if space.repo.lower() == wanted]
    matches = matches or [space for space in found if space.name.lower() == wanted]
    if len(matches) > 1:
        raise UsageError(f"{name} could be {' or '.join(space.repo for space in matches)}; name it in full")
    return next(iter(matches), None)


def find(tx: Tx, settings: Workspace, person: Person, name: str) -> Space:
    """A space that the person may not see is reported as missing."""
    if space := named(visible(tx, settings, person), name):
        return space
    raise SpolaError(f"there is no space {name[:200]} in workspace {tx.workspace}; `spola spaces list` shows them")


def names_of(tx: Tx, person: Person) -> set[str]:
    """The ids and identities by which a space's terms can name this person."""
    member = members.with_id(tx, person.member_id) if person.member_id else None
    spoken = {members.identity(person.trigger.source, person.trigger.author)} if person.trigger else set()
    return spoken | (access.names_of(member) if member else set())


def may_ask(tx: Tx, person: Person, space: Space) -> bool:
    return person.has("member") and (person.home == audience.TERMINAL or space.admits(names_of(tx, person)))


def shown(tx: Tx, someone: str) -> str:
    member = members.with_id(tx, someone)
    return member.name if member else someone


def summary(tx: Tx, space: Space) -> dict[str, object]:
    terms, approval = space.terms, space.terms.approval
    return {
        "name": space.name,
        "repo": space.repo,
        "where": space.forge,
        "holds": terms.holds,
        "personal": terms.personal,
        "owner": terms.owner and shown(tx, terms.owner),
        "contributors": None if terms.contributors is None else [shown(tx, one) for one in terms.contributors],
        "agents": terms.agents and list(terms.agents),
        "reviewer": approval.reviewer,
        "rounds": approval.rounds,
        "approvers": approval.approvers and [shown(tx, one) for one in approval.approvers],
        "other_than_requester": approval.other_than_requester,
        "automations": [item.model_dump() for item in terms.automations],
        "schedules": [schedule.id for schedule in runs.automations_of(tx, space.repo)] if terms.automations else [],
        "made_by": "command" if space.stored else "settings",
    }


def history(tx: Tx, config: Config, person: Person, name: str, limit: int = 50, fresh: bool = True) -> list[Change]:
    """The latest first."""
    if limit < 1:
        raise UsageError("the limit must be at least 1")
    space, folder = _opened(tx, config, person, name, fresh)
    return space_history.joined(tx, space.repo, contents.log(folder, limit), person.sees, limit)


def documents(tx: Tx, config: Config, person: Person, name: str, fresh: bool = True) -> list[Document]:
    return contents.documents(_opened(tx, config, person, name, fresh)[1])


def read(tx: Tx, config: Config, person: Person, name: str, path: str, fresh: bool = True) -> str:
    return contents.read(_opened(tx, config, person, name, fresh)[1], path)


def _opened(tx: Tx, config: Config, person: Person, name: str, fresh: bool) -> tuple[Space, Path]:
    """A local space is read in place. One on a forge is read from its mirror, as last fetched unless `fresh` and the forge is up."""
    settings = config.settings.workspaces[tx.workspace]
    space = find(tx, settings, person, name)
    spaces.wait_for_git(tx)
    if is_local(space.repo):
        return space, Path(space.repo)

    remotes = Spaces(config.home, tx.workspace, settings, registry.forges(settings))
    try:
        if fresh or not remotes.mirror(space.repo).filled:
            remotes.sync(space.repo)
    except ServiceError as error:
        if error.permanent or not remotes.mirror(space.repo).filled:
            raise
    return space, remotes.mirror(space.repo).path
