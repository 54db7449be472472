"""How a Router's batch ends when the model has spoken, is down, or cannot take it. No request ends unseen."""

from collections.abc import Sequence

from kernel.outage import Outage
from router import missteps
from router.actions import Actions
from store import inbox, lifecycle, outbox, sessions, triggers, workers
from store.database import Tx
from store.entries import Message
from store.inbox import Mail
from store.sessions import Session
from store.triggers import Trigger

SET_ASIDE = "I could not handle this, and have set it aside. `spola why {id}` shows the cause."
_TRIES = 2


def _triggers_of(tx: Tx, mail: Sequence[Mail]) -> list[tuple[Mail, Trigger]]:
    found = ((item, triggers.get(tx, item.trigger_id)) for item in mail if item.trigger_id and not item.quiet)
    return [(item, trigger) for item, trigger in found if trigger.state == "queued"]


def close_batch(tx: Tx, mail: Sequence[Mail], actions: Actions, messages: Sequence[Message]) -> None:
    for _, trigger in _triggers_of(tx, mail):
        done = actions.done.get(trigger.id, [])
        if trigger.source == "worker":
            done = ["told by the template"] if outbox.release(tx, trigger.key) else done or ["told already"]
        elif trigger.verdict == "inferred":
            triggers.close(tx, trigger.id, ", ".join(done) or missteps.silence(messages))
            continue
        elif trigger.id in actions.unbacked:
            correction = (
                ""
                if actions.is_backed(tx, trigger)
                else "\n\nCorrection: no Worker was started, so nothing is under way."
            )
            outbox.say(tx, trigger, actions.unbacked[trigger.id] + correction)
            done = [*done, "replied"]
        started = _show_receipts(tx, trigger)
        others = {item.trigger_id for item in mail if item.trigger_id} - {trigger.id}
        if trigger.source != "worker" and not started and not _was_answered(tx, trigger):
            if done and _needs_telling(tx, trigger, done):
                outbox.say(tx, trigger, f"Done: {', '.join(done)}.")
            elif not done and (problem := missteps.problem(messages, others)):
                outbox.say(tx, trigger, f"I could not act on this: {problem}")
                done = [f"the Router failed: {problem}"]
        triggers.close(tx, trigger.id, ", ".join(done) or missteps.silence(messages))
    inbox.mark(tx, mail, "read")


def _show_receipts(tx: Tx, trigger: Trigger) -> bool:
    started = workers.started_by(tx, [trigger.id])
    shown = (
        {row.worker_id for row in outbox.of_thread(tx, trigger.thread_id) if row.kind == "progress"}
        if started
        else set()
    )
    for worker in started:
        if worker.id not in shown and not workers.lock(tx, worker.id).ended:
            lifecycle.show_progress(tx, worker.id)
    return bool(started)


def _was_answered(tx: Tx, trigger: Trigger) -> bool:
    return any(
        row.trigger_id == trigger.id and row.key.startswith("say:") for row in outbox.of_thread(tx, trigger.thread_id)
    )


def _needs_telling(tx: Tx, trigger: Trigger, done: Sequence[str]) -> bool:
    """In a Worker's own thread its outcome will show. Anywhere else nothing would."""
    here = (worker for worker in workers.following(tx, trigger.thread_id) if worker.id in " ".join(done))
    return not any(worker.thread_id == trigger.thread_id or worker.answering == trigger.id for worker in here)


def wait_out(tx: Tx, router: Session, outage: Outage) -> None:
    """Requests stay in the inbox. Outcomes do not wait for a model."""
    for _, trigger in _triggers_of(tx, inbox.open_mail(tx, router.id)):
        if trigger.source == "worker":
            outbox.release(tx, trigger.key)
        else:
            _show_receipts(tx, trigger)
            outbox.notice(tx, trigger, "model", outage.notice)
    sessions.delay(tx, router, outage.retry_after)


def set_aside(tx: Tx, router: Session, error: Exception) -> None:
    """The batch cannot be taken as it is. Each Trigger gets a turn of its own, and then is set aside."""
    mail = [item for item in inbox.open_mail(tx, router.id) if not item.quiet]
    for item, trigger in _triggers_of(tx, [item for item in mail if item.state == "taken"] or mail[:1]):
        acted = _show_receipts(tx, trigger) or _was_answered(tx, trigger)
        if trigger.source == "worker" or acted:
            outbox.release(tx, trigger.key)
            triggers.close(tx, trigger.id, "acted on" if acted else "told by the template")
        elif trigger.attempts + 1 < _TRIES:
            triggers.postpone(tx, trigger.id, 0)
            inbox.mark(tx, [item], "unread")
            continue
        else:
            triggers.close(tx, trigger.id, f"set aside: {error}", "failed")
            if trigger.verdict == "inferred":
                inbox.mark(tx, [item], "read")
                continue
            outbox.say(tx, trigger, SET_ASIDE.format(id=trigger.id))
        inbox.mark(tx, [item], "read")
    sessions.mark_stale(tx, router.id)
    sessions.advanced(tx, router.id)
    inbox.park(tx, router.id)
