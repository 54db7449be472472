"""Evolve: a correction becomes a proposed edit to a prompt, which only a person approves."""

from collections.abc import Sequence

from config.errors import SpolaError, UsageError
from store import agents, cards
from store.cards import Card
from store.database import Tx
from store.knowledge import prompts
from store.tasks import jobs

REPLAYED = "\n\nReplay: "
_OWN = (prompts.ROUTER, prompts.POLICY)


def base_of(tx: Tx, name: str) -> str:
    if name in _OWN:
        return ""
    if agent := agents.find(tx, name):
        return agent.prompt
    raise SpolaError(f"there is no prompt {name[:80]!r}; the prompts are: {', '.join(names(tx))}")


def current(tx: Tx, name: str) -> str:
    return prompts.in_force(tx, name, base_of(tx, name))


def names(tx: Tx) -> list[str]:
    return [*_OWN, *(agent.name for agent in agents.every(tx))]


def propose(
    tx: Tx,
    name: str,
    text: str,
    replaces: str | None,
    evidence: str,
    audience: str,
    by: str,
    trigger_ids: Sequence[str] = (),
) -> Card:
    """`text` takes the place of the passage `replaces`, or else is added at the end."""
    name, text = name.strip().lower(), text.strip()
    before = current(tx, name)
    if replaces and before.count(replaces) != 1:
        raise UsageError(
            f"the passage to replace stands {before.count(replaces)} times in the prompt of {name}, not once"
        )
    if not replaces and (not text or text in before):
        raise UsageError(f"the prompt of {name} says that already" if text else "the edit is empty")
    addition = f"{before}\n{text}" if name in _OWN else f"{before}\n\n{text}"
    after = (before.replace(replaces, text) if replaces else addition).strip()
    if after == before or len(after) > prompts.LONGEST:
        raise UsageError(f"an edit must change the prompt, and leave it at {prompts.LONGEST:,} characters or fewer")
    card = prompts.propose(tx, name, before, after, base_of(tx, name), evidence, audience, by, trigger_ids)
    if card.state == "reviewing":
        jobs.put(tx, "replay", card.id)
    return card


def renew(tx: Tx, card: Card) -> Card | None:
    """Makes a card again from the version in force, where it only added lines. The new one needs its own approval."""
    name, version = card.proposal["name"], card.proposal["version"]
    made_from = next(
        (item.text for item in prompts.versions(tx, name) if item.version == version), card.proposal["base"]
    )
    if not card.proposal["text"].startswith(made_from):
        return None
    evidence = card.content.partition("\n\n")[2].partition(prompts.WIDENS)[0].partition(REPLAYED)[0]
    try:
        return propose(
            tx, name, card.proposal["text"][len(made_from) :], None, evidence, card.audience, "spola", card.trigger_ids
        )
    except SpolaError:
        return None


def outdate_others(tx: Tx, name: str, approved: str | None = None) -> None:
    """A card is bound to the version that it was made from, so a new version ends every other open one."""
    sql = """select id from cards where kind = 'prompt' and state in ('proposed', 'reviewing')
               and proposal ->> 'name' = :name order by created_at for update"""
    for card_id in tx.values(sql, name=name):
        if card_id != approved:
            card = cards.settle(tx, card_id, "superseded", None, "The prompt has changed since it was made.")
            if again := renew(tx, card):
                cards.move(
                    tx, card_id, "superseded", "spola", f"The prompt has changed since; {again.id} proposes it again."
                )
