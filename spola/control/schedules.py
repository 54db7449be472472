"""What people do to schedules."""

from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from config.errors import SpolaError, UsageError
from config.load import Config
from ports import audience
from ports.mandate import Mandate
from spola.control.tasks import asking
from store import spaces
from store.access.people import Person
from store.database import Tx
from store.intake import schedules
from store.intake.patterns import Pattern
from store.intake.schedules import Plan, Schedule, State
from store.intake.threads import Place
from store.reports import audit
from triggers import places
from work.spaces import automations


def add(
    tx: Tx, config: Config, person: Person, via: str, pattern: Pattern, text: str, now: datetime, *,
    remind: bool = False, repo: str | None = None, agent: str | None = None, channel: str | None = None,
    read_only: bool = False,
) -> Schedule:  # fmt: skip
    """It speaks to the team, unless it is about a personal space."""
    person.require("member", "add a schedule")
    settings = config.settings.workspaces[tx.workspace]
    if channel and not settings.slack:
        raise UsageError("--channel needs Slack, which this workspace's settings do not have")
    repo = asking.repo_for(tx, config, person, repo) if repo else None
    space, place = spaces.find(tx, settings, repo), places.home(settings, "", channel)
    if space and space.audience != audience.TEAM:
        if channel:
            raise UsageError(f"{space.name} is personal, so its schedules cannot speak in a channel")
        place = Place("nowhere", "", {}, space.audience)
    plan = Plan(
        action="reminder" if remind else "task", pattern=pattern, text=text, repo=repo, agent=agent,
        creator=person.author, creator_name=person.name, via=via, place=place,
        mandate=Mandate((repo,) if repo else spaces.known_to(tx, settings, audience.TEAM), write=not read_only),
    )  # fmt: skip
    return schedules.create(tx, plan, now)


def listed(tx: Tx, person: Person, ended: bool = False) -> list[Schedule]:
    found = schedules.every(tx) if ended else schedules.live(tx)
    return [schedule for schedule in found if person.sees(schedule.place.audience)]


def find(tx: Tx, person: Person, schedule_id: str) -> Schedule:
    if (schedule := schedules.find(tx, schedule_id.strip())) and person.sees(schedule.place.audience):
        return schedule
    raise SpolaError(
        f"there is no schedule {schedule_id[:40]} in workspace {tx.workspace}; `spola schedules` shows them"
    )


def _live(tx: Tx, person: Person, schedule_id: str) -> Schedule:
    found = find(tx, person, schedule_id)
    person.require("member", "change or run a schedule")
    schedule = schedules.lock(tx, found.id)
    if schedule.state not in ("active", "paused"):
        raise SpolaError(f"{schedule.id} is {schedule.state}; `spola schedules add` makes a new one")
    return schedule


def set_state(tx: Tx, person: Person, schedule_id: str, state: State) -> Schedule:
    schedule = schedules.set_state(tx, _live(tx, person, schedule_id).id, state)
    verb = {"active": "resume", "paused": "pause", "removed": "remove"}[state]
    audit.record(tx, person.actor, f"schedule.{verb}", schedule.id)
    return schedule


def edit(
    tx: Tx, person: Person, via: str, schedule_id: str, pattern: Pattern | None, text: str | None, now: datetime
) -> Schedule:
    """A run speaks as its creator. So an admin who rewords someone else's schedule becomes that."""
    schedule = _live(tx, person, schedule_id)
    if schedule.action == "deadline":
        raise SpolaError(f"{schedule.id} is the deadline of {schedule.worker_id}; ask the Router for another")
    if schedule.via == automations.VIA:
        raise SpolaError(f"{schedule.id} is an automation of {schedule.repo}; change it in that space's terms")
    edited = replace(
        schedule, pattern=pattern or schedule.pattern, text=schedule.text if text is None else text.strip()
    )
    if schedule.creator.lower() not in person.handles:
        person.require("admin", "edit someone else's schedule")
        if edited.text != schedule.text:
            edited = replace(edited, creator=person.author, creator_name=person.name, via=via, request_id=None)
    audit.record(tx, person.actor, "schedule.edit", schedule.id)
    return schedules.change(tx, schedule, edited, now)


def run(tx: Tx, person: Person, schedule_id: str, now: datetime) -> str | None:
    """An extra run, which leaves the schedule's own slots alone. Returns its Trigger."""
    schedule = _live(tx, person, schedule_id)
    if schedule.action == "deadline":
        raise SpolaError(f"{schedule.id} is the deadline of {schedule.worker_id}, which cannot be run early")
    audit.record(tx, person.actor, "schedule.run", schedule.id)
    return schedules.fire(tx, schedule, f"asked:{now.isoformat()}", now, f"{person.name} asked for this run.")


def summary(schedule: Schedule) -> dict[str, object]:
    zone, place = ZoneInfo(schedule.pattern.zone), schedule.place
    return {
        "id": schedule.id,
        "state": schedule.state,
        "action": schedule.action,
        "kind": schedule.pattern.kind,
        "pattern": schedule.pattern.text,
        "when": str(schedule.pattern),
        "time_zone": schedule.pattern.zone,
        "next_runs": [at.astimezone(zone) for at in schedule.upcoming() if schedule.state == "active"],
        "text": schedule.text,
        "repo": schedule.repo,
        "agent": schedule.agent,
        "creator": schedule.creator_name,
        "speaks_in": place.key or place.address.get("channel"),
        "audience": place.audience,
    }
