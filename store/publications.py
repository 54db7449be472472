"""What follows from publishing a Worker's branch, whichever process sent it."""

from store import (
    card_reviews,
    events,
    inbox,
    merge_cards,
    outbox,
    outcomes,
    review_rounds,
    subscriptions,
    triggers,
    workers,
)
from store.database import Tx
from store.mandate import is_local
from store.outbox import Row


def record(tx: Tx, row: Row, awaited: bool) -> None:
    assert row.worker_id is not None
    worker = workers.get(tx, row.worker_id)
    if row.result.get("pushed"):
        workers.set_published(tx, worker.id, row.result["pushed"], row.result.get("url"), row.result.get("number"))
    if row.state == "pending":
        if row.attempts > 1 or "401" in (row.error or ""):
            text = f"I cannot publish “{worker.title}” yet: {row.error}\nThe commits are kept, and I will keep trying."
            outbox.notice(tx, triggers.get(tx, worker.trigger_id), f"publish-{worker.id}", text)
        return
    if row.state == "sent":
        text = f"{worker.id} pushed {row.payload['sha'][:10]} to {worker.branch}"
        events.emit(tx, "space_changed", worker, text, row.payload.get("audience"))
    if row.state == "sent" and "url" in row.result:
        workers.set_pull_state(tx, worker.id, "open")
        subscriptions.follow(tx, worker.id, outcomes.pull_thread(tx, workers.get(tx, worker.id)) or worker.thread_id)
    if row.state == "sent" and not row.payload["invited"]:
        pull: dict[str, object] = {key: row.result[key] for key in ("url", "number") if key in row.result}
        card_reviews.call_off(tx, worker.id, keep=merge_cards.publish(tx, worker, row.payload, pull).id)
        if worker.ended:  # The push was delayed, and no end is to come that would send the card on.
            review_rounds.send_on(tx, workers.get(tx, worker.id))
    if not awaited:
        inbox.post(tx, worker.id, describe(row))


def describe(row: Row) -> str:
    """For the Worker that asked."""
    review = "\nA reviewer reads it once you report done." if row.payload.get("reviewer") else ""
    if row.state == "sent" and "url" in row.result:
        return f"Pushed {row.payload['sha'][:10]}. The draft pull request is {row.result['url']}{review}"
    if row.state == "sent" and not is_local(row.payload["repo"]):
        return f"Pushed {row.payload['sha'][:10]} to the pull request's branch."
    if row.state == "sent":
        return f"A local repository has no pull requests. Branch {row.payload['branch']} now waits there for a decision.{review}"
    if row.state == "withheld":
        return f"Withheld ({row.error}): nothing was sent, and there is no pull request."
    if row.state in ("failed", "cancelled"):
        return f"Publishing failed, and your commits are kept: {row.error or 'it was cancelled'}"
    return f"Publishing is delayed ({row.error or 'it is queued'}). It is retried for you, and you will be told how it ends."
