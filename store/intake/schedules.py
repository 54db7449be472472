"""Schedules and their slots. A slot commits together with its Trigger, so it runs once or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Literal

from config.errors import UsageError
from ports import audience
from ports.events import Arrival, Event, Place, ScheduleRun, Trigger
from ports.mandate import Mandate
from store import agents
from store.database import Tx, new_id
from store.intake import filters, patterns, threads, triggers
from store.intake.patterns import Pattern
from store.tasks.workers import Worker

SOURCE = "schedule"
MOST_EVENT_RUNS_AN_HOUR = 10
_LONGEST_TEXT = 4000
_LIVE = "state in ('active', 'paused')"

State = Literal["active", "paused", "done", "removed"]


@dataclass(frozen=True, kw_only=True)
class Plan:
    """What a schedule does, when, where, and on whose authority. A `place` with no key is a new thread each time."""

    action: Literal["task", "reminder", "deadline"]
    pattern: Pattern
    text: str
    repo: str | None = None
    agent: str | None = None
    creator: str
    creator_name: str
    via: str
    mandate: Mandate
    place: Place
    request_id: str | None = None
    worker_id: str | None = None


@dataclass(frozen=True, kw_only=True)
class Schedule(Plan):
    id: str
    state: State
    next_at: datetime | None
    created_at: datetime

    def upcoming(self, count: int = 3) -> list[datetime]:
        return [self.next_at, *islice(self.pattern.slots(self.next_at), count - 1)] if self.next_at else []


@dataclass(frozen=True)
class Slot:
    at: datetime
    outcome: Literal["run", "skipped"]
    note: str
    trigger_id: str | None


def _checked(text: str) -> str:
    if not 0 < len(text.strip()) <= _LONGEST_TEXT:
        raise UsageError(f"a schedule needs a text, saying what to do, of 1 to {_LONGEST_TEXT:,} characters")
    return text.strip()


def create(tx: Tx, plan: Plan, now: datetime) -> Schedule:
    text, agent = _checked(plan.text), (plan.agent or "").strip().lower() or None
    if agent:
        agents.get(tx, agent)
    if plan.action != "task" and (agent or plan.repo):
        raise UsageError("a reminder only posts its text, so it takes no agent and no repository")
    return tx.one(
        Schedule,
        """insert into schedules (id, action, pattern, text, repo, agent, creator, creator_name, via, mandate, place,
                                  request_id, worker_id, next_at, due_at)
           values (:id, :action, :pattern, :text, :repo, :agent, :creator, :creator_name, :via, :mandate, :place,
                   :request_id, :worker_id, :first, :first) returning *""",
        id=new_id("sch"), first=next(plan.pattern.slots(now), None),
        **vars(replace(plan, text=tx.redact(text), agent=agent)),
    )  # fmt: skip


def change(tx: Tx, old: Schedule, new: Schedule, now: datetime) -> Schedule:
    """A new pattern counts from now. The same one keeps its next slot."""
    tx.run(
        """update schedules set pattern = :pattern, text = :text, creator = :creator, creator_name = :name, via = :via,
                                request_id = :request, next_at = :first where id = :id""",
        id=old.id, pattern=new.pattern, text=tx.redact(_checked(new.text)), creator=new.creator, name=new.creator_name,
        via=new.via, request=new.request_id,
        first=old.next_at if new.pattern == old.pattern else next(new.pattern.slots(now), None),
    )  # fmt: skip
    return set_state(tx, old.id, old.state)


def find(tx: Tx, schedule_id: str) -> Schedule | None:
    return tx.first(Schedule, "select * from schedules where id = :id", id=schedule_id)


def lock(tx: Tx, schedule_id: str) -> Schedule:
    return tx.one(Schedule, "select * from schedules where id = :id for update", id=schedule_id)


def live(tx: Tx) -> list[Schedule]:
    return tx.all(Schedule, f"select * from schedules where {_LIVE} order by created_at, id")


def every(tx: Tx) -> list[Schedule]:
    return tx.all(Schedule, "select * from schedules order by created_at, id")


def set_state(tx: Tx, schedule_id: str, state: State) -> Schedule:
    """A paused schedule that repeats stays due, so that its slots are recorded as skipped. A one-off waits."""
    return tx.one(
        Schedule,
        """update schedules
           set state = :state, next_at = case when :live then next_at end,
               due_at = case when :active or (:live and pattern ->> 'kind' <> 'once') then next_at end
           where id = :id returning *""",
        id=schedule_id, state=state, live=state in ("active", "paused"), active=state == "active",
    )  # fmt: skip


def refuse(tx: Tx, schedule_id: str, why: str) -> str:
    """Returns what to say. The schedule is paused, so that this is said once and not at every slot."""
    text = f"I did not run {schedule_id}: {why}."
    if lock(tx, schedule_id).state != "active":
        return text
    set_state(tx, schedule_id, "paused")
    return f"{text} It is paused until `spola schedules resume {schedule_id}`."


def due_by(tx: Tx, at: datetime) -> dict[str, datetime]:
    """When each is due. In a paused workspace none is."""
    sql = (
        "select id, due_at from schedules where due_at <= :at and not (select paused from workspaces) order by next_at"
    )
    return dict(tx.run(sql, at=at).all())


def lock_if_due(tx: Tx, schedule_id: str, now: datetime) -> Schedule | None:
    return tx.first(
        Schedule, "select * from schedules where id = :id and due_at <= :now for update", id=schedule_id, now=now
    )


def set_next(tx: Tx, schedule_id: str, at: datetime | None) -> None:
    tx.run("update schedules set next_at = :at, due_at = :at where id = :id", id=schedule_id, at=at)


def postpone(tx: Tx, schedule_id: str, until: datetime) -> None:
    tx.run("update schedules set due_at = :at where id = :id and due_at is not null", id=schedule_id, at=until)


def stagger(tx: Tx, overdue: datetime, until: datetime) -> None:
    """Postpones every task whose slot lies before `overdue`."""
    sql = "update schedules set due_at = :until where action = 'task' and due_at < :until and next_at < :overdue"
    tx.run(sql, until=until, overdue=overdue)


def is_still_running(tx: Tx, schedule_id: str) -> bool:
    sql = """select t.state in ('new', 'queued') or exists (
                        select from workers w join sessions s using (workspace, id)
                        where w.trigger_id = t.id and s.state in ('ready', 'running'))
             from schedule_slots slot join triggers t on t.id = slot.trigger_id
             where slot.schedule_id = :id order by slot.at desc limit 1"""
    return bool(tx.value(sql, id=schedule_id))


def erase(tx: Tx, request_ids: Sequence[str]) -> None:
    """Ends and blanks the schedules that these deleted messages asked for."""
    for schedule_id in tx.values(
        "update schedules set text = '' where request_id = any(:ids) returning id", ids=list(request_ids)
    ):
        set_state(tx, schedule_id, "removed")


def slots(tx: Tx, schedule_id: str, limit: int) -> list[Slot]:
    """The latest first."""
    sql = "select * from schedule_slots where schedule_id = :id order by at desc limit :limit"
    return tx.all(Slot, sql, id=schedule_id, limit=limit)


def skip(tx: Tx, schedule: Schedule, missed: dict[str, datetime], why: str) -> None:
    tx.run(
        """insert into schedule_slots (schedule_id, key, at, outcome, note)
           select :id, key, at, 'skipped', :why
           from unnest(cast(:keys as text[]), cast(:times as timestamptz[])) missed (key, at) on conflict do nothing""",
        id=schedule.id, keys=list(missed), times=list(missed.values()), why=why,
    )  # fmt: skip


def fire(tx: Tx, schedule: Schedule, slot_key: str, at: datetime, note: str = "") -> str | None:
    """Runs one slot, with `note` under its text. Returns the Trigger's id, or None if the slot had run already."""
    key = f"{SOURCE}:{schedule.id}:{slot_key}"
    lead = f"Reminder for {schedule.creator_name}: " if schedule.action == "reminder" else ""
    data = ScheduleRun(
        schedule=schedule.id, repo=schedule.repo or "", agent=schedule.agent or "", worker=schedule.worker_id or ""
    )
    event = Event(
        source=SOURCE, kind=schedule.action, key=key, ref=key, lane=SOURCE, author=schedule.creator,
        author_name=schedule.creator_name, text=f"{lead}{schedule.text}\n\n{note}".strip(), at=at,
        # A task is its creator's own instruction, which a model must not take for a bot's words.
        automated=schedule.action != "task", data=data,
    )  # fmt: skip
    place = replace(schedule.place, key=schedule.place.key or key)
    thread = threads.get(tx, threads.ensure(tx, place))
    if trigger_id := triggers.record(tx, Arrival(event, thread)):
        tx.run(
            """insert into schedule_slots (schedule_id, key, at, outcome, note, trigger_id)
               values (:id, :key, :at, 'run', :note, :trigger)""",
            id=schedule.id, key=slot_key, at=at, note=tx.redact(note), trigger=trigger_id,
        )  # fmt: skip
    return trigger_id


