"""The chat commands about the memory: `remember`, `what do you know about` and `forget`."""

import re

from config.errors import SpolaError
from memory import learning
from memory.search import Query, Search
from ports import audience, vendors
from ports.events import Trigger
from spola.control.chat.chat_cards import require_a_person
from spola.control.knowledge import memory
from store.access.members import Person
from store.database import Tx
from store.intake import triggers
from store.knowledge import facts
from store.knowledge.facts import Fact, Statement
from store.reports import activity
from store.tasks import inbox, workers

_LISTED = 8


def _line(fact: Fact) -> str:
    return f"- {fact.text} (`{fact.id}`, from {fact.author}, {fact.created_at:%Y-%m-%d})"


def remember(tx: Tx, search: Search, person: Person, trigger: Trigger, text: str) -> str:
    try:
        require_a_person(trigger, "write to the memory unreviewed")
    except SpolaError:
        said = Statement(
            text=text, audience=trigger.audience, author=person.name, source=trigger.id, trigger_ids=(trigger.id,)
        )
        card = learning.learn(tx, search, said, 1, doubt=f"It came by {trigger.source}.")
        return f"I will remember it once someone has approved `{card.id}`."
    # An edit of the message takes the place of what its earlier wording taught.
    versions = [item.id for item in triggers.versions(tx, trigger.ref)] if trigger.kind == "edit" else []
    older = facts.in_force(tx, facts.resting_on(tx, [], versions), None)
    supersedes = older[0].id if older else None
    fact = memory.remember(tx, search, person, text, trigger.id, trigger.audience, supersedes=supersedes)
    for worker in workers.following(tx, trigger.thread_id):
        if not worker.ended:  # A Worker gets its facts when it starts, so it must be told of new ones.
            inbox.mention(tx, worker.id, "", trigger.id, kind="news")
    scope = "" if fact.audience in (audience.TEAM, audience.PUBLIC) else ", for this conversation alone"
    replaced = [old.id for old in facts.replaced_by(tx, fact.id)]
    return f"Remembered as `{fact.id}`{scope}." + (f" It replaces `{replaced[-1]}`." if replaced else "")


def look_up(tx: Tx, search: Search, person: Person, topic: str) -> str | None:
    known = search.find(tx, Query(topic), person.audiences, _LISTED).facts
    return "\n".join(map(_line, known)) or None


def forget(tx: Tx, search: Search, person: Person, trigger: Trigger, named: str | None) -> str | None:
    """Finds the fact by its id or its text, or takes the last one mentioned. Asks if several match."""
    require_a_person(trigger, "make Spola forget")
    if named and named.startswith("fct_"):
        meant = [memory.find(tx, person, named)]
    elif named:
        near = search.find(tx, Query(named), person.audiences, _LISTED).facts
        meant = [fact for fact in near if facts.digest_of(fact.text) == facts.digest_of(named)]
        if near and not meant:
            return "\n".join(["Which one? Say `forget` and its id.", *map(_line, near)])
    else:
        meant = _last_spoken_of(tx, person, trigger)
    if len(meant) > 1:
        return "\n".join(["Which one? Say `forget` and its id.", *map(_line, meant)])
    return f"I have forgotten `{memory.forget(tx, person, meant[0].id).id}`." if meant else None


def _last_spoken_of(tx: Tx, person: Person, trigger: Trigger) -> list[Fact]:
    """The facts in Spola's last answer in this thread or, outside a thread, its last answer to this person."""
    loose = len(triggers.of_thread(tx, trigger.thread_id, 1)) == 1 and not vendors.of(trigger.source).is_forge
    named = list(dict.fromkeys(re.findall(r"fct_\w+", activity.last_answer(tx, trigger, in_any_thread=loose))))
    return facts.in_force(tx, named or facts.resting_on(tx, [], [trigger.thread_id]), person.audiences)
