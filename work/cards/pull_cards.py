"""On GitHub a card mirrors its pull request: people decide there, and the card follows."""

from dataclasses import fields, replace

from store import cards
from store.cards import Card, Proposal
from store.database import Tx
from store.intake import triggers
from store.intake.triggers import Trigger
from store.tasks import workers
from store.tasks.workers import Worker
from work.cards import card_reviews, merge_cards


def follow(tx: Tx, worker: Worker, news: Trigger) -> None:
    """A merge, a close or a reopening. The caller holds the Worker's row."""
    triggers.add_facts(tx, news.id, {"worker": worker.id})  # So that an automation knows its own pull request.
    if news.kind == "reopened":
        if closed := merge_cards.latest(tx, worker.id, "rejected"):
            merge_cards.put(tx, worker, _again(closed), news.author_name)
    elif card := cards.open_with(tx, f"merge:{worker.id}"):
        card_reviews.call_off(tx, worker.id)
        state: cards.State = "merged" if news.kind == "merged" else "rejected"
        cards.settle(tx, card.id, state, news.author_name, f"The pull request was {news.kind} on GitHub.")
        if state == "merged":
            merge_cards.announce_merge(tx, worker, card)


def follow_push(tx: Tx, push: Trigger) -> None:
    """Someone else's commits void the review, as the Worker's own would."""
    sha = push.ref.rpartition(":")[2]
    for worker in workers.following(tx, push.thread_id):
        if not sha or worker.guest_of or worker.pull_number != push.detail.get("number"):
            continue
        workers.lock(tx, worker.id)
        card = cards.open_with(tx, f"merge:{worker.id}")
        sql = (
            "select exists (select from outbox where worker_id = :id and kind = 'publish' and payload ->> 'sha' = :sha)"
        )
        if card and not tx.value(sql, id=worker.id, sha=sha):
            content = (
                f"{push.author_name} pushed to the pull request, up to {sha[:10]}. Read it at {card.proposal['url']}"
            )
            wanted = replace(_again(card), content=content, proposal=card.proposal | {"sha": sha})
            card_reviews.call_off(tx, worker.id, keep=merge_cards.put(tx, worker, wanted, push.author_name).id)


def _again(card: Card) -> Proposal:
    return replace(Proposal(**{field.name: getattr(card, field.name) for field in fields(Proposal)}), state="proposed")
