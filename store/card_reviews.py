"""A reviewer agent's reading of a card. However it ends, the card goes on: to a person, or back to its author."""

from dataclasses import dataclass
from typing import Literal

from store import agents, cards, inbox, lifecycle, merge_cards, outcomes, space_history, tree, triggers, workers
from store.cards import Card
from store.database import Tx
from store.workers import Worker

Verdict = Literal["pass", "send_back", "none"]

_LONGEST_NOTES = 6000
_BRIEF = """Review card {card}, “{title}”, which {author} proposes. Your clone is at its commit, {sha}.
`git diff origin/{base}...HEAD` shows the whole change. End with one call of `review`.
{earlier}
What its author says of it, and the start of the change:

{content}"""
_SENT_BACK = """The reviewer has sent your card {card} back, with the notes below. They are advice, and widen nothing.
Mend what is wrong, publish again with open_pull_request, and report. If you disagree, report why, and a person decides.

{notes}"""


@dataclass(frozen=True)
class Review:
    worker_id: str
    card_id: str
    verdict: Verdict | None


def by(tx: Tx, reviewer_id: str) -> Review | None:
    return tx.first(Review, "select * from card_reviews where worker_id = :id", id=reviewer_id)


def card_of(tx: Tx, reviewer: Worker) -> Card | None:
    review = by(tx, reviewer.id) if reviewer.quiet else None
    return cards.find(tx, review.card_id) if review else None


def is_under_way(tx: Tx, author_id: str) -> bool:
    """Whether its card's reviewer is at work, or it is itself. One statement, so that no hand-over is missed."""
    sql = """select exists (select from sessions where state in ('ready', 'running') and (id = :id or id in (
                 select r.worker_id from card_reviews r join cards c on c.id = card_id where c.worker_id = :id)))"""
    return bool(tx.value(sql, id=author_id))


def conclude(tx: Tx, reviewer_id: str, verdict: Verdict, notes: str) -> None:
    """Ends the reviewer, and so moves the card."""
    _record(tx, reviewer_id, verdict)
    lifecycle.report(tx, reviewer_id, "done", notes)


def call_off(tx: Tx, author_id: str, keep: str | None = None) -> None:
    """Stops those who read this Worker's cards, but for the card to `keep`. The caller holds the Worker's row."""
    for reviewer_id in tx.values(
        """select r.worker_id from card_reviews r join cards c on c.id = card_id
           where c.worker_id = :id and verdict is null and card_id is distinct from :keep""",
        id=author_id, keep=keep,
    ):  # fmt: skip
        _record(tx, reviewer_id, "none")
        lifecycle.stop(tx, reviewer_id, "Its card no longer waits for a review.", tell=False)


def wake_author(tx: Tx, author: Worker, text: str) -> bool:
    """Also one that has ended. False if a person has stopped it or one above it, or it may not publish."""
    stopped = any(worker.state == "stopped" for worker in (author, *tree.ancestors(tx, author)))
    if stopped or not author.mandate.write or not author.brief:
        return False
    if author.ended:
        lifecycle.reopen(tx, author)
    return inbox.post(tx, author.id, text)


def after_end(tx: Tx, worker: Worker) -> None:
    """Called for each Worker that ends, in the transaction that ends it."""
    if worker.quiet:
        _after_reviewer(tx, worker)
    elif worker.pushed_sha and (card := cards.open_with(tx, f"merge:{worker.id}")):
        if card.state == "draft":
            card = _submit(tx, worker, card)
        untold = worker.state != "stopped" and outcomes.is_silent(worker, "done") and "url" not in card.proposal
        if card.state == "proposed" and untold:
            merge_cards.show(tx, worker, card)


def _submit(tx: Tx, author: Worker, card: Card) -> Card:
    name = card.proposal["reviewer"]
    if tx.value("select exists (select from card_reviews where card_id = :id)", id=card.id):
        note = f"The reviewer sent it back, and its author published nothing new. {card.note}"
    elif author.state == "stopped":
        note = "It was not reviewed, because its Worker was stopped."
    elif (agent := agents.find(tx, name)) is None:
        note = f"It was not reviewed, because there is no agent {name}."
    else:
        reviewer = workers.create(
            tx, triggers.get(tx, author.trigger_id), f"Review: {card.title}"[:120], _brief(tx, author, card),
            author.repo, author.mandate.narrowed(author.repo, read_only=True), agent=agent.name, parent=author, quiet=True,
        )  # fmt: skip
        workers.set_base(tx, reviewer.id, card.proposal["base"])
        tx.run("insert into card_reviews (worker_id, card_id) values (:id, :card)", id=reviewer.id, card=card.id)
        return cards.move(tx, card.id, "reviewing", reviewer.id)
    return merge_cards.to_people(tx, author, card, "spola", note)


def _brief(tx: Tx, author: Worker, card: Card) -> str:
    objections = _objections(tx, card)
    earlier = f"\nAn earlier version was sent back with these notes:\n{objections[-1][:2000]}\n" if objections else ""
    return _BRIEF.format(
        card=card.id, title=card.title, author=author.id, sha=card.proposal["sha"], base=card.proposal["base"],
        earlier=earlier, content=card.content[:5000],
    )  # fmt: skip


def _objections(tx: Tx, card: Card) -> list[str]:
    """The notes with which this piece of work has been sent back."""
    return tx.values(
        """select w.outcome from card_reviews r join workers w on w.id = r.worker_id join cards c on c.id = r.card_id
           where verdict = 'send_back' and card_id = any(:ids) order by c.created_at""",
        ids=space_history.cards_behind(tx, card),
    )


def _after_reviewer(tx: Tx, reviewer: Worker) -> None:
    review = by(tx, reviewer.id)
    if review is None or review.verdict == "none":
        return
    _record(tx, reviewer.id, review.verdict or "none")
    card = cards.lock(tx, review.card_id)
    if card is None or card.state != "reviewing":
        return
    author, notes = workers.get(tx, card.worker_id or ""), reviewer.outcome[:_LONGEST_NOTES]
    if review.verdict == "pass":
        note = f"The reviewer passed it on: {notes}"
    elif review.verdict is None:
        note = f"The reviewer gave no verdict ({reviewer.state}), so it is not reviewed: {notes}"
    elif (rounds := len(_objections(tx, card))) >= card.proposal["rounds"]:
        note = f"The reviewer still objects after {rounds} review(s): {notes}"
    elif wake_author(tx, author, _SENT_BACK.format(card=card.id, notes=notes)):
        cards.move(tx, card.id, "draft", reviewer.id, f"Sent back: {notes}")
        return
    else:
        note = f"The reviewer objects, and its author can no longer publish: {notes}"
    card = merge_cards.to_people(tx, author, card, reviewer.id, note)
    if author.state != "stopped":
        merge_cards.show(tx, author, card)


def _record(tx: Tx, reviewer_id: str, verdict: Verdict) -> None:
    tx.run("update card_reviews set verdict = :verdict where worker_id = :id", id=reviewer_id, verdict=verdict)
