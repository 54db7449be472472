"""Approved versions of a prompt, stored over the one that Spola or an agent's folder ships. Version 0 is that one."""

import difflib
import hashlib
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from store import cards
from store.cards import Card, Proposal
from store.database import Tx
from store.git import attempt

# The two that are no agent's. Each is an addition to its role's own prompt, and begins empty.
ROUTER, POLICY = "router", "policy"
LONGEST = 50_000
WIDENS = "\n\nApproving it shows these lines to every later session."


@dataclass(frozen=True)
class Version:
    name: str
    version: int
    text: str
    base: str
    author: str
    note: str
    created_at: datetime


def latest(tx: Tx, name: str) -> Version | None:
    return tx.first(Version, "select * from prompts where name = :name order by version desc limit 1", name=name)


def versions(tx: Tx, name: str) -> list[Version]:
    return tx.all(Version, "select * from prompts where name = :name order by version", name=name)


def in_force(tx: Tx, name: str, base: str = "") -> str:
    """Where the base has changed since, the edits are carried over to it. Those that no longer fit come back as a card."""
    last = latest(tx, name)
    if last is None or last.base == base:
        return last.text if last else base
    lock(tx, name)
    if (last := latest(tx, name) or last).base == base:
        return last.text
    merged = _merged(last.base, last.text, base)
    add(tx, name, merged or base, base, "spola", "the edits, carried over an update" if merged else "an update")
    if merged is None:
        ours = [line[2:] for line in difflib.ndiff(last.base.splitlines(), last.text.splitlines()) if line[0] == "+"]
        why = (
            f"An update of {name} changed the lines that version {last.version} had edited. These were that version's."
        )
        # An edit that only took lines out has nothing to append, so it comes back whole.
        propose(tx, name, base, "\n".join([base, "", *ours]) if ours else last.text, base, why, "team", "spola")
    return merged or base


def lock(tx: Tx, name: str) -> None:
    tx.lock(f"prompt {name}")


def add(tx: Tx, name: str, text: str, base: str, by: str, note: str) -> Version:
    lock(tx, name)
    return tx.one(
        Version,
        """insert into prompts (name, version, text, base, author, note)
           values (:name, (select coalesce(max(version), 0) + 1 from prompts where name = :name), :text, :base, :by, :note)
           returning *""",
        name=name, text=text, base=base, by=by, note=note,
    )  # fmt: skip


def propose(
    tx: Tx, name: str, before: str, after: str, base: str, evidence: str, audience: str, by: str,
    trigger_ids: Sequence[str] = (),
) -> Card:  # fmt: skip
    """Bound to the version that it was made from. A change to the policy or the Router is replayed before anyone decides."""
    last, after = latest(tx, name), tx.redact(after)
    version = last.version if last else 0
    reach = "" if audience in ("team", "public") else WIDENS
    wanted = Proposal(
        kind="prompt", title=f"Edit the {'rules of the policy' if name == POLICY else f'prompt of the {name}'}",
        content=f"{diff(name, version, before, after)}\n\n{evidence}{reach}", audience=audience, role="admin",
        proposal={"name": name, "version": version, "base": base, "text": after}, trigger_ids=tuple(trigger_ids),
        key=f"prompt:{name}:{audience}:{hashlib.sha256(after.encode(errors='replace')).hexdigest()[:16]}",
        state="reviewing" if name in (ROUTER, POLICY) else "proposed",
    )  # fmt: skip
    return cards.put(tx, wanted, by)


def diff(name: str, version: int, before: str, after: str) -> str:
    lines = difflib.unified_diff(
        before.splitlines(), after.splitlines(), f"{name}, version {version}", f"{name}, proposed", lineterm="", n=1
    )
    return "\n".join(lines)


def _merged(old_base: str, ours: str, new_base: str) -> str | None:
    if ours.startswith(f"{old_base}\n"):  # Additions at the end fit any text.
        return new_base + ours[len(old_base) :]
    with tempfile.TemporaryDirectory() as name:
        for file, text in (("ours", ours), ("old", old_base), ("new", new_base)):
            Path(name, file).write_text(f"{text}\n", encoding="utf-8")
        return attempt(Path(name), "merge-file", "--stdout", "ours", "old", "new")
