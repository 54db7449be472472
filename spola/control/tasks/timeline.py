"""What was said and done around a Worker or in a conversation, as far as one person may see it."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from store import cards, outbox
from store.access.people import Person
from store.cards import Card
from store.database import Tx
from store.intake import subscriptions, threads, triggers
from store.intake.threads import Thread
from store.tasks import patrols
from store.tasks.entries import Line
from store.tasks.workers import Worker

_TRIGGER_ID = re.compile(r"trg_[a-z0-9]+")
_MOST_A_THREAD = 60


@dataclass(frozen=True)
class Moment:
    at: datetime
    id: str
    side: Literal["person", "spola", "system"]
    who: str
    what: str  # The kind of Trigger, outbox row, verdict or card.
    where: str
    text: str
    note: str = ""


@dataclass(frozen=True)
class Conversation:
    thread_id: str
    opening: str
    at: datetime


@dataclass(frozen=True)
class Transcript:
    lines: list[Line]
    barred: set[int]  # The lines that quote a message which was erased, or which the person may not see.
    earlier: bool


def place_of(thread: Thread) -> str:
    if "number" in thread.address:
        return f"{thread.address['repo']}#{thread.address['number']}"
    return {"slack": "Slack", "github": "GitHub", "cli": "terminal", "nowhere": ""}.get(thread.source, thread.source)


def of_thread(tx: Tx, person: Person, thread_id: str, limit: int = _MOST_A_THREAD) -> list[Moment]:
    thread = threads.get(tx, thread_id)
    if not person.sees(thread.audience):
        return []
    where = place_of(thread)
    heard = [
        Moment(t.received_at, t.id, "system" if t.automated else "person", t.author_name or t.author, t.kind, where, t.text or t.title)
        for t in triggers.of_thread(tx, thread_id, limit)
        if t.source not in ("worker", "system") and (t.text or t.title) and person.sees(t.audience)
    ]  # fmt: skip
    said = [
        Moment(
            row.created_at,
            row.id,
            "spola",
            "Spola",
            row.kind,
            "" if row.kind == "publish" else where,
            words,
            _fate(row),
        )
        for row in outbox.of_thread(tx, thread_id)[-3 * limit :]
        if row.state not in ("held", "cancelled") and (words := words_of(row)) and person.sees(row.audience)
    ]
    return sorted([*heard, *said], key=lambda moment: moment.at)


def words_of(row: outbox.Row) -> str:
    """Empty for what was erased, for a link that signs in, and for what only one person in the thread was to read."""
    payload = row.payload
    if not payload or payload.get("secret") or row.kind in ("receipt", "progress", "aside"):
        return ""
    if row.kind == "publish":
        return (
            f"{payload['title']}\n`{payload['sha'][:10]}` on `{payload['branch']}` {row.result.get('url', '')}".strip()
        )
    return (
        "A rerun of the failed jobs." if row.kind == "rerun" else str(payload.get("text") or payload.get("body") or "")
    )


def _fate(row: outbox.Row) -> str:
    if row.state in ("failed", "withheld"):
        return f"not sent: {row.error}"
    return f"not sent yet: {row.error}" if row.error and row.state != "sent" else ""


def of_worker(tx: Tx, person: Person, worker: Worker) -> list[Moment]:
    """Each thread that it follows, the Watchdog's remedies and the decisions on its cards, in order of time."""
    followed = dict.fromkeys([worker.thread_id, *subscriptions.threads_of(tx, worker.id)])
    moments = [moment for thread_id in followed for moment in of_thread(tx, person, thread_id)]
    moments += [
        Moment(ruling.at, f"verdict-{ruling.judge}-{ruling.judged}", "system", "The Watchdog", ruling.action, "", ruling.reason)
        for ruling in patrols.remedies(tx, worker.id, -1)
        if ruling.at
    ]  # fmt: skip
    for card in (card for card in cards_of(tx, person, worker) if card.state != "superseded"):
        for index, step in enumerate(cards.history(tx, card.id)):
            who = "Spola" if step.actor in (worker.id, "spola") else step.actor
            moments.append(
                Moment(step.at, f"{card.id}-{index}", "system", who, step.state, "", f"{card.title} ({card.id})")
            )
    return sorted(moments, key=lambda moment: moment.at)


def cards_of(tx: Tx, person: Person, worker: Worker) -> list[Card]:
    found = tx.all(Card, "select * from cards where worker_id = :id order by created_at desc limit 20", id=worker.id)
    return [card for card in found if person.sees(card.audience)]


def transcript(tx: Tx, person: Person, worker: Worker, before: int | None, limit: int) -> Transcript:
    """A Worker of the team can be instructed from a DM, and its log then quotes that."""
    if not worker.brief:  # Its request was erased, and its log waits to be cut.
        return Transcript([], set(), earlier=False)
    sql = "select * from entries where session_id = :id and seq < :before order by seq desc limit :limit"
    found = tx.all(Line, sql, id=worker.id, before=min(before or 2**31 - 1, 2**31 - 1), limit=limit + 1)
    lines = found[:limit][::-1]
    quoted = {
        line.seq: set(_TRIGGER_ID.findall(line.body.text))
        for line in lines
        if line.body.kind == "note" or line.body.kind == "result"
    }
    sources = tx.run(
        "select id, audience, erased from triggers where id = any(:ids)", ids=list(set[str]().union(*quoted.values()))
    )
    closed = {trigger_id for trigger_id, audience, erased in sources if erased or not person.sees(audience)}
    return Transcript(lines, {seq for seq, ids in quoted.items() if ids & closed}, len(found) > limit)


def conversations(tx: Tx, source: str, person: Person, limit: int) -> list[Conversation]:
    """The person's own, the last written in first."""
    return tx.all(
        Conversation,
        """select thread_id, max(received_at) as at, left((array_agg(text order by seq))[1], 200) as opening
           from (select * from triggers where lane = :lane order by seq desc limit 1000) recent
           where source = :source and not erased group by thread_id order by at desc limit :limit""",
        lane=f"{source}:{person.home}", source=source, limit=limit,
    )  # fmt: skip
