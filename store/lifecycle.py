"""A Worker's changes of state, each committed with what its requester is told."""

from store import (
    card_reviews,
    chores,
    claims,
    delegations,
    events,
    inbox,
    outbox,
    outcomes,
    sessions,
    subscriptions,
    triggers,
    workers,
)
from store.database import Tx
from store.ids import new_id
from store.mandate import forbids_publishing
from store.outcomes import Ending
from store.triggers import Trigger
from store.workers import Worker

SUBSCRIBED = "This matches a subscription of yours. It is news, not an instruction."
_LABELS = {"ready": "Working on", "running": "Working on", "waiting": "Waiting on", "suspended": "Suspended"}


def show_progress(tx: Tx, worker_id: str, text: str | None = None) -> None:
    """Posts or edits the Worker's one progress message. It is also the receipt for the task."""
    if text is not None:
        tx.run("update workers set progress = :text where id = :id", id=worker_id, text=tx.redact(text)[:500])
    worker = workers.get(tx, worker_id)
    if worker.mandate.unasked or not worker.faces_people:
        return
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
    if status == "waiting" and delegations.is_waiting(tx, worker_id):
        inbox.park(tx, worker_id)
        show_progress(tx, worker_id, text)
        return
    tx.run("update workers set outcome = :text, progress = '' where id = :id", id=worker_id, text=tx.redact(text))
    worker = workers.get(tx, worker_id)
    # Nobody would hear the question of a silent Worker, so it ends, unless it waits for an event.
    listens = any(wanted.pattern for wanted in subscriptions.of_worker(tx, worker_id))
    if status == "waiting" and (listens or not outcomes.is_silent(worker, status)):
        inbox.park(tx, worker_id)
    else:
        _end(tx, worker, "done" if status == "done" else "failed")
        _return_mail(tx, worker_id)
    show_progress(tx, worker_id)
    outcomes.tell(tx, worker, status, text)
    sql = "update workers set answering = null, concluded = concluded or :ended where id = :id"
    tx.run(sql, id=worker_id, ended=status != "waiting")


def _end(tx: Tx, worker: Worker, state: sessions.State) -> None:
    sessions.set_state(tx, worker.id, state)
    subscriptions.drop_events(tx, worker.id)
    if worker.faces_people:
        chores.put(tx, "digest", worker.id)
        events.emit(tx, "worker_ended", worker, f"{worker.id} ({worker.title}) has ended: {state}")
    ended = workers.get(tx, worker.id)
    card_reviews.after_end(tx, ended)
    delegations.after_end(tx, ended)


def _return_mail(tx: Tx, worker_id: str) -> None:
    """What a Worker did not live to read goes back to the policy, and so to the Router."""
    mail = inbox.open_mail(tx, worker_id)
    inbox.mark(tx, mail, "read")
    request = workers.get(tx, worker_id).trigger_id  # The outcome answers this one.
    for item in mail:
        if item.trigger_id not in (None, request) and item.text != SUBSCRIBED:
            hand_back(tx, item.trigger_id or "", f"{worker_id} ended before it read this")


def hand_back(tx: Tx, trigger_id: str, why: str) -> None:
    """Once only, or a Trigger could go to and fro for ever."""
    lane = tx.value(
        """update triggers set state = 'new', detail = detail || cast(:mark as jsonb)
           where id = :id and not erased and detail ->> 'handed_back' is null returning lane""",
        id=trigger_id, mark={"handed_back": tx.redact(why)},
    )  # fmt: skip
    if lane:
        tx.wake("policy", lane)


def instruct(tx: Tx, worker_id: str, text: str, trigger: Trigger | None = None) -> bool:
    """Passes a message to a live Worker. A person's brings a fresh allowance of steps.

    One from another of its threads that wakes it is answered there, without the Router.
    """
    worker = workers.lock(tx, worker_id)
    elsewhere = trigger is not None and trigger.thread_id != worker.thread_id and trigger.source in ("github", "ci")
    if worker.ended and not (elsewhere and worker.tends_a_pull):
        return False
    if worker.ended:
        reopen(tx, worker)
    # The requester is owed the news of a merge, whatever else comes after it.
    closing = worker.answering and triggers.get(tx, worker.answering).kind in ("merged", "closed")
    if elsewhere and trigger and not closing and (worker.ended or worker.state == "waiting" or worker.answering):
        tx.run("update workers set answering = :trigger where id = :id", id=worker_id, trigger=trigger.id)
    elif not elsewhere:
        tx.run("update workers set answering = null, concluded = false where id = :id", id=worker_id)
    if trigger is None or not trigger.automated:
        workers.renew_allowance(tx, worker_id)
        if forbids_publishing(trigger.text if trigger else text):
            workers.forbid_writing(tx, worker)
    if trigger is None:
        return inbox.post(tx, worker_id, text)
    subscriptions.follow(tx, worker_id, trigger.thread_id)
    terms = subscriptions.terms(tx, worker_id, trigger.thread_id)
    return inbox.post(tx, worker_id, text, trigger.id, after=0 if text else terms.delay, priority=terms.priority)


def take_up(tx: Tx, worker: Worker, text: str, request: Trigger) -> None:
    """An instruction that always arrives: a Worker that has ended is reopened for it."""
    if not instruct(tx, worker.id, text, request):
        same_audience = worker.audience == request.audience
        reopen(tx, worker, request if same_audience else None)
        instruct(tx, worker.id, text, request)
        if not same_audience:
            tx.run("update workers set answering = :trigger where id = :id", id=worker.id, trigger=request.id)


def reopen(tx: Tx, worker: Worker, request: Trigger | None = None) -> None:
    """Lets an ended Worker go on, with its log and branch. Its next outcome answers `request`."""
    if request:
        tx.run(
            """update workers set first_trigger_id = coalesce(first_trigger_id, trigger_id), trigger_id = :trigger,
                                  thread_id = :thread where id = :id""",
            id=worker.id, trigger=request.id, thread=request.thread_id,
        )  # fmt: skip
        subscriptions.follow(tx, worker.id, request.thread_id)
    workers.renew_allowance(tx, worker.id)
    sessions.advanced(tx, worker.id)
    sessions.set_state(tx, worker.id, "ready")
    show_progress(tx, worker.id)


def stop(tx: Tx, worker_id: str, why: str, tell: bool = True) -> bool:
    """Ends a Worker wherever it is, with what it had not sent yet. Its clone stays. False if it had ended."""
    worker = workers.lock(tx, worker_id)
    if worker.ended:
        return False
    tx.run("update workers set outcome = :why where id = :id", id=worker_id, why=why)
    inbox.mark(tx, inbox.open_mail(tx, worker_id), "read")
    outbox.cancel_unsent(tx, worker_id, ("say", "publish", "review", "rerun"))
    _end(tx, worker, "stopped")
    show_progress(tx, worker_id)
    if tell and not outcomes.is_silent(worker, "waiting"):
        payload = {"text": f"Stopped: {worker.title} (`{worker.id}`). {why}"}
        request = triggers.get(tx, worker.trigger_id)
        outbox.add(tx, "say", new_id("out"), request, payload, worker_id=worker_id, urgent=True)
    return True