def _listening(tx: Tx) -> list[tuple[Schedule, filters.Filter]]:
    sql = "select * from schedules where state = 'active' and pattern ->> 'kind' = 'event' order by id"
    return [(schedule, filters.parse(schedule.pattern.text)) for schedule in tx.all(Schedule, sql)]


def listens_for(tx: Tx, source: str, kind: str) -> bool:
    return any(wanted.source == source and wanted.kind in ("", kind) for _, wanted in _listening(tx))


def fire_on(tx: Tx, trigger: Trigger, now: datetime | None = None) -> None:
    """Runs the schedules that wait for such a Trigger, and whose audience may see it."""
    if trigger.source not in filters.KINDS or trigger.kind == "delete" or trigger.erased:
        return
    waiting = [
        schedule
        for schedule, wanted in _listening(tx)
        if wanted.matches(trigger)
        and trigger.audience in audience.visible_to(schedule.place.audience)
        and schedule.request_id != trigger.id
    ]
    if not waiting or _caused_by_a_schedule(tx, trigger):
        return
    now = now or datetime.now(UTC)
    for schedule in waiting:
        # The lock makes the count exact, however many lanes judge at once.
        if lock(tx, schedule.id).state != "active":
            continue
        runs, taken = tx.run(
            """select count(*) filter (where outcome = 'run'), bool_or(key = :key) from schedule_slots
               where schedule_id = :id and (at > :since or key = :key)""",
            id=schedule.id, key=trigger.id, since=now - timedelta(hours=1),
        ).one()  # fmt: skip
        if taken or runs >= MOST_EVENT_RUNS_AN_HOUR:
            skip(tx, schedule, {trigger.id: now}, f"it had run {runs} times in the hour before {trigger.id}")
        else:
            # The event's own words stay out: here they would read as the creator's, and carry that authority.
            fire(tx, schedule, trigger.id, now, f"Set off by {trigger.source}.{trigger.kind} {trigger.id}.")


