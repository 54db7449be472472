"""Stores what a model or a client claims: a confident claim becomes a fact, and any other a card for review."""

from collections.abc import Sequence
from dataclasses import asdict, replace

from config.errors import SpolaError, UsageError
from memory import revisions
from memory.invoke import fact_line
from memory.search import Query, Search
from ports import audience
from store import cards
from store.cards import Card, Proposal
from store.database import Tx
from store.knowledge import facts
from store.knowledge.facts import Fact, Statement


def replaceable(tx: Tx, fact_id: str, seen_by: str) -> Fact:
    older = facts.find(tx, fact_id.strip())
    if older is None or older.audience not in audience.visible_to(seen_by):
        raise SpolaError(f"there is no fact {fact_id[:40]} in workspace {tx.workspace}")
    if older.state != "current":
        raise SpolaError(f"{older.id} is {older.state} already")
    if not facts.may_replace(seen_by, older.audience):
        raise UsageError(f"more people know {older.id} than can see this, so it can only be corrected where they can")
    return older


def learn(
    tx: Tx,
    search: Search,
    said: Statement,
    threshold: float,
    supersedes: Sequence[Fact] | None = None,
    doubt: str | None = None,
) -> Fact | Card:
    """`doubt` is a reason to have it reviewed whatever its confidence. With no `supersedes`, they are looked for."""
    said = replace(said, text=tx.redact(facts.checked(said.text)))
    if not 0 <= said.confidence <= 1:
        raise UsageError("confidence is a number from 0 to 1")
    older = revised(tx, search, said) if supersedes is None else supersedes
    if said.confidence >= threshold and not doubt:
        return facts.add(tx, said, older)
    content = [
        said.text,
        "",
        doubt or f"Its confidence is {said.confidence:g}.",
        f"Source: {said.source} ({said.author})",
    ]
    wanted = Proposal(
        kind="fact", title=f"Remember: {said.text[:200]}", audience=said.audience, trigger_ids=said.trigger_ids,
        content="\n".join(content + (["It would replace:", *map(fact_line, older)] if older else [])),
        proposal={"fact": asdict(said), "supersedes": [fact.id for fact in older]}, key=_card_key(said.text, said.audience),
    )  # fmt: skip
    return cards.open_with(tx, wanted.key or "") or cards.put(tx, wanted, said.author)


def was_rejected(tx: Tx, text: str, seen_by: str) -> bool:
    return cards.was_raised(tx, _card_key(text, seen_by), "rejected")


def _card_key(text: str, seen_by: str) -> str:
    return f"fact:{seen_by}:{facts.digest_of(text)}"


def revised(tx: Tx, search: Search, said: Statement) -> list[Fact]:
    """The one fact that it plainly revises, if there is one."""
    near = search.find(tx, Query(said.text), audience.visible_to(said.audience), 10).facts
    found = [
        old for old in near if facts.may_replace(said.audience, old.audience) and revisions.revises(said.text, old.text)
    ]
    return found if len(found) == 1 else []
