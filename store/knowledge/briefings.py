"""What the coherence agent last wrote for the team."""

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
    tx.run(
        "insert into briefings (text, summary) values (:text, :summary)",
        text=tx.redact(text),
        summary=tx.redact(summary),
    )


def latest(tx: Tx) -> Briefing | None:
    return tx.first(Briefing, "select * from briefings order by seq desc limit 1")
