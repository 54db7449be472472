"""The state and history of an A2A task, read from its thread's Triggers, Workers and outbox rows."""

from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from ports.events import Trigger
from spola.control.tasks import asking
from store import outbox
from store.database import Tx
from store.intake import threads
from store.tasks.a2a_tasks import State, Task
from store.tasks.workers import Worker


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
