"""Making schedules and running their slots, on the clock or on an event."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

from config.errors import UsageError
from ports import audience
from ports.events import Arrival, Event, ScheduleRun, Trigger
from ports.mandate import Mandate
from store import agents
from store.database import Tx
from store.intake import schedules, subscriptions, threads, triggers
from store.intake.schedules import SOURCE, Plan, Schedule
from store.tasks import workers
from store.tasks.workers import Worker
from work.schedules import filters, patterns

MOST_EVENT_RUNS_AN_HOUR = 10
_LONGEST_TEXT = 4000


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
    return schedules.insert(tx, replace(plan, text=tx.redact(text), agent=agent), next(plan.pattern.slots(now), None))


def change(tx: Tx, old: Schedule, new: Schedule, now: datetime) -> Schedule:
    """A new pattern counts from now. The same one keeps its next slot."""
    first = old.next_at if new.pattern == old.pattern else next(new.pattern.slots(now), None)
    return schedules.update(tx, replace(new, text=tx.redact(_checked(new.text)), next_at=first))


def refuse(tx: Tx, schedule_id: str, why: str) -> str:
    """Returns what to say. The schedule is paused, so that this is said once and not at every slot."""
    text = f"I did not run {schedule_id}: {why}."
    if schedules.lock(tx, schedule_id).state != "active":
        return text
    schedules.set_state(tx, schedule_id, "paused")
    return f"{text} It is paused until `spola schedules resume {schedule_id}`."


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
        schedules.add_run(tx, schedule.id, slot_key, at, tx.redact(note), trigger_id)
    return trigger_id


def _listening(tx: Tx) -> list[tuple[Schedule, filters.Filter]]:
    return [(schedule, filters.parse(schedule.pattern.text)) for schedule in schedules.waiting_for_events(tx)]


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
    by_machine = trigger.automated or trigger.kind in ("pull_request", "push", "ci_failed", "ci_passed")
    if not waiting or schedules.caused(tx, trigger, by_machine):
        return
    now = now or datetime.now(UTC)
    for schedule in waiting:
        # The lock makes the count exact, however many lanes judge at once.
        if schedules.lock(tx, schedule.id).state != "active":
            continue
        runs, taken = schedules.runs_since(tx, schedule.id, now - timedelta(hours=1), trigger.id)
        if taken or runs >= MOST_EVENT_RUNS_AN_HOUR:
            schedules.skip(tx, schedule, {trigger.id: now}, f"it had run {runs} times in the hour before {trigger.id}")
        else:
            # The event's own words stay out: here they would read as the creator's, and carry that authority.
            fire(tx, schedule, trigger.id, now, f"Set off by {trigger.source}.{trigger.kind} {trigger.id}.")


def subscribers(tx: Tx, trigger: Trigger) -> list[subscriptions.Subscription]:
    """One for each Worker that may see the Trigger, and that the Trigger is not itself about."""
    found: dict[str, subscriptions.Subscription] = {}
    for wanted in subscriptions.to_events(tx):
        is_wanted = filters.parse(wanted.pattern).matches(trigger) and trigger.data.worker != wanted.worker_id
        if is_wanted and trigger.audience in audience.visible_to(workers.get(tx, wanted.worker_id).reach):
            found.setdefault(wanted.worker_id, wanted)
    return list(found.values())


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
    for earlier in schedules.live(tx):
        if earlier.worker_id == worker.id:
            schedules.set_state(tx, earlier.id, "removed")
    at = datetime.fromisoformat(pattern.text)
    plan = Plan(
        action="deadline", pattern=pattern, creator=request.author, creator_name=request.author_name,
        text=f"The deadline for {worker.id} ({worker.title}) was {pattern.show(at)}, and it has not finished.",
        via=request.source, mandate=Mandate(write=False), place=threads.get(tx, worker.thread_id),
        request_id=request.id, worker_id=worker.id,
    )  # fmt: skip
    create(tx, plan, now)
    return at
