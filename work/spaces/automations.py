"""A space's automations. Each is a schedule that fires on an event, and inherits its guards against loops."""

import shlex
from datetime import UTC, datetime

from config.errors import UsageError
from config.settings import Workspace
from ports import audience, vendors
from ports.mandate import Mandate
from store import agents, spaces
from store.database import Tx
from store.intake import schedules
from store.intake.schedules import Pattern, Plan, Schedule
from store.spaces import Space
from work.delivery import places
from work.schedules import filters, runs

VIA = "space"


def of_space(tx: Tx, repo: str) -> list[Schedule]:
    return [schedule for schedule in schedules.live(tx) if (schedule.via, schedule.repo) == (VIA, repo)]


def apply(tx: Tx, settings: Workspace, space: Space) -> None:
    """Makes its schedules those of its terms. One that has not changed keeps its runs, and stays paused if it was."""
    wanted = {_gist(tx, plan): plan for plan in _plans(tx, settings, space)}
    for schedule in of_space(tx, space.repo):
        if not wanted.pop(_gist(tx, schedule), None):
            schedules.set_state(tx, schedule.id, "removed")
    for plan in wanted.values():
        runs.create(tx, plan, datetime.now(UTC))


def apply_all(tx: Tx, settings: Workspace) -> list[str]:
    """After the settings may have changed. Returns what is wrong; one space's fault costs no other its automations."""
    tx.lock("automations")
    found, problems = spaces.every(tx, settings), []
    for schedule in schedules.live(tx):
        if schedule.via == VIA and all(space.repo != schedule.repo for space in found):
            schedules.set_state(tx, schedule.id, "removed")
    for space in (space for space in found if not space.stored):
        try:
            apply(tx, settings, space)
        except UsageError as error:
            problems.append(f'spaces."{space.repo}".automations: {error}')
    return problems


def _plans(tx: Tx, settings: Workspace, space: Space) -> list[Plan]:
    place = places.home(settings) if space.audience == audience.TEAM else places.nowhere(space.audience)
    return [
        Plan(
            action="task", pattern=Pattern("event", _event(item.on, space.repo), settings.time_zone), text=item.task,
            repo=space.repo, agent=item.agent and agents.get(tx, item.agent).name, creator=VIA,
            creator_name=f"an automation of {space.name}", via=VIA,
            mandate=Mandate((space.repo,), write=not item.read_only), place=place,
        )
        for item in space.terms.automations
    ]  # fmt: skip


def _event(on: str, repo: str) -> str:
    """An event that is about a repository means this one, unless it names another."""
    wanted = filters.parse(on)
    is_about_one = wanted.source == "system" or vendors.is_about_repositories(wanted.source)
    return f"{on} {shlex.quote(f'repo:{repo}')}" if is_about_one and not wanted.repo else on


def _gist(tx: Tx, plan: Plan) -> tuple[object, ...]:
    where = (plan.place.source, plan.place.address.get("channel"), plan.place.audience)
    return plan.pattern.text, tx.redact(plan.text), plan.agent, plan.mandate, where
