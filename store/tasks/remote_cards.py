"""What each remote agent's card last said of it."""

from store.database import Tx
from store.intake import cursors


def put(tx: Tx, agent: str, url: str, summary: str) -> None:
    cursors.put(tx, f"a2a card {agent}", {"url": url, "summary": tx.redact(summary)})


def summary(tx: Tx, agent: str, url: str) -> str | None:
    known = cursors.get(tx, f"a2a card {agent}")
    return known["summary"] if known and known["url"] == url else None
