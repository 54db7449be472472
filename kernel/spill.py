"""Inline & Spill: long text is stored, and leaves an excerpt and a pointer."""

from store.database import Tx
from store.tasks import spills
from store.tasks.sessions import Session


def clip(text: str, limit: int, pointer: str = "") -> str:
    """Keeps the start and the end, where a command states its purpose and its verdict."""
    if len(text) <= limit:
        return text
    head = limit * 2 // 5
    tail = limit - head
    where = f"; recall {pointer} for the whole" if pointer else ""
    return f"{text[:head]}\n[… {len(text) - limit:,} characters left out{where} …]\n{text[len(text) - tail :]}"


def spill(tx: Tx, session: Session, text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    # Redact first: a cut through a secret would leave a part that is no longer recognised.
    text = tx.redact(text)
    return clip(text, limit, spills.put(tx, text, session.audience, session_id=session.id))
