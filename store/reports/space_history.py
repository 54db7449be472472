"""A space's audit log: git's commits, joined with the steps of the cards that brought them."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from store import cards
from store.cards import Card, State
from store.database import Tx
from store.git import Commit
from store.tasks import workers


@dataclass(frozen=True)
class Step(cards.Step):
    card_id: str


@dataclass(frozen=True, kw_only=True)
class Change:
    """A commit, a card, or a card with the commit that merged it."""

    at: datetime
    title: str
    commit: str | None = None
    author: str | None = None  # As git has it.
    card: str | None = None
    state: State | None = None
    requested_by: str | None = None
    proposed_by: str | None = None
    reviewed_by: str | None = None
    approved_by: str | None = None
    steps: tuple[Step, ...] = ()  # With those of the cards that this one replaced.


def of_card(tx: Tx, card: Card) -> Change:
    worker = workers.get(tx, card.worker_id or "")
    steps = tx.all(Step, "select * from card_steps where card_id = any(:ids) order by seq", ids=cards_behind(tx, card))
    reviewer = tx.value("select worker_id from card_reviews where card_id = :id and verdict = 'pass'", id=card.id)
    approvers = [step.actor for step in steps if (step.card_id, step.state) == (card.id, "approved")]
    return Change(
        at=steps[-1].at, title=card.title, card=card.id, state=card.state, requested_by=worker.requester_name,
        proposed_by=_worker_label(tx, worker.id), reviewed_by=reviewer and _worker_label(tx, reviewer),
        approved_by=(approvers[-1] if approvers else card.decided_by) if card.state == "merged" else None, steps=tuple(steps),
    )  # fmt: skip


def _worker_label(tx: Tx, worker_id: str) -> str:
    return f"{workers.get(tx, worker_id).agent} ({worker_id})"


def cards_behind(tx: Tx, card: Card) -> list[str]:
    """The card and those that it replaced: the Worker's cards since the last one that was merged or rejected."""
    return tx.values(
        """select id from cards where key = :key and created_at <= :at and created_at > coalesce((
               select max(created_at) from cards
               where key = :key and created_at < :at and state in ('merged', 'rejected')), '-infinity')""",
        key=card.key, at=card.created_at,
    )  # fmt: skip


def joined(tx: Tx, repo: str, commits: Sequence[Commit], sees: Callable[[str], bool], limit: int) -> list[Change]:
    """The latest first."""
    found = tx.all(
        Card,
        """select * from cards where kind = 'merge' and proposal ->> 'repo' = :repo and state <> 'superseded'
           order by (select max(seq) from card_steps where card_id = cards.id) desc limit :limit""",
        repo=repo, limit=limit,
    )  # fmt: skip
    left = [card for card in found if sees(card.audience)]
    changes = []
    for commit in commits:
        change = Change(at=commit.at, title=commit.subject)
        if card := next((card for card in left if card.state == "merged" and _was_merged_by(card, commit)), None):
            left.remove(card)
            change = of_card(tx, card)
        changes.append(replace(change, commit=commit.sha, author=commit.author))
    # Commits keep git's order, whatever their clocks say.
    for change in (of_card(tx, card) for card in left):
        changes.insert(next((i for i, other in enumerate(changes) if other.at <= change.at), len(changes)), change)
    return changes[:limit]


def _was_merged_by(card: Card, commit: Commit) -> bool:
    """A forge may squash, and then only the subject names the pull request."""
    number = card.proposal.get("number")
    return card.proposal["sha"] in (commit.sha, *commit.parents[1:]) or bool(
        number and re.search(rf"\(#{number}\)$|^Merge pull request #{number}\b", commit.subject)
    )