def _caused_by_a_schedule(tx: Tx, trigger: Trigger) -> bool:
    """What machines say in a schedule's thread, and what follows from the work of a Worker that a schedule started."""
    by_machine = trigger.automated or trigger.kind in ("pull_request", "push", "ci_failed", "ci_passed")
    return bool(
        tx.value(
            """select (:by_machine and exists (select from triggers where thread_id = :thread and source = :source))
                   or exists (
                       select from workers w join triggers t on t.id = w.trigger_id
                       where t.source = :source and (w.id = any(:named) or (:by_machine and w.id in (
                           select worker_id from subscriptions where thread_id = :thread))))""",
            source=SOURCE, thread=trigger.thread_id, by_machine=by_machine,
            named=[trigger.author, trigger.data.worker],
        )
    )  # fmt: skip


def set_deadline(
    tx: Tx, worker: Worker, request: Trigger, when: str, default_zone: str = "UTC", now: datetime | None = None
) -> datetime:
    """Replaces any earlier deadline of the Worker. `when` is a duration, or a time in the asker's zone."""
    now = now or datetime.now(UTC)
    wrong = UsageError(f"{when!r} is not a deadline; write a duration (`2h`) or a local time (`2030-01-31T17:00`)")
    try:
        pattern = patterns.parse(when, request.data.time_zone or default_zone, now)
    except patterns.NotAPattern:
        raise wrong from None
    if pattern.kind != "once":
        raise wrong
    for earlier in tx.values(f"select id from schedules where worker_id = :id and {_LIVE}", id=worker.id):
        set_state(tx, earlier, "removed")
    at = datetime.fromisoformat(pattern.text)
    plan = Plan(
        action="deadline", pattern=pattern, creator=request.author, creator_name=request.author_name,
        text=f"The deadline for {worker.id} ({worker.title}) was {pattern.show(at)}, and it has not finished.",
        via=request.source, mandate=Mandate(write=False), place=threads.get(tx, worker.thread_id),
        request_id=request.id, worker_id=worker.id,
    )  # fmt: skip
    create(tx, plan, now)
    return at
