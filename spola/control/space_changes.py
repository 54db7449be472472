"""Making, changing and removing the spaces that the store holds."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from config.errors import SpolaError, UsageError
from config.load import Config
from config.settings import Workspace
from config.tables.spaces import UNBOUND_APPROVAL, Terms
from integrations import registry
from integrations.localgit import repos
from ports.mandate import is_local
from spola.control.spaces import find, names_of
from store import agents, spaces
from store.access import members
from store.access.members import Forbidden, Person
from store.database import Tx
from store.intake import schedules
from store.reports import audit
from store.spaces import Space
from work.schedules import runs

_NAME = re.compile(r"[a-z0-9][a-z0-9_.-]{0,62}")
_ON_A_FORGE = re.compile(r"\w[\w.-]*/[\w.-]+")


def create(tx: Tx, config: Config, person: Person, given: str, wanted: Mapping[str, Any]) -> Space:
    """`given` is a new repository's name, the path of one that exists, or OWNER/NAME on a forge."""
    settings, given = config.settings.workspaces[tx.workspace], given.strip()
    terms = _checked(tx, {"owner": person.member_id, **wanted})
    mine = terms.personal and terms.owner == person.member_id
    person.require("member" if mine else "admin", "make this space")
    if terms.personal and not mine and person.audiences is not None:
        raise Forbidden("a personal space is made by its owner")
    spaces.wait_for_git(tx)
    if is_new := not given.startswith(("/", "~", ".")) and "/" not in given:
        repo = _new(config.home / "spaces" / tx.workspace, given, terms)
    elif _ON_A_FORGE.fullmatch(given):
        repo = _on_a_forge(settings, given, terms)
    else:
        repo = _existing(config, person, given)
    spaces.hold(tx, repo)
    if spaces.find(tx, settings, repo):
        raise SpolaError(f"{repo} is a space already; `spola spaces show` has its terms")
    space = _save(tx, settings, person, repo, terms, "space.create")
    if is_local(repo):  # Last, so that a refusal leaves nothing on disk.
        (repos.make if is_new else repos.begin)(Path(repo))
    return space


def _new(folder: Path, name: str, terms: Terms) -> str:
    """Each person has their own folder, so a name clash cannot reveal someone else's personal space."""
    if not _NAME.fullmatch(name := name.lower()):
        raise UsageError(f"{name[:80]!r} is no name for a space: use up to 63 letters, digits, dots and dashes")
    return str(folder.resolve() / (terms.owner if terms.personal and terms.owner else "team") / name)


def _existing(config: Config, person: Person, given: str) -> str:
    if person.audiences is not None:
        raise Forbidden("only the terminal can make a space of a folder on this machine")
    if not (path := Path(given).expanduser()).is_dir():
        raise UsageError(f"there is no folder {given}; a plain name makes a new repository")
    repos.require_outside_sandboxes(config.home, path)
    return str(repos.root_of(path, given))


def _on_a_forge(settings: Workspace, given: str, terms: Terms) -> str:
    if terms.personal:
        raise UsageError("a personal space is local, since the workspace's credentials for its forge are the team's")
    if (forge := settings.forge_of(given)) is None:
        raise UsageError(f"{given} would be on a forge, and this workspace's settings name none. A folder is ./{given}")
    return registry.forges(settings)[forge].spelling(given)


def change(tx: Tx, settings: Workspace, person: Person, name: str, wanted: Mapping[str, Any]) -> Space:
    """What `wanted` leaves out stays as it is."""
    space = _managed(tx, settings, person, name)
    before = space.terms.model_dump()
    terms = _checked(tx, {**before, **wanted, "approval": {**before["approval"], **wanted.get("approval", {})}}, before)
    if terms.personal != space.terms.personal or (terms.personal and terms.owner != space.terms.owner):
        raise UsageError("who may see a space cannot change, since what it holds was written for them")
    return _save(tx, settings, person, space.repo, terms, "space.change")


def remove(tx: Tx, settings: Workspace, person: Person, name: str) -> Space:
    """The repository stays. Work under way would lose the space's policy, so there must be none."""
    space = _managed(tx, settings, person, name)
    if busy := spaces.work_under_way(tx, space.repo):
        raise SpolaError(f"{space.name} has work under way; first stop or decide {', '.join(busy)}")
    for schedule in runs.automations_of(tx, space.repo):
        schedules.set_state(tx, schedule.id, "removed")
    spaces.remove(tx, space.repo)
    _record(tx, person, "space.remove", space)
    return space


def _managed(tx: Tx, settings: Workspace, person: Person, name: str) -> Space:
    spaces.hold(tx, repo := find(tx, settings, person, name).repo)
    space = find(tx, settings, person, repo)
    person.require("member" if space.is_owned_by(names_of(tx, person)) else "admin", f"change {space.name}")
    if not space.stored:
        raise UsageError(f'the settings name {space.name}, so change it there, under spaces."{space.repo}"')
    return space


def _save(tx: Tx, settings: Workspace, person: Person, repo: str, terms: Terms, action: str) -> Space:
    if terms.approval.names_people and not is_local(repo):
        raise UsageError(UNBOUND_APPROVAL)
    space = spaces.put(tx, settings, repo, terms)
    runs.apply_automations(tx, settings, space)
    _record(tx, person, action, space)
    return space


def _record(tx: Tx, person: Person, action: str, space: Space) -> None:
    audit.record(tx, person.actor, action, None if space.terms.personal else space.repo)


def _checked(tx: Tx, wanted: Mapping[str, Any], before: Mapping[str, Any] | None = None) -> Terms:
    """Validates the terms, and stores members by id, which nobody can take over. A removed member may stay listed."""

    def who(someone: str) -> str:
        if before and someone.startswith("mbr_") and someone in repr(before):
            return someone
        source, _, handle = someone.strip().partition(":")
        if source.lower() in members.LINKABLE and not members.find(tx, someone):
            return members.checked_identity(source.lower(), handle)
        return members.get(tx, someone).id

    try:
        terms = Terms.model_validate(wanted)
    except ValidationError as error:
        problem = error.errors()[0]
        where = ".".join(map(str, problem["loc"]))
        raise UsageError(f"{where}: {problem['msg']}".removeprefix(": Value error, ")) from None
    for name in {*(terms.agents or ()), terms.approval.reviewer} - {None}:
        agents.get(tx, name or "")
    approvers = terms.approval.approvers and tuple(map(who, terms.approval.approvers))
    resolved = {
        "owner": terms.owner
        and (members.get(tx, terms.owner).id if terms.personal and not before else who(terms.owner)),
        "contributors": terms.contributors and tuple(map(who, terms.contributors)),
        "approval": terms.approval.model_copy(update={"approvers": approvers}),
    }
    return terms.model_copy(update=resolved)
