"""What the coherence agent last wrote for the team."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime

from store.database import Tx


@dataclass(frozen=True)
class Briefing:
    text: str
    summary: str
    created_at: datetime


def put(tx: Tx, text: str, summary: str) -> None:
    """Only the latest is kept: it quotes memory, which may be erased."""
    tx.run("delete from briefings")
    tx.insert("briefings", text=tx.redact(text), summary=tx.redact(summary))


def latest(tx: Tx) -> Briefing | None:
    return tx.first(Briefing, "select * from briefings order by seq desc limit 1")


def tasks_ended(tx: Tx, audiences: Sequence[str]) -> dict[str, int]:
    """How many tasks ended in the last day, by their state."""
    sql = """select s.state, count(*) from workers w join sessions s using (workspace, id)
             where s.role = 'worker' and s.audience = any(:audiences) and s.updated_at > now() - interval '1 day'
               and w.parent is null and s.state in ('done', 'failed', 'stopped') group by 1 order by 1"""
    return dict(tx.run(sql, audiences=audiences).all())
