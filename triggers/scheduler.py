"""Turns the slots that are due into Triggers, and vouches for those Triggers."""

from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from itertools import chain

from config.errors import SpolaError
from config.settings import Workspace
from integrations.github.api import GitHubApi
from integrations.mail.settings import listed
from integrations.slack.api import SlackApi
from integrations.slack.members import has_left
from ports import audience
from ports.mandate import is_local
from store import outbox, spaces
from store.access import members
from store.database import Database, StoreDown, Tx
from store.intake import schedules
from store.intake.schedules import Schedule
from store.intake.triggers import Origin, Trigger
from store.tasks import workers
from work.spaces import automations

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
            sql = """select id, due_at from schedules where due_at <= :soon and not (select paused from workspaces)
                     order by next_at"""
            near: dict[str, datetime] = dict(tx.run(sql, soon=now + _LOOK_AHEAD).all())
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
                    sql = "update schedules set due_at = :at where id = :id and due_at is not null"
                    tx.run(sql, id=schedule_id, at=now + _RETRY)
        if problems:
            raise SpolaError("; ".join(problems))

    def _automate(self) -> list[str]:
        """Gives the spaces that the settings name their schedules, trying again while any is wrong."""
        if self._automated:
            return []
        with self._database.tx(self._workspace) as tx:
            problems = automations.apply_all(tx, self._settings)
        self._automated = not problems
        return problems


def _settle(tx: Tx, schedule_id: str, now: datetime) -> None:
    """Of the slots that have passed, the latest runs and the others are skipped."""
    # Schedulers take turns, because a catch-up moves other schedules' rows too.
    tx.take_turn("scheduler")
    sql = "select * from schedules where id = :id and due_at <= :now for update"
    schedule = tx.first(Schedule, sql, id=schedule_id, now=now)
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
    tx.run("update schedules set next_at = :at, due_at = :at where id = :id", id=schedule.id, at=following)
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
    schedules.fire(tx, schedule, slot.isoformat(), slot, note)
    if schedule.action == "task" and schedule.next_at and now - schedule.next_at > LATE:
        tx.run(
            """update schedules set due_at = :turn
               where action = 'task' and due_at < :turn and next_at < :overdue""",
            turn=now + STAGGER, overdue=now - LATE,
        )  # fmt: skip


def _obstacle(tx: Tx, schedule: Schedule) -> str | None:
    if schedule.state == "paused":
        return "the schedule was paused"
    if schedule.worker_id and workers.get(tx, schedule.worker_id).ended:
        return "the Worker had ended"
    busy = schedule.action == "task" and tx.value(
        """select t.state in ('new', 'queued') or exists (
                      select from workers w join sessions s using (workspace, id)
                      where w.trigger_id = t.id and s.state in ('ready', 'running'))
           from schedule_slots slot join triggers t on t.id = slot.trigger_id
           where slot.schedule_id = :id order by slot.at desc limit 1""",
        id=schedule.id,
    )
    return "the run before it was still going" if busy and schedule.pattern.kind != "once" else None


def _is_barred(tx: Tx, schedule: Schedule) -> bool:
    """Whether its creator has since been made a viewer, or made it as a member and has been removed."""
    if schedule.creator.startswith("mbr_"):
        member = members.with_id(tx, schedule.creator)
        return member is None or member.role == "viewer"
    member = members.with_identity(tx, members.identity(schedule.via, schedule.creator))
    return member is not None and member.role == "viewer"


class ScheduleSource:
    def __init__(
        self, database: Database, workspace: str, settings: Workspace,
        slack: SlackApi | None = None, github: GitHubApi | None = None,
    ) -> None:  # fmt: skip
        self._database, self._workspace, self._settings = database, workspace, settings
        self._slack, self._github = slack, github

    def identify(self, trigger: Trigger) -> Origin:
        if trigger.kind != "task":
            return Origin(trigger.audience, trigger.author_name, announce=True)
        with self._database.tx(self._workspace) as tx:
            schedule = schedules.find(tx, trigger.detail["schedule"])
            assert schedule is not None
            repos, barred = self._repos(tx, schedule), _is_barred(tx, schedule)
        barred = barred or self._has_lost_authority(schedule)
        return Origin(
            trigger.audience, trigger.author_name, addressed=True, refusal=self._refusal(schedule, repos, barred),
            mandate=replace(schedule.mandate, repos=repos), time_zone=schedule.pattern.zone,
        )  # fmt: skip

    def _has_lost_authority(self, schedule: Schedule) -> bool:
        """By the word of the service where its creator asked for it."""
        if schedule.via == "slack" and self._slack:
            return has_left(self._slack, schedule.creator)
        if schedule.via == "github" and self._github:
            return not all(self._github.may_write(repo, schedule.creator) for repo in schedule.mandate.repos)
        if schedule.via == "email":
            return not (self._settings.email and listed(schedule.creator, self._settings.email.allow))
        return False

    def _repos(self, tx: Tx, schedule: Schedule) -> tuple[str, ...]:
        """Those of its mandate in which its creator may still ask, from where it speaks."""
        found, seen_by = spaces.every(tx, self._settings), schedule.place.audience
        by_operator = schedule.via == "cli" and not schedule.creator.startswith("mbr_")
        if by_operator or schedule.via == automations.VIA:
            allowed = [space for space in found if space.audience in (audience.TEAM, seen_by)]
        else:
            allowed = spaces.open_to(tx, found, schedule.via, schedule.creator, seen_by)
        known = {space.repo: space in allowed for space in found}
        # The operator may name any local repository, as with `spola ask`.
        return tuple(
            repo
            for repo in schedule.mandate.repos
            if known.get(repo, by_operator and is_local(repo)) and schedule.repo in (None, repo)
        )

    def _refusal(self, schedule: Schedule, repos: tuple[str, ...], barred: bool) -> str | None:
        allowed = self._settings.slack.allowed_users if self._settings.slack else ()
        if barred or (schedule.via == "slack" and allowed is not None and schedule.creator not in allowed):
            return f"{schedule.creator_name}, who made it, may no longer command me"
        if schedule.repo and not repos:
            # A path may be that of a personal space, which this thread's readers must not learn of.
            name = "its repository" if is_local(schedule.repo) else schedule.repo
            return f"{name} is no longer among the spaces in which its creator may ask for work"
        return None

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """A schedule's Trigger holds all there is."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None:
        """Nobody is waiting for a receipt."""

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None:
        """Pausing it means that this is said once, and not at every slot."""
        schedule = schedules.lock(tx, trigger.detail["schedule"])
        text = f"I did not run {schedule.id}: {why}."
        if schedule.state == "active":
            schedules.set_state(tx, schedule.id, "paused")
            text += f" It is paused until `spola schedules resume {schedule.id}`."
        outbox.say(tx, trigger, text)
