"""In which spaces a Trigger may start or steer work."""

from dataclasses import replace

from config.settings import Workspace
from ports import audience, vendors
from ports.events import Trigger
from ports.mandate import Mandate
from ports.source import Origin
from store import spaces
from store.database import Tx
from store.intake import schedules
from store.tasks.workers import Worker
from work.spaces import access


def granted(tx: Tx, settings: Workspace, trigger: Trigger, origin: Origin) -> Origin:
    """Adds the author's mandate to the origin, or a refusal if they may not ask for work in the Trigger's space."""
    if origin.refusal or (origin.mandate and trigger.source == schedules.SOURCE):
        return origin
    found = spaces.every(tx, settings)
    allowed = tuple(space.repo for space in access.open_to(tx, found, trigger.source, trigger.author, origin.audience))
    if origin.mandate:
        barred = {space.repo for space in found}.difference(allowed)
        mandate = replace(origin.mandate, repos=tuple(repo for repo in origin.mandate.repos if repo not in barred))
    else:
        extra = origin.extra_repos if origin.audience == audience.TERMINAL else ()
        mandate = Mandate(tuple(dict.fromkeys((*extra, *allowed))))
    about = trigger.data.repo
    if about not in mandate.repos and any(space.repo == about for space in found):
        return replace(origin, refusal="only the contributors of this space may ask for work in it")
    return replace(origin, mandate=mandate)


def standing(tx: Tx, settings: Workspace, trigger: Trigger) -> Mandate:
    """For unasked work: the repository that the Trigger is about, or else any of the team's.

    Where a space names its contributors, only their words and its own red builds start work in it.
    """
    found = [space for space in spaces.every(tx, settings) if not space.terms.personal]
    if trigger.data.spaces is not None:
        found = [space for space in found if space.repo in trigger.data.spaces]
    if is_about_a_repo := vendors.is_about_repositories(trigger.source):
        found = [space for space in found if space.repo == trigger.data.repo]
    if trigger.kind != "ci_failed" or not is_about_a_repo:
        found = access.open_to(tx, found, trigger.source, trigger.author, audience.TEAM)
    return Mandate(tuple(space.repo for space in found), unasked=True)


def may_steer(tx: Tx, settings: Workspace, trigger: Trigger, origin: Origin, worker: Worker) -> bool:
    if not worker.repo or (origin.mandate and worker.repo in origin.mandate.repos):
        return True
    space = spaces.find(tx, settings, worker.repo)
    return space is None or bool(access.open_to(tx, [space], trigger.source, trigger.author, origin.audience))
