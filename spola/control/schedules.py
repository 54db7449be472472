"""What an operator does to schedules."""

from datetime import datetime
from zoneinfo import ZoneInfo

from config.errors import SpolaError, UsageError
from config.settings import Workspace
from store import schedules
from store.database import Tx
from store.mandate import Mandate
from store.patterns import Pattern
from store.schedules import Plan, Schedule, State
from triggers import places


def plan(
    settings: Workspace, pattern: Pattern, text: str, by: str, *,
    remind: bool, repo: str | None, agent: str | None, channel: str | None, read_only: bool,
) -> Plan:  # fmt: skip
    if channel and not settings.slack:
        raise UsageError("--channel needs Slack, which this workspace's settings do not have")
    return Plan(
        action="reminder" if remind else "task", pattern=pattern, text=text, repo=repo, agent=agent, creator=by,
        creator_name=by, via="cli", mandate=Mandate((repo,) if repo else settings.repos, write=not read_only),
        place=places.home(settings, "", channel),
    )  # fmt: skip


def find(tx: Tx, schedule_id: str) -> Schedule:
    if schedule := schedules.find(tx, schedule_id.strip()):
        return schedule
    raise SpolaError(f"there is no schedule {schedule_id} in workspace {tx.workspace}; `spola schedules` shows them")


def _live(tx: Tx, schedule_id: str) -> Schedule:
    schedule = schedules.lock(tx, find(tx, schedule_id).id)
    if schedule.state not in ("active", "paused"):
        raise SpolaError(f"{schedule.id} is {schedule.state}; `spola schedules add` makes a new one")
    return schedule


def set_state(tx: Tx, schedule_id: str, state: State) -> Schedule:
    return schedules.set_state(tx, _live(tx, schedule_id).id, state)


def run(tx: Tx, schedule_id: str, by: str, now: datetime) -> str | None:
    """An extra run, which leaves the schedule's own slots alone. Returns its Trigger."""
    schedule = _live(tx, schedule_id)
    if schedule.action == "deadline":
        raise SpolaError(f"{schedule.id} is the deadline of {schedule.worker_id}, which cannot be run early")
    return schedules.fire(tx, schedule, f"asked:{now.isoformat()}", now, f"{by} asked for this run.")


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
