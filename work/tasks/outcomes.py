"""Sends a Worker's report to whoever should get it: the requester, its parent, or the thread that woke it."""

from datetime import UTC, datetime
from typing import Literal

from ports import vendors
from ports.events import Event, Place, Report, Trigger
from store import outbox
from store.database import Tx, new_id
from store.intake import threads, triggers
from store.tasks.workers import Worker
from work.tasks import claims, tree

Ending = Literal["waiting", "done", "failed"]

_HEADINGS = {"done": "Done", "failed": "I could not finish", "waiting": "Waiting on"}


def is_silent(worker: Worker, status: Ending) -> bool:
    """Unasked work is reported only if it has a result to show, or leaves a build failing."""
    if not worker.faces_people:
        return True
    if not worker.mandate.unasked or worker.pull_url:
        return False
    return not ((status == "done" and not worker.mandate.write) or (status == "failed" and worker.fixes))


def tell(tx: Tx, worker: Worker, status: Ending, text: str, caveat: str = "") -> None:
    if worker.is_child:
        _tell_of_child(tx, worker, status, text)
    if is_silent(worker, status):
        return
    request, key = triggers.get(tx, worker.trigger_id), new_id("out")
    template = claims.with_records(tx, worker, f"{_HEADINGS[status]}: {worker.title}\n\n{text}")
    payload: dict[str, object] = {"text": template}
    payload |= {"issue": f"Could not finish: {worker.title}"} if status == "failed" else {}
    payload |= claims.buttons(tx, worker)
    if worker.answering:
        woken_by = triggers.get(tx, worker.answering)
        closing = woken_by.kind in ("merged", "closed")
        if closing or status == "failed" or (status == "done" and not worker.concluded):
            outbox.add(tx, "say", key, request, payload, worker_id=worker.id)
        if not closing and (status == "failed" or not _has_replied(tx, worker, woken_by)):
            answer(tx, worker, woken_by, text)
        elif caveat and not closing:
            answer(tx, worker, woken_by, caveat)
        return
    outbox.add(tx, "say", key, request, payload, worker_id=worker.id)
    event = Event(
        source="worker", kind="report", key=key, ref=worker.id, lane=worker.id, author=worker.id,
        author_name=worker.title, text=text, at=datetime.now(UTC), automated=True,
        data=Report(status=status),
    )  # fmt: skip
    triggers.record_in(tx, worker.thread_id, worker.audience, event)


def _tell_of_child(tx: Tx, child: Worker, status: Ending, text: str) -> None:
    """A message on the child's own pull request is also answered there, since its parent may have ended."""
    tree.tell_parent(tx, child.id, text)
    woken_by = triggers.get(tx, child.answering) if child.answering else None
    if woken_by is None or woken_by.kind in ("merged", "closed"):
        return
    if status == "failed" or not _has_replied(tx, child, woken_by):
        answer(tx, child, woken_by, text)


def answer(tx: Tx, worker: Worker, trigger: Trigger, text: str) -> None:
    """Posts without the Router. A build has no conversation of its own, so it is answered on the pull request."""
    thread_id = (pull_thread(tx, worker) if trigger.kind == "ci_failed" else None) or trigger.thread_id
    outbox.say(tx, trigger, claims.backed(tx, thread_id, text), worker_id=worker.id, thread_id=thread_id)


def pull_thread(tx: Tx, worker: Worker) -> str | None:
    if not (worker.repo and worker.pull_number):
        return None
    keys = [Place.on_forge(forge.name, worker.repo, worker.pull_number, "").key for forge in vendors.every()]
    thread = threads.with_key(tx, keys)
    return thread.id if thread else None


def _has_replied(tx: Tx, worker: Worker, trigger: Trigger) -> bool:
    return any(
        row.trigger_id in (trigger.id, *trigger.message.parts)
        or (row.thread_id == trigger.thread_id and row.created_at > trigger.received_at)
        for row in outbox.of_worker(tx, worker.id, "say", "review")
    )
