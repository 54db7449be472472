"""Findings about the memory, as cards: a closed set of actions, each with a preview of exactly what it would change."""

from datetime import datetime
from typing import Any

from config.errors import SpolaError
from memory.invoke import fact_line
from ports.audience import visible_to
from store import cards
from store.cards import Card, Proposal
from store.database import Tx
from store.knowledge import facts, initiatives
from store.knowledge.facts import Fact
from store.knowledge.initiatives import Initiative


def disagreement(tx: Tx, one: Fact, other: Fact, why: str) -> Card | None:
    """It is for the audience that may see both. A private fact can give way to the team's, never the reverse."""
    older, newer = sorted((one, other), key=lambda fact: fact.created_at)
    choices = {
        action: f"{loser.id} is superseded by {winner.id}, and leaves search and prompts: “{loser.text}”"
        for action, winner, loser in (("keep-newer", newer, older), ("keep-older", older, newer))
        if facts.may_replace(winner.audience, loser.audience) or winner.audience in visible_to(loser.audience)
    }
    content = "\n".join([why, "", "Older:", fact_line(older), "Newer:", fact_line(newer)])
    narrower = one.audience if other.audience in visible_to(one.audience) else other.audience
    title, about = f"Two facts disagree: {why[:200]}", {"facts": [older.id, newer.id]}
    return _raise(tx, f"{older.id}:{newer.id}", title, content, about, narrower, choices)


def old_loop(tx: Tx, initiative: Initiative, loop: str, since: datetime) -> Card | None:
    choices = {
        "close-loop": f"“{loop}” is removed from what is open in {initiative.name}.",
        "keep-open": f"“{loop}” counts as open from today.",
    }
    content = f"In {initiative.name} ({initiative.id}) this has been open since {since:%Y-%m-%d}:\n{loop}"
    about = {"initiative": initiative.id, "loop": loop, "since": since.isoformat()}
    key = f"{initiative.id}:{facts.digest_of(loop)}:{since.isoformat()}"
    return _raise(tx, key, f"Open too long: {loop[:200]}", content, about, initiative.audience, choices)


def untouched(tx: Tx, initiative: Initiative) -> Card | None:
    choices = {
        "close-initiative": f"{initiative.name} is closed. Its facts stay in force.",
        "keep-open": f"{initiative.name} counts as touched today.",
    }
    content = f"Nobody has touched {initiative.name} ({initiative.id}) since {initiative.updated_at:%Y-%m-%d}.\n{initiative.status}"
    about = {"initiative": initiative.id, "since": initiative.updated_at.isoformat()}
    key = f"{initiative.id}:{about['since']}"
    return _raise(tx, key, f"Untouched: {initiative.name}", content.strip(), about, initiative.audience, choices)


def _raise(
    tx: Tx,
    key: str,
    title: str,
    content: str,
    about: dict[str, Any],
    audience: str,
    choices: dict[str, str],
) -> Card | None:
    """A finding is raised once, however it was decided."""
    if cards.was_raised(tx, key := f"finding:{key}"):
        return None
    wanted = Proposal(
        kind="finding", title=title, content=content, proposal=about, audience=audience, key=key, choices=choices
    )
    return cards.put(tx, wanted, "coherence")


def is_stale(tx: Tx, card: Card, lock: bool = False) -> bool:
    """Whether what it is about has changed, so that its previews no longer hold."""
    about = card.proposal
    if "facts" in about:
        return len(facts.in_force(tx, about["facts"], None, lock)) != 2
    initiative = initiatives.by_id(tx, about["initiative"], lock)
    since = initiative.open_loops.get(about["loop"]) if "loop" in about else initiative.updated_at
    return initiative.state != "open" or since != datetime.fromisoformat(about["since"])


def apply(tx: Tx, card: Card, action: str) -> str:
    about = card.proposal
    if is_stale(tx, card, lock=True):
        raise SpolaError(f"{card.id} is stale: what it is about has changed since. Reject it")
    if "facts" in about:
        older, newer = facts.in_force(tx, about["facts"], None)
        facts.supersede(tx, *((older, newer) if action == "keep-newer" else (newer, older)))
    elif action == "close-initiative":
        initiatives.close(tx, about["initiative"])
    else:
        loops = [about["loop"]] if "loop" in about else []
        initiatives.update(tx, about["initiative"], closed=loops)
        initiatives.update(tx, about["initiative"], opened=loops if action == "keep-open" else ())
    return card.choices[action]
