"""A Worker's changes of state, each committed with what its requester is told."""

from datetime import UTC, datetime
from typing import Literal

from store import claims, inbox, outbox, sessions, triggers, workers
from store.database import Tx
from store.ids import new_id
from store.triggers import Event, Trigger
from store.workers import Worker

Ending = Literal["waiting", "done", "failed"]

# How long the Router has to word an outcome before the template goes out.
_WORDING_SECONDS = 20
_TEMPLATES = {
    "done": "Done: {title}",
    "failed": "I could not finish: {title}",
    "waiting": "I need an answer on: {title}",
}
_LABELS = {"ready": "Working on", "running": "Working on", "waiting": "Waiting on", "suspended": "Suspended"}


def show_progress(tx: Tx, worker_id: str, text: str | None = None) -> None:
    """Posts or edits the Worker's one progress message. It is also the receipt for the task."""
    if text is not None:
        tx.run("update workers set progress = :text where id = :id", id=worker_id, text=tx.redact(text)[:500])
    worker = workers.get(tx, worker_id)
    line = f"{_LABELS.get(worker.state, 'Ended')}: {worker.title} (`{worker.id}`)"
    if worker.progress and not worker.ended:
        # The link is news, and news goes in the outcome alone.
        said = claims.backed(tx, worker.thread_id, worker.progress)
        line += "\n" + (said.replace(worker.pull_url, "the pull request") if worker.pull_url else said)
    outbox.cancel_unsent(tx, worker_id, ("progress",))
    payload = {"text": line, "edit_only": worker.ended}
    outbox.add(tx, "progress", new_id("out"), triggers.get(tx, worker.trigger_id), payload, worker_id=worker_id)


def report(tx: Tx, worker_id: str, status: Ending, text: str) -> None:
    """Ends the run. The outcome's outbox row commits with the state; the Router may still reword it."""
    tx.run("update workers set outcome = :text, progress = '' where id = :id", id=worker_id, text=tx.redact(text))
    if status == "waiting":
        inbox.park(tx, worker_id)
    else:
        sessions.set_state(tx, worker_id, status)
        _return_mail(tx, worker_id)
    worker = workers.get(tx, worker_id)
    request, key = triggers.get(tx, worker.trigger_id), new_id("out")
    template = claims.with_records(tx, worker, f"{_TEMPLATES[status].format(title=worker.title)}\n\n{text}")
    show_progress(tx, worker_id)
    outbox.add(tx, "say", key, request, {"text": template}, worker_id=worker_id, hold=_WORDING_SECONDS)
    event = Event(
        source="worker", kind="report", key=key, ref=worker_id, lane=worker_id, author=worker_id,
        author_name=worker.title, text=text, at=datetime.now(UTC), automated=True, detail={"status": status},
    )  # fmt: skip
    triggers.record_in(tx, worker.thread_id, worker.audience, event)


def _return_mail(tx: Tx, worker_id: str) -> None:
    """What a Worker did not live to read goes back to the policy, and so to the Router."""
    mail = inbox.open_mail(tx, worker_id)
    inbox.mark(tx, mail, "read")
    for item in mail:
        if item.trigger_id:
            hand_back(tx, item.trigger_id, f"{worker_id} ended before it read this")


def hand_back(tx: Tx, trigger_id: str, why: str) -> None:
    lane = tx.value(
        """update triggers set state = 'new', detail = detail || cast(:mark as jsonb)
           where id = :id and not erased returning lane""",
        id=trigger_id, mark={"handed_back": tx.redact(why)},
    )  # fmt: skip
    if lane:
        tx.wake("policy", lane)


def instruct(tx: Tx, worker_id: str, text: str, trigger_id: str | None) -> bool:
    """Gives a live Worker a person's instruction, and with it a fresh allowance of steps."""
    delivered = inbox.post(tx, worker_id, text, trigger_id)
    if delivered:
        workers.renew_allowance(tx, worker_id)
    return delivered


def reopen(tx: Tx, worker: Worker, request: Trigger | None = None) -> None:
    """Lets an ended Worker go on, with its log and branch. Its next outcome answers `request`."""
    if request:
        tx.run(
            "update workers set trigger_id = :trigger, thread_id = :thread where id = :id",
            id=worker.id, trigger=request.id, thread=request.thread_id,
        )  # fmt: skip
        workers.subscribe(tx, worker.id, request.thread_id)
    workers.renew_allowance(tx, worker.id)
    sessions.advanced(tx, worker.id)
    sessions.set_state(tx, worker.id, "ready")
    show_progress(tx, worker.id)


def stop(tx: Tx, worker_id: str, why: str, tell: bool = True) -> bool:
    """Ends a Worker wherever it is, with what it had not sent yet. Its clone stays. False if it had ended."""
    worker = workers.lock(tx, worker_id)
    if worker.ended:
        return False
    sessions.set_state(tx, worker_id, "stopped")
    tx.run("update workers set outcome = :why where id = :id", id=worker_id, why=why)
    inbox.mark(tx, inbox.open_mail(tx, worker_id), "read")
    outbox.cancel_unsent(tx, worker_id, ("say", "publish"))
    show_progress(tx, worker_id)
    if tell:
        payload = {"text": f"Stopped: {worker.title} (`{worker.id}`). {why}"}
        request = triggers.get(tx, worker.trigger_id)
        outbox.add(tx, "say", new_id("out"), request, payload, worker_id=worker_id, urgent=True)
    return True
