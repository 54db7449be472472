"""How far each Trigger got. No query reads more than WINDOW Triggers, however many are stored."""

from collections import Counter
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from ports.audience import SEEN
from store.access.members import Person
from store.database import Tx
from store.outbox import Row

WINDOW = 20_000

# Where a Trigger stopped, or is waiting.
Stage = Literal["new", "code", "triage", "model", "queued", "silent", "failed", "acted"]

_STAGE = """case when state in ('new', 'triage', 'queued', 'failed') then state
                 when ignored_by = 'model_policy' then 'model'
                 when verdict = 'dropped' then 'code'
                 when ignored_by = 'router' then 'silent' else 'acted' end"""
_FROM_OUTSIDE = "source not in ('worker', 'system')"
_COLUMNS = f"""id, seq, source, kind, author, author_name, title, left(text, 300) as text, erased, reason, received_at,
               coalesce('#' || nullif(detail ->> 'channel_name', ''), detail ->> 'repo') as place, {_STAGE} as stage,
               marks -> 'watched' is not null and state not in ('new', 'triage') and not erased as correctable"""


@dataclass(frozen=True)
class Funnel:
    stages: Counter[Stage]
    capped: bool  # The period holds more than the latest WINDOW, which are the ones counted.

    @property
    def received(self) -> int:
        return self.stages.total()

    @property
    def past_code(self) -> int:
        return self.received - self.stages["new"] - self.stages["code"]

    @property
    def past_model(self) -> int:
        """Includes Triggers addressed to Spola, which skip the model policy."""
        return self.past_code - self.stages["triage"] - self.stages["model"]


@dataclass(frozen=True)
class TriggerSummary:
    id: str
    seq: int
    source: str
    kind: str
    author: str
    author_name: str
    place: str | None
    title: str
    text: str
    erased: bool
    reason: str | None
    received_at: datetime
    stage: Stage
    correctable: bool  # The team's rules had a say in its verdict.


@dataclass(frozen=True)
class Page:
    found: list[TriggerSummary]
    older: int | None  # Where the next page begins.
    back_to: datetime | None  # How far it looked, if it stopped at the window's end.


def count(tx: Tx, person: Person, since: datetime) -> Funnel:
    rows = tx.run(
        f"""select {_STAGE}, count(*) filter (where {SEEN} and {_FROM_OUTSIDE}), count(*)
            from (select state, verdict, ignored_by, audience, source from triggers
                  where received_at >= :since order by received_at desc limit :window) recent group by 1""",
        audiences=person.audiences, since=since, window=WINDOW,
    ).all()  # fmt: skip
    return Funnel(Counter({stage: seen for stage, seen, _ in rows}), sum(row[2] for row in rows) == WINDOW)


def first_after(tx: Tx, at: datetime) -> int | None:
    seq: int | None = tx.value("select seq from triggers where received_at >= :at order by received_at limit 1", at=at)
    return seq


def search(tx: Tx, person: Person, words: str, stage: str, source: str, before: int | None, limit: int) -> Page:
    """The newest that hold every word, among the WINDOW that came before `before`."""
    recent = "from triggers where seq < :before order by seq desc"
    wanted = {f"word{index}": word for index, word in enumerate(words.lower().split()[:8])}
    holds = (f"strpos(lower(concat_ws(' ', title, text, author_name)), :{name}) > 0" for name in wanted)
    where = [SEEN, "source = :source" if source else _FROM_OUTSIDE, *([f"{_STAGE} = :stage"] if stage else []), *holds]
    span = {"before": before or 2**62, "window": WINDOW}
    found = tx.all(
        TriggerSummary,
        f"""select {_COLUMNS} from (select * {recent} limit :window) recent
            where {" and ".join(where)} order by seq desc limit :limit""",
        audiences=person.audiences, stage=stage, source=source, limit=limit + 1, **span, **wanted,
    )  # fmt: skip
    if len(found) > limit:
        return Page(found[:limit], found[limit - 1].seq, None)
    edge = tx.value(f"select seq {recent} offset :window limit 1", **span)
    if edge is None:
        return Page(found, None, None)
    return Page(found, edge + 1, tx.value("select received_at from triggers where seq = :seq", seq=edge))


def with_ids(tx: Tx, person: Person, ids: list[str]) -> dict[str, TriggerSummary]:
    sql = f"select {_COLUMNS} from triggers where id = any(:ids) and {SEEN}"
    return {found.id: found for found in tx.all(TriggerSummary, sql, ids=ids, audiences=person.audiences)}


def withheld(tx: Tx, person: Person, before: int | None, limit: int) -> list[Row]:
    """What Spola would have sent, the newest first. Receipts and progress lines are left out."""
    return tx.all(
        Row,
        f"""select * from outbox where state = 'withheld' and seq < :before and kind not in ('receipt', 'progress')
              and {SEEN} order by seq desc limit :limit""",
        audiences=person.audiences, before=before or 2**62, limit=limit,
    )  # fmt: skip
