"""Tries a proposed edit of the policy or the Router on stored Triggers, and writes on its card what would change."""

import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple

from config.errors import SpolaError
from config.settings import Workspace
from config.tables.models import NO_MODEL, ModelRole
from kernel.models.base import ModelError, Prompt, as_object
from kernel.models.caller import Caller, OverBudget, Payer
from memory import inline
from ports import audience
from ports.events import Trigger
from router import model_policy
from router.actions import Actions
from router.turn import system_prompt
from spola.control.explain import policy_replay
from spola.wording import one_line
from store import cards
from store.cards import Card
from store.database import StoreDown, Tx
from store.knowledge import prompts
from store.reports import activity
from store.tasks.entries import Call, Note

_POLICY_TRIGGERS = 200
_ROUTER_TRIGGERS = 20
_BATCH = 10
_LISTED = 20


class Trial(NamedTuple):
    trigger_id: str
    text: str
    before: str
    after: str


def run(
    payer: Payer,
    settings: Workspace,
    callers: Callable[[ModelRole], Caller | None],
    card_id: str,
    halt: threading.Event,
) -> Card | None:
    """The card goes to a person even if the replay fails, because an approval must not depend on a model."""
    with payer.database.tx(payer.workspace) as tx:
        card = cards.find(tx, card_id)
    if card is None or card.state != "reviewing":
        return None
    is_policy, changes = card.proposal["name"] == prompts.POLICY, list[Trial]()
    try:
        if (caller := callers("policy" if is_policy else "router")) is None:
            raise SpolaError(NO_MODEL)
        tried = (_policy if is_policy else _router)(payer, settings, caller, card, halt)
        changes = [change for change in tried if change.before != change.after]
        counted = f"of {len(tried)} stored Triggers, {len(changes)} would be decided otherwise."
        summary = counted if tried else "no stored Trigger is affected."
    except StoreDown:
        raise
    except (SpolaError, ModelError, OverBudget) as error:
        summary = f"it could not be done: {error}"
    with payer.database.tx(payer.workspace) as tx:
        return _record_result(tx, card_id, summary, changes[:_LISTED])


def give_up(tx: Tx, card_id: str) -> Card | None:
    return _record_result(tx, card_id, "it could not be done: it failed again and again, and the log says why.", [])


def _record_result(tx: Tx, card_id: str, summary: str, changes: Sequence[Trial]) -> Card | None:
    card = cards.lock(tx, card_id)
    if card is None or card.state != "reviewing":
        return None
    lines = [f"* {trigger_id} “{one_line(text)}”: {before} → {after}" for trigger_id, text, before, after in changes]
    cards.extend(tx, card_id, "\n\nReplay: " + "\n".join([summary, *lines]), [change.trigger_id for change in changes])
    return cards.move(tx, card_id, "proposed", "replay")


def _policy(payer: Payer, settings: Workspace, caller: Caller, card: Card, halt: threading.Event) -> list[Trial]:
    """Compares with the stored verdicts. Uses only the Triggers that the card's audience may see."""
    draft, visible = model_policy.taught(settings, card.proposal["text"]), audience.visible_to(card.audience)
    with payer.database.tx(payer.workspace) as tx:
        lines = [line for line in policy_replay.of_store(tx, draft, _POLICY_TRIGGERS) if line.audience in visible]
    judged = [line for line in lines if line.verdict == "inferred" and line.watched]
    policy_replay.ask_the_model(judged, draft, caller, payer, halt)
    words = {"inferred": "act", "dropped": "ignore"}
    tried = []
    for line in judged:
        after = words[line.verdict] if line.by_model else "no verdict"
        tried.append(Trial(line.id, line.event.text, words.get(line.before or "", "act"), after))
    return tried


def _router(payer: Payer, settings: Workspace, caller: Caller, card: Card, halt: threading.Event) -> list[Trial]:
    """The Router's context of that time is gone, so both prompts run on the same input. No tool is executed."""
    with payer.database.tx(payer.workspace) as tx:
        asked = activity.sent_to_router(tx, audience.visible_to(card.audience), _ROUTER_TRIGGERS)
        systems = [system_prompt(tx, settings, card.audience, learned) for learned in (None, card.proposal["text"])]
        batches = [asked[start : start + _BATCH] for start in range(0, len(asked), _BATCH)]
        notes = [_shown(tx, batch) for batch in batches]
    tools, tried = [tool.spec for tool in Actions({}, settings).tools], []
    for batch, note in zip(batches, notes, strict=True):
        before, after = (caller.call(Prompt(system, tools, [note], "replay"), payer, halt).calls for system in systems)
        for item in batch:
            tried.append(Trial(item.id, item.text, _actions(before, item), _actions(after, item)))
    return tried


def _actions(calls: Sequence[Call], trigger: Trigger) -> str:
    names = {call.name for call in calls if as_object(call.arguments).get("trigger") == trigger.id}
    return " and ".join(sorted(names)) or "silence"


def _shown(tx: Tx, batch: Sequence[Trigger]) -> Note:
    parts = []
    for item in batch:
        talk = inline.conversation(tx, item.thread_id)
        later = talk[next((i for i, said in enumerate(talk) if said.id == item.id), 0) :]
        parts.append(inline.earlier(tx, item.thread_id, {said.id for said in (*later, *batch)}, 1000))
    return Note("\n\n".join(filter(None, [*parts, *(inline.trigger(tx, item, 1500) for item in batch)])))
