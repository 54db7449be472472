"""Coherence: finds facts that disagree, loops open too long and initiatives that nobody touches, and writes the briefing.

Each finding is a card with a closed set of actions, each with a preview of exactly what it would change.
"""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from config.errors import SpolaError
from config.settings import Memory
from kernel.models.base import Json, Prompt, as_object, prompt_file
from kernel.models.caller import Caller, Payer
from kernel.spill import clip
from kernel.tools import Parameters, spec_of
from memory import inline, invoke
from memory.search import Search
from ports.audience import TEAM, visible_to
from store import cards
from store.cards import Card, Proposal
from store.database import Database, Tx
from store.knowledge import briefings, facts, initiatives
from store.knowledge.facts import Fact
from store.knowledge.initiatives import Initiative
from store.tasks.entries import Note

_BATCH = 25
_MOST_BATCHES = 8  # In one run. The rest waits for the next.
_NEIGHBOURS = 4
_EMBEDDING_SECONDS = 20
_LISTED = 10


class ReportFinding(Parameters):
    """Two facts disagree."""

    first: str
    second: str
    why: str


@dataclass(frozen=True)
class Coherence:
    database: Database
    workspace: str
    settings: Memory
    search: Search
    caller: Caller | None  # Without one, no facts are compared.

    def run(self, halt: threading.Event) -> list[Card]:
        """Returns the new findings. Where no fact is new, no model is called."""
        with self.database.tx(self.workspace) as tx:
            raised = self._find_neglected(tx)
            _write_briefing(tx)
        for _ in range(_MOST_BATCHES if self.caller else 0):
            with self.database.tx(self.workspace) as tx:
                waiting = facts.unchecked(tx, _BATCH)
            if not waiting:
                break
            new = [fact for fact in waiting if fact.audience == waiting[0].audience]
            raised += self._compare(new, halt)
        return raised

    def _find_neglected(self, tx: Tx) -> list[Card]:
        facts.lock(tx)  # Or a finding that is being decided would look stale, and lose its verdict.
        for card in cards.waiting(tx, None):
            if card.kind == "finding" and _is_stale(tx, card):
                cards.settle(tx, card.id, "superseded", None, "What it was about has changed.")
        now, raised = datetime.now(UTC), []
        for initiative in initiatives.every(tx, None):
            if (now - initiative.updated_at).total_seconds() > self.settings.initiative_age:
                raised.append(_untouched(tx, initiative))
                continue
            for loop, since in initiative.open_loops.items():
                if (now - since).total_seconds() > self.settings.loop_age:
                    raised.append(_old_loop(tx, initiative, loop, since))
        return [card for card in raised if card]

    def _compare(self, new: Sequence[Fact], halt: threading.Event) -> list[Card]:
        """The facts are of one audience, and are compared only with facts that it may see."""
        assert self.caller is not None
        visible, shown, groups = visible_to(new[0].audience), {fact.id for fact in new}, []
        for fact in new:
            query = self.search.prepare(fact.text, _EMBEDDING_SECONDS, self.workspace)
            with self.database.tx(self.workspace) as tx:
                found = self.search.find(tx, query, visible, _NEIGHBOURS).facts
            shown.update(other.id for other in found)
            neighbours = [clip(invoke.fact_line(other), 400) for other in found if other.id != fact.id]
            groups.append("\n".join([f"New {clip(invoke.fact_line(fact), 600)}", *neighbours]))
        note = Note("<memory>\n" + inline.quoted("\n\n".join(groups)) + "\n</memory>")
        tools = [spec_of("report_finding", ReportFinding)]
        prompt = Prompt(prompt_file(__file__, "coherence.md"), tools, [note], "coherence")
        reply, raised = self.caller.call(prompt, Payer(self.database, self.workspace), halt), []
        with self.database.tx(self.workspace) as tx:
            facts.lock(tx)
            for given in (as_object(call.arguments) for call in reply.calls):
                pair = facts.in_force(tx, list({str(given.get("first")), str(given.get("second"))} & shown), visible)
                # Its reason may repeat any fact that was shown, so the finding must be for this audience.
                if len(pair) == 2 and any(fact.audience == new[0].audience for fact in pair):
                    why = str(given.get("why") or "They differ.")[:500]
                    raised.append(disagreement(tx, pair[0], pair[1], why))
            facts.mark_checked(tx, upto=new[-1])
            unchanged = len(facts.in_force(tx, list(shown), None)) == len(shown)
            is_for_team = new[0].audience in visible_to(TEAM)
            _write_briefing(tx, clip(reply.text.strip(), 1000) if unchanged and is_for_team else "")
        return [card for card in raised if card]


