"""Turns the slots that are due into Triggers, and vouches for those Triggers."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain

from config.errors import SpolaError
from config.settings import Workspace
from ports import audience, vendors
from ports.events import Data, Trigger
from ports.mandate import is_local
from ports.source import Origin, Source
from store import spaces
from store.access import members
from store.database import Database, StoreDown, Tx
from store.intake import schedules
from store.intake.schedules import Schedule
from store.tasks import workers
from work.schedules import runs
from work.spaces import access

LATE = timedelta(minutes=1)
STAGGER = timedelta(seconds=20)
_MOST_SLOTS_A_TRANSACTION = 2000
_RETRY = timedelta(seconds=30)
_LOOK_AHEAD = timedelta(seconds=3)  # Also the longest that a new schedule goes unseen.


class Scheduler:
    def __init__(
        self, database: Database, workspace: str, settings: Workspace,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
    ) -> None:  # fmt: skip
        self._database, self._workspace, self._settings, self._clock = database, workspace, settings, clock
        self._automated = False
        self.interval = 1.0

    def poll(self) -> None:
        """A paused workspace is treated as one that is down: it catches up when it is resumed."""
        now, problems = self._clock(), self._automate()
        with self._database.tx(self._workspace) as tx:
            near = schedules.due_by(tx, now + _LOOK_AHEAD)
        due = [schedule_id for schedule_id, at in near.items() if at <= now]
        # It sleeps until the next slot. One that was due may have more slots to catch up on.
        waits = [(at - now).total_seconds() if at > now else 1 for at in near.values()]
        self.interval = min(waits, default=_LOOK_AHEAD.total_seconds())
        for schedule_id in due:
            try:
                with self._database.tx(self._workspace) as tx:
                    _settle(tx, schedule_id, now)
            except StoreDown:
                raise
            except Exception as error:  # noqa: BLE001 - one broken schedule must not hold up the others
                problems.append(f"{schedule_id} cannot run: {error!r}")
                with self._database.tx(self._workspace) as tx:
                    schedules.postpone(tx, schedule_id, now + _RETRY)
        if problems:
            raise SpolaError("; ".join(problems))

    def _automate(self) -> list[str]:
        """Gives the spaces that the settings name their schedules, trying again while any is wrong."""
        if self._automated:
            return []
        with self._database.tx(self._workspace) as tx:
            problems = runs.apply_all_automations(tx, self._settings)
        self._automated = not problems
        return problems


def _settle(tx: Tx, schedule_id: str, now: datetime) -> None:
    """Of the slots that have passed, the latest runs and the others are skipped."""
    # Schedulers take turns, because a catch-up moves other schedules' rows too.
    tx.lock("scheduler")
    schedule = schedules.lock_if_due(tx, schedule_id, now)
    if schedule is None or schedule.next_at is None:
        return
    passed: list[datetime] = []
    following = None
    for slot in chain([schedule.next_at.astimezone(UTC)], schedule.pattern.slots(schedule.next_at)):
        if slot > now or len(passed) == _MOST_SLOTS_A_TRANSACTION:
            following = slot
            break
        passed.append(slot)
    latest = passed.pop() if following is None or following > now else None
    if passed:
        why = "the schedule was paused" if schedule.state == "paused" else "Spola was down or paused"
        schedules.skip(tx, schedule, {slot.isoformat(): slot for slot in passed}, why)
    schedules.set_next(tx, schedule.id, following)
    if following is None:
        schedules.set_state(tx, schedule.id, "done")
    if latest:
        _run(tx, schedule, latest, now)


def _run(tx: Tx, schedule: Schedule, slot: datetime, now: datetime) -> None:
    if why := _obstacle(tx, schedule):
        schedules.skip(tx, schedule, {slot.isoformat(): slot}, why)
        return
    late = now - slot > LATE
    note = f"This is late: it was due {schedule.pattern.show(slot)}." if late and schedule.action != "deadline" else ""
    runs.fire(tx, schedule, slot.isoformat(), slot, note)
    if schedule.action == "task" and schedule.next_at and now - schedule.next_at > LATE:
        schedules.stagger(tx, now - LATE, now + STAGGER)


def _obstacle(tx: Tx, schedule: Schedule) -> str | None:
    if schedule.state == "paused":
        return "the schedule was paused"
    if schedule.worker_id and workers.get(tx, schedule.worker_id).ended:
        return "the Worker had ended"
    busy = schedule.action == "task" and schedules.is_still_running(tx, schedule.id)
    return "the run before it was still going" if busy and schedule.pattern.kind != "once" else None


def _is_barred(tx: Tx, schedule: Schedule) -> bool:
    """Whether its creator has since been made a viewer, or made it as a member and has been removed."""
    if schedule.creator.startswith("mbr_"):
        member = members.with_id(tx, schedule.creator)
        return member is None or member.role == "viewer"
    member = members.with_identity(tx, members.identity(schedule.via, schedule.creator))
    return member is not None and member.role == "viewer"


class ScheduleSource(Source):
    def __init__(self, database: Database, workspace: str, settings: Workspace, sources: Mapping[str, Source]) -> None:
        self._database, self._workspace, self._settings, self._sources = database, workspace, settings, sources

    def identify(self, trigger: Trigger) -> Origin:
        if trigger.kind != "task":
            return Origin(trigger.audience, trigger.author_name, announce=True)
        with self._database.tx(self._workspace) as tx:
            schedule = schedules.find(tx, trigger.schedule_run.schedule)
            assert schedule is not None
            repos, barred = self._repos(tx, schedule), _is_barred(tx, schedule)
        barred = barred or self._has_lost_authority(schedule)
        return Origin(
            trigger.audience, trigger.author_name, addressed=True, refusal=self._refusal(schedule, repos, barred),
            mandate=replace(schedule.mandate, repos=repos), learned=Data(time_zone=schedule.pattern.zone),
        )  # fmt: skip

    def _has_lost_authority(self, schedule: Schedule) -> bool:
        """By the word of the service where its creator asked for it."""
        if source := self._sources.get(schedule.via):
            return not source.may_still_command(schedule.creator, schedule.mandate.repos)
        return bool(vendors.of(schedule.via).table)  # That service has been taken out of the settings.

    def _repos(self, tx: Tx, schedule: Schedule) -> tuple[str, ...]:
        """Those of its mandate in which its creator may still ask, from where it speaks."""
        found, seen_by = spaces.every(tx, self._settings), schedule.place.audience
        by_operator = schedule.via == "cli" and not schedule.creator.startswith("mbr_")
        if by_operator or schedule.via == runs.VIA_SPACE:
            allowed = [space for space in found if space.audience in (audience.TEAM, seen_by)]
        else:
            allowed = access.open_to(tx, found, schedule.via, schedule.creator, seen_by)
        known = {space.repo: space in allowed for space in found}
        # The operator may name any local repository, as with `spola ask`.
        return tuple(
            repo
            for repo in schedule.mandate.repos
            if known.get(repo, by_operator and is_local(repo)) and schedule.repo in (None, repo)
        )

    def _refusal(self, schedule: Schedule, repos: tuple[str, ...], barred: bool) -> str | None:
        if barred:
            return f"{schedule.creator_name}, who made it, may no longer command me"
        if schedule.repo and not repos:
            # A path may be that of a personal space, which this thread's readers must not learn of.
            name = "its repository" if is_local(schedule.repo) else schedule.repo
            return f"{name} is no longer among the spaces in which its creator may ask for work"
        return None
