"""Evolve: a correction becomes a proposed edit to a prompt, which only a person approves."""

import difflib
import hashlib
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from config.errors import SpolaError, UsageError
from store import agents, cards
from store.cards import Card, Proposal
from store.database import Tx
from store.git import attempt
from store.knowledge import prompts
from store.tasks import jobs

LONGEST = 50_000
_OWN = (prompts.ROUTER, prompts.POLICY)


def base_of(tx: Tx, name: str) -> str:
    if name in _OWN:
        return ""
    if agent := agents.find(tx, name):
        return agent.prompt
    raise SpolaError(f"there is no prompt {name[:80]!r}; the prompts are: {', '.join(names(tx))}")


def in_force(tx: Tx, name: str, base: str = "") -> str:
    """Where the base has changed since, the edits are carried over to it. Those that no longer fit come back as a card."""
    last = prompts.latest(tx, name)
    if last is None or last.base == base:
        return last.text if last else base
    prompts.lock(tx, name)
    if (last := prompts.latest(tx, name) or last).base == base:
        return last.text
    merged = _merged(last.base, last.text, base)
    prompts.add(tx, name, merged or base, base, "spola", "the edits, carried over an update" if merged else "an update")
    if merged is None:
        ours = [line[2:] for line in difflib.ndiff(last.base.splitlines(), last.text.splitlines()) if line[0] == "+"]
        why = (
            f"An update of {name} changed the lines that version {last.version} had edited. These were that version's."
        )
        # An edit that only took lines out has nothing to append, so it comes back whole.
        _put_card(tx, name, base, "\n".join([base, "", *ours]) if ours else last.text, base, why, "team", "spola")
    return merged or base


def current(tx: Tx, name: str) -> str:
    return in_force(tx, name, base_of(tx, name))


def names(tx: Tx) -> list[str]:
    return [*_OWN, *(agent.name for agent in agents.every(tx))]


def propose(
    tx: Tx, name: str, text: str, replaces: str | None, evidence: str, audience: str, by: str, cites: Sequence[str] = ()
) -> Card:
    """`text` takes the place of the passage `replaces`, or else is added at the end. It `cites` Triggers by id."""
    name, text = name.strip().lower(), text.strip()
    before = current(tx, name)
    if replaces and (count := before.count(replaces)) != 1:
        raise UsageError(f"the passage to replace stands {count} times in the prompt of {name}, not once")
    if not replaces and (not text or text in before):
        raise UsageError(f"the prompt of {name} says that already" if text else "the edit is empty")
    addition = f"{before}\n{text}" if name in _OWN else f"{before}\n\n{text}"
    after = (before.replace(replaces, text) if replaces else addition).strip()
    if after == before or len(after) > LONGEST:
        raise UsageError(f"an edit must change the prompt, and leave it at {LONGEST:,} characters or fewer")
    card = _put_card(tx, name, before, after, base_of(tx, name), evidence, audience, by, cites)
    if card.state == "reviewing":
        jobs.put(tx, "replay", card.id)
    return card


def renew(tx: Tx, card: Card) -> Card | None:
    """Makes a card again from the version in force, where it only added lines. The new one needs its own approval."""
    edit = card.proposal
    texts = {item.version: item.text for item in prompts.versions(tx, edit["name"])}
    made_from = texts.get(edit["version"], edit["base"])
    if edit["text"].startswith(made_from):
        added = edit["text"].removeprefix(made_from)
        evidence = edit.get("evidence", f"It repeats {card.id}, which has the evidence.")
        with suppress(SpolaError):
            return propose(tx, edit["name"], added, None, evidence, card.audience, "spola", card.trigger_ids)
    return None


def outdate_others(tx: Tx, name: str, approved: str | None = None) -> None:
    """A card is bound to the version that it was made from, so a new version ends every other open one."""
    for card_id in prompts.lock_open_cards(tx, name):
        if card_id != approved:
            card = cards.settle(tx, card_id, "superseded", None, "The prompt has changed since it was made.")
            if again := renew(tx, card):
                note = f"The prompt has changed since; {again.id} proposes it again."
                cards.move(tx, card_id, "superseded", "spola", note)


def _put_card(
    tx: Tx, name: str, before: str, after: str, base: str, evidence: str, audience: str, by: str,
    trigger_ids: Sequence[str] = (),
) -> Card:  # fmt: skip
    """Bound to the version that it was made from. A change to the policy or the Router is replayed before anyone decides."""
    last, after = prompts.latest(tx, name), tx.redact(after)
    version = last.version if last else 0
    labels = f"{name}, version {version}", f"{name}, proposed"
    diff = "\n".join(difflib.unified_diff(before.splitlines(), after.splitlines(), *labels, lineterm="", n=1))
    reach = "" if audience in ("team", "public") else "\n\nApproving it shows these lines to every later session."
    wanted = Proposal(
        kind="prompt", title=f"Edit the {'rules of the policy' if name == prompts.POLICY else f'prompt of the {name}'}",
        content=f"{diff}\n\n{evidence}{reach}", audience=audience, role="admin",
        proposal={"name": name, "version": version, "base": base, "text": after, "evidence": tx.redact(evidence)},
        key=f"prompt:{name}:{audience}:{hashlib.sha256(after.encode(errors='replace')).hexdigest()[:16]}",
        state="reviewing" if name in _OWN else "proposed", trigger_ids=tuple(trigger_ids),
    )  # fmt: skip
    current = cards.open_with(tx, wanted.key or "")
    if current and (current.proposal["version"], current.proposal["base"]) == (version, base):
        return current  # The same edit, whatever its evidence.
    return cards.put(tx, wanted, by)


def _merged(old_base: str, ours: str, new_base: str) -> str | None:
    if ours.startswith(f"{old_base}\n"):  # Additions at the end fit any text.
        return new_base + ours[len(old_base) :]
    with tempfile.TemporaryDirectory() as name:
        for file, text in (("ours", ours), ("old", old_base), ("new", new_base)):
            Path(name, file).write_text(f"{text}\n", encoding="utf-8")
        return attempt(Path(name), "merge-file", "--stdout", "ours", "old", "new")
