"""A2A tasks: sending, reading and cancelling. A task's state is derived from its thread, and only its own key reaches it."""

import hashlib
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from config.errors import SpolaError, UsageError
from ports.events import Data, Trigger
from spola.control.tasks import asking
from store import outbox
from store.access.keys import Key
from store.access.members import Person
from store.database import Tx
from store.intake import threads, triggers
from store.reports import audit
from store.tasks import a2a_tasks, inbox, sessions, workers
from store.tasks.a2a_tasks import State, Task
from store.tasks.workers import Worker
from work import people
from work.tasks import lifecycle, remote_tasks


class NoSuchTask(SpolaError):
    pass


class TaskEnded(SpolaError):
    pass


@dataclass(frozen=True)
class Incoming:
    message_id: str
    text: str
    task_id: str = ""
    context_id: str = ""
    chain: tuple[str, ...] = ()


def caller(tx: Tx, key: Key) -> Person:
    return people.confined(people.of_key(tx, key))


def send(tx: Tx, key: Key, message: Incoming) -> Task:
    """Sending a message again changes nothing, and returns the task that it went to."""
    once = f"{key.id}:{hashlib.sha256(message.message_id.encode()).hexdigest()[:32]}"
    tx.lock(f"a2a {once}")
    if earlier := triggers.versions(tx, f"a2a:{once}"):
        return look(tx, key, earlier[0].thread_id)
    if why := remote_tasks.refusal(tx, message.chain):
        raise UsageError(why)
    task = look(tx, key, message.task_id, lock=True) if message.task_id else None
    if task and task.ended:
        raise TaskEnded(f"task {task.id} has ended ({task.state}); send the message with no task id to start another")
    if task and message.context_id not in ("", task.context_id):
        raise UsageError(f"task {task.id} is in the context {task.context_id}, and the message names another")
    # What is not addressed to Spola passes straight through to the Worker.
    followed = task is not None and any(not worker.ended for worker in workers.following(tx, task.id))
    request = asking.ask(
        tx, "a2a", caller(tx, key), message.text, thread_id=task.id if task else None, addressed=not followed, key=once
    )
    data = Data.model_validate({"message_id": message.message_id, remote_tasks.CHAIN_KEY: list(message.chain)})
    triggers.add_data(tx, request.id, data)
    a2a_tasks.ensure(tx, request.thread_id, key.id, message.context_id or request.thread_id)
    return look(tx, key, request.thread_id)


def look(tx: Tx, key: Key, task_id: str, lock: bool = False) -> Task:
    """A change is recorded under the task's lock, so that no task ends just as a follow-up arrives."""
    task = a2a_tasks.find(tx, key.id, task_id, lock)
    if task is None:
        raise NoSuchTask(f"this key has no task {task_id[:80]}")
    state = task.state if task.ended else state_of(tx, task)
    if state == task.state:
        return task
    return a2a_tasks.set_state(tx, task, state) if lock else look(tx, key, task_id, lock=True)


def cancel(tx: Tx, key: Key, task_id: str) -> Task:
    task, person = look(tx, key, task_id, lock=True), caller(tx, key)
    if task.state == "canceled":
        return task
    if task.ended:
        raise TaskEnded(f"task {task.id} has already ended ({task.state})")
    # Lock in the same order as the policy and the Router, so that neither starts a Worker during the cancel.
    triggers.lock_new(tx, task.id)
    sessions.lock(tx, sessions.router_for(tx, person.home).id)
    found = asking.thread_status(tx, task.id)
    for request in found.requests:
        if request.state in ("new", "queued") and not request.automated:
            inbox.withdraw(tx, request.id, even_if_taken=True)
            triggers.judge(tx, request.id, request.verdict or "dropped", "its caller cancelled it")
            audit.record(tx, person.actor, "request.stop", request.id)
    for worker in own_workers(found, task):
        if lifecycle.stop(tx, worker.id, f"{person.name} cancelled the task."):
            audit.record(tx, person.actor, "worker.stop", worker.id)
    return a2a_tasks.set_state(tx, task, "canceled")


