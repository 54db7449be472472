"""Coherence: finds facts that disagree, loops open too long and initiatives that nobody touches, and writes the briefing."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from config.settings import Memory
from kernel.models.base import Prompt, as_object, prompt_file
from kernel.models.caller import Caller, Payer
from kernel.spill import clip
from kernel.tools import Parameters, spec_of
from memory import findings, inline, invoke
from memory.search import Search
from ports import audience
from store import cards
from store.cards import Card
from store.database import Database, Tx
from store.knowledge import briefings, facts, initiatives
from store.knowledge.facts import Fact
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
            raised, summary = self._find_neglected(tx), ""
            _write_briefing(tx)
        for _ in range(_MOST_BATCHES if self.caller else 0):
            with self.database.tx(self.workspace) as tx:
                waiting = facts.unchecked(tx, _BATCH)
            if not waiting:
                break
            new = [fact for fact in waiting if fact.audience == waiting[0].audience]
            found, said = self._compare(new, halt)
            raised += found
            summary = said if new[0].audience in audience.visible_to(audience.TEAM) and said else summary
            with self.database.tx(self.workspace) as tx:
                _write_briefing(tx, summary)
        return raised

    def _find_neglected(self, tx: Tx) -> list[Card]:
        facts.lock(tx)  # Or a finding that is being decided would look stale, and lose its verdict.
        for card in cards.waiting(tx, None):
            if card.kind == "finding" and findings.is_stale(tx, card):
                cards.settle(tx, card.id, "superseded", None, "What it was about has changed.")
        now, raised = datetime.now(UTC), []
        for initiative in initiatives.every(tx, None):
            if (now - initiative.updated_at).total_seconds() > self.settings.initiative_age:
                raised.append(findings.untouched(tx, initiative))
                continue
            for loop, since in initiative.open_loops.items():
                if (now - since).total_seconds() > self.settings.loop_age:
                    raised.append(findings.old_loop(tx, initiative, loop, since))
        return [card for card in raised if card]

    def _compare(self, new: Sequence[Fact], halt: threading.Event) -> tuple[list[Card], str]:
        """The facts are of one audience, and are compared only with facts that it may see."""
        assert self.caller is not None
        visible, shown, groups = audience.visible_to(new[0].audience), {fact.id for fact in new}, []
        for fact in new:
            query = self.search.prepare(fact.text, _EMBEDDING_SECONDS, self.workspace)
            with self.database.tx(self.workspace) as tx:
                found = self.search.find(tx, query, visible, _NEIGHBOURS).facts
            shown.update(other.id for other in found)
            neighbours = [clip(invoke.fact_line(other), 400) for other in found if other.id != fact.id]
            groups.append("\n".join([f"New {clip(invoke.fact_line(fact), 600)}", *neighbours]))
        note = Note("<memory>\n" + inline.quoted("\n\n".join(groups)) + "\n</memory>")
        prompt = Prompt(
            prompt_file(__file__, "coherence.md"), [spec_of("report_finding", ReportFinding)], [note], "coherence"
        )
        reply, raised = self.caller.call(prompt, Payer(self.database, self.workspace), halt), []
        with self.database.tx(self.workspace) as tx:
            facts.lock(tx)
            for given in (as_object(call.arguments) for call in reply.calls):
                pair = facts.in_force(tx, list({str(given.get("first")), str(given.get("second"))} & shown), visible)
                # Its reason may repeat any fact that was shown, so the finding must be for this audience.
                if len(pair) == 2 and any(fact.audience == new[0].audience for fact in pair):
                    why = str(given.get("why") or "They differ.")[:500]
                    raised.append(findings.disagreement(tx, pair[0], pair[1], why))
            facts.mark_checked(tx, upto=new[-1])
            unchanged = len(facts.in_force(tx, list(shown), None)) == len(shown)
        return [card for card in raised if card], clip(reply.text.strip(), 1000) if unchanged else ""


def _write_briefing(tx: Tx, summary: str = "") -> None:
    """For the team, so it holds nothing private. With no new summary, the last one stays."""
    summary = summary or (last.summary if (last := briefings.latest(tx)) else "")
    visible = audience.visible_to(audience.TEAM)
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