def _write_briefing(tx: Tx, summary: str = "") -> None:
    """For the team, so it holds nothing private. With no new summary, the last one stays."""
    summary = summary or (last.summary if (last := briefings.latest(tx)) else "")
    visible = visible_to(TEAM)
    waiting = cards.waiting(tx, visible)
    ended = briefings.tasks_ended(tx, visible).items()
    others = sum(card.kind != "finding" for card in waiting)
    sections = {
        "Findings": [f"- {card.id}: {card.title}" for card in waiting if card.kind == "finding"][:_LISTED],
        "Initiatives": [
            f"- {item.name}: {' '.join(item.status.split())[:200] or 'no status yet'} ({len(item.open_loops)} open)"
            for item in initiatives.every(tx, visible, limit=_LISTED)
        ],
        "Latest facts": [invoke.fact_line(fact) for fact in facts.latest(tx, visible, 5)],
        "Work": [
            *([f"- In the last day: {', '.join(f'{count} {state}' for state, count in ended)}."] if ended else []),
            *([f"- Other cards that wait for a decision: {others}."] if others else []),
        ],
    }
    parts = [summary, *("\n".join([f"{heading}:", *lines]) for heading, lines in sections.items() if lines)]
    briefings.put(tx, "\n\n".join(filter(None, parts)) or "There is nothing to tell yet.", summary)


def disagreement(tx: Tx, one: Fact, other: Fact, why: str) -> Card | None:
    """It is for the audience that may see both. A private fact can give way to the team's, never the reverse."""
    older, newer = sorted((one, other), key=lambda fact: fact.created_at)
    choices = {
        action: f"{loser.id} is superseded by {winner.id}, and leaves search and prompts: “{loser.text}”"
        for action, winner, loser in (("keep-newer", newer, older), ("keep-older", older, newer))
        if facts.may_replace(winner.audience, loser.audience) or winner.audience in visible_to(loser.audience)
    }
    content = "\n".join([why, "", "Older:", invoke.fact_line(older), "Newer:", invoke.fact_line(newer)])
    narrower = one.audience if other.audience in visible_to(one.audience) else other.audience
    title, about = f"Two facts disagree: {why[:200]}", {"facts": [older.id, newer.id]}
    return _raise(tx, f"{older.id}:{newer.id}", title, content, about, narrower, choices)


def _old_loop(tx: Tx, initiative: Initiative, loop: str, since: datetime) -> Card | None:
    choices = {
        "close-loop": f"“{loop}” is removed from what is open in {initiative.name}.",
        "keep-open": f"“{loop}” counts as open from today.",
    }
    content = f"In {initiative.name} ({initiative.id}) this has been open since {since:%Y-%m-%d}:\n{loop}"
    about = {"initiative": initiative.id, "loop": loop, "since": since.isoformat()}
    key = f"{initiative.id}:{facts.digest_of(loop)}:{since.isoformat()}"
    return _raise(tx, key, f"Open too long: {loop[:200]}", content, about, initiative.audience, choices)


def _untouched(tx: Tx, initiative: Initiative) -> Card | None:
    choices = {
        "close-initiative": f"{initiative.name} is closed. Its facts stay in force.",
        "keep-open": f"{initiative.name} counts as touched today.",
    }
    content = f"Nobody has touched {initiative.name} ({initiative.id}) since {initiative.updated_at:%Y-%m-%d}.\n{initiative.status}"
    about = {"initiative": initiative.id, "since": initiative.updated_at.isoformat()}
    key = f"{initiative.id}:{about['since']}"
    return _raise(tx, key, f"Untouched: {initiative.name}", content.strip(), about, initiative.audience, choices)


def _raise(
    tx: Tx, key: str, title: str, content: str, about: Json, seen_by: str, choices: dict[str, str]
) -> Card | None:
    """A finding is raised once, however it was decided."""
    if cards.was_raised(tx, key := f"finding:{key}"):
        return None
    card = Proposal(
        kind="finding", title=title, content=content, proposal=about, audience=seen_by, key=key, choices=choices
    )
    return cards.put(tx, card, "coherence")


def _is_stale(tx: Tx, card: Card, lock: bool = False) -> bool:
    """Whether what it is about has changed, so that its previews no longer hold."""
    about = card.proposal
    if "facts" in about:
        return len(facts.in_force(tx, about["facts"], None, lock)) != 2
    initiative = initiatives.by_id(tx, about["initiative"], lock)
    since = initiative.open_loops.get(about["loop"]) if "loop" in about else initiative.updated_at
    return initiative.state != "open" or since != datetime.fromisoformat(about["since"])


def apply_finding(tx: Tx, card: Card, action: str) -> str:
    about = card.proposal
    if _is_stale(tx, card, lock=True):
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