@dataclass(frozen=True)
class Line:
    id: str
    text: str
    at: datetime
    theirs: bool = False


@dataclass(frozen=True)
class View:
    task: Task
    history: list[Line]
    updates: list[Line]  # Every progress line and notice so far, so that a stream misses none between two polls.
    answer: Line | None  # The task's outcome, or its question to the caller.


def own_workers(found: asking.ThreadStatus, task: Task) -> list[Worker]:
    """Leaves out Workers that only follow the thread, and children, which report to their parents."""
    return [worker for worker in found.workers if worker.thread_id == task.id and worker.parent is None]


def state_of(tx: Tx, task: Task) -> State:
    found = asking.thread_status(tx, task.id)
    requests, own = _requests(found), own_workers(found, task)
    if not found.settled:
        return "submitted" if not own and requests[0].state == "new" else "working"
    reports = {item.author: item for item in found.requests if item.source == "worker"}
    if live := [worker for worker in own if not worker.ended]:
        return "input_required" if any(_asks(worker, reports.get(worker.id)) for worker in live) else "working"
    if requests[-1].state == "failed":
        return "failed"
    if not own and threads.get(tx, task.id).awaits:
        return "input_required"
    # A Worker that has moved on to a later task is known here only by its report.
    endings = {author: item.report.status for author, item in reports.items()} | {w.id: w.state for w in own}
    if "failed" in endings.values():
        return "failed"
    return "canceled" if set(endings.values()) == {"stopped"} else "completed"


def _asks(worker: Worker, report: Trigger | None) -> bool:
    """A Worker that asks the caller parks in the same transaction as its report. A later wait is for something else."""
    return worker.state == "waiting" and report is not None and report.received_at >= worker.updated_at


def _requests(found: asking.ThreadStatus) -> list[Trigger]:
    return [item for item in found.requests if not item.automated]


def view(tx: Tx, task: Task) -> View:
    found = asking.thread_status(tx, task.id)
    asked = [Line(item.message.message_id or item.id, item.text, item.received_at, True) for item in _requests(found)]
    rows = [
        row
        for row in outbox.of_thread(tx, task.id)
        if row.payload.get("text") and not row.payload.get("edit_only")
        and not (task.ended and row.created_at > task.updated_at)
    ]  # fmt: skip
    said = [
        row for row in rows if row.kind == "say" and (row.state == "sent" or (task.ended and row.state == "pending"))
    ]
    final = _final(said, asked[-1].at, task.ended) if task.ended or task.state == "input_required" else []
    text = "\n\n".join(row.payload["text"] for row in final)
    return View(
        task,
        sorted([*(line for line in asked if line.text), *map(_line, said)], key=lambda line: line.at),
        _updates([row for row in rows if row.kind == "progress" or row in said], bool(found.workers)),
        Line(final[-1].id, text, final[-1].created_at) if final else None,
    )


def _updates(rows: list[outbox.Row], has_workers: bool) -> list[Line]:
    """Leaves out outcomes and questions, because a client could see one before the state that goes with it."""
    interim = ("notice:", "say:") if has_workers else ("notice:",)
    lines = (_line(row) for row in rows if row.kind == "progress" or row.key.startswith(interim))
    return [next(same) for _, same in groupby(lines, key=lambda line: line.text)]


def _final(said: list[outbox.Row], since: datetime, ended: bool) -> list[outbox.Row]:
    """Each Worker's last report, plus the Router's replies if no Worker has reported since the caller's last message."""
    answers = [row for row in said if not row.key.startswith("notice:")]
    fresh = [row for row in answers if row.created_at >= since]
    last_reports = {row.worker_id: row for row in (answers if ended else fresh) if _is_report(row)}
    return [*last_reports.values(), *([] if any(map(_is_report, fresh)) else fresh)]


def _is_report(row: outbox.Row) -> bool:
    """Posts about cards and plain replies also carry a Worker's id, but are not its report."""
    return row.worker_id is not None and not row.key.startswith(("card:", "say:"))


def _line(row: outbox.Row) -> Line:
    return Line(row.id, row.payload["text"], row.created_at)
