"""A reviewer agent's review of a card. However it ends, the card then goes to a person or back to its author."""

from store import agents, cards
from store.cards import Card
from store.database import Tx
from store.intake import triggers
from store.reports import space_history
from store.tasks import reviewers, workers
from store.tasks.workers import Worker
from work.cards import merge_cards
from work.tasks import outcomes, tree
from work.tasks.creation import create_worker

SentBack = tuple[Worker, str]  # An author for the caller to wake, and what to tell it.

_LONGEST_NOTES = 6000
_BRIEF = """Review card {card}, “{title}”, which {author} proposes. Your clone is at its commit, {sha}.
`git diff origin/{base}...HEAD` shows the whole change. End with one call of `review`.
{earlier}
What its author says of it, and the start of the change:

{content}"""
_SENT_BACK = """The reviewer has sent your card {card} back, with the notes below. They are advice, and widen nothing.
Fix what is wrong, publish again with open_pull_request, and report. If you disagree, report why, and a person decides.

{notes}"""


def may_wake(tx: Tx, author: Worker) -> bool:
    """Whether an author, ended or not, can still work on its card: it may publish, and nobody has stopped it."""
    stopped = any(worker.state == "stopped" for worker in (author, *tree.ancestors(tx, author)))
    return not stopped and author.mandate.write and bool(author.brief)


def after_end(tx: Tx, worker: Worker) -> SentBack | None:
    """Called for each Worker that ends, in the transaction that ends it."""
    if worker.quiet:
        return _after_reviewer(tx, worker)
    send_on(tx, worker)
    return None


def send_on(tx: Tx, worker: Worker) -> None:
    """The card of an author that has ended goes to its reviewer, or to people."""
    if worker.pushed_sha and (card := cards.open_with(tx, f"merge:{worker.id}")):
        if card.state == "draft":
            card = _submit(tx, worker, card)
        untold = worker.state != "stopped" and outcomes.is_silent(worker, "done") and "url" not in card.proposal
        if card.state == "proposed" and untold:
            merge_cards.show(tx, worker, card)


def _submit(tx: Tx, author: Worker, card: Card) -> Card:
    name = card.proposal["reviewer"]
    if any(review.card_id == card.id for review in reviewers.of_author(tx, author.id)):
        note = f"The reviewer sent it back, and its author published nothing new. {card.note}"
    elif author.state == "stopped":
        note = "It was not reviewed, because its Worker was stopped."
    elif (agent := agents.find(tx, name)) is None:
        note = f"It was not reviewed, because there is no agent {name}."
    else:
        reviewer = create_worker(
            tx, triggers.get(tx, author.trigger_id), f"Review: {card.title}"[:120], _brief(tx, author, card),
            author.repo, author.mandate.narrowed(author.repo, read_only=True), agent=agent.name, parent=author, quiet=True,
        )  # fmt: skip
        workers.update(tx, reviewer.id, base=card.proposal["base"])
        reviewers.add(tx, reviewer.id, card.id)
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
    versions, reviews = space_history.cards_behind(tx, card), reviewers.of_author(tx, card.worker_id or "")
    sent_back = (review for review in reviews if review.verdict == "send_back" and review.card_id in versions)
    return [workers.get(tx, review.worker_id).outcome for review in sent_back]


def _after_reviewer(tx: Tx, reviewer: Worker) -> SentBack | None:
    review = reviewers.by(tx, reviewer.id)
    if review is None or review.verdict == "none":
        return None
    reviewers.record(tx, reviewer.id, review.verdict or "none")
    card = cards.lock(tx, review.card_id)
    if card is None or card.state != "reviewing":
        return None
    author, notes = workers.get(tx, card.worker_id or ""), reviewer.outcome[:_LONGEST_NOTES]
    if review.verdict == "pass":
        note = f"The reviewer passed it on: {notes}"
    elif review.verdict is None:
        note = f"The reviewer gave no verdict ({reviewer.state}), so it is not reviewed: {notes}"
    elif (rounds := len(_objections(tx, card))) >= card.proposal["rounds"]:
        note = f"The reviewer still objects after {rounds} review(s): {notes}"
    elif may_wake(tx, author):
        cards.move(tx, card.id, "draft", reviewer.id, f"Sent back: {notes}")
        return author, _SENT_BACK.format(card=card.id, notes=notes)
    else:
        note = f"The reviewer objects, and its author can no longer publish: {notes}"
    card = merge_cards.to_people(tx, author, card, reviewer.id, note)
    if author.state != "stopped":
        merge_cards.show(tx, author, card)
    return None
