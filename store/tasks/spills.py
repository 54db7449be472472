"""Long text and files, stored whole so that a prompt need hold only an excerpt."""

from dataclasses import dataclass

from store.database import Tx, clean, new_id

TEXT = "text/plain"


@dataclass(frozen=True)
class Spill:
    id: str
    audience: str
    session_id: str | None
    trigger_id: str | None
    media_type: str
    content: bytes


def put(
    tx: Tx,
    content: str | bytes,
    audience: str,
    *,
    media_type: str = TEXT,
    session_id: str | None = None,
    trigger_id: str | None = None,
) -> str:
    spill_id = new_id("spl")
    tx.insert(
        "spills", id=spill_id, audience=audience, session_id=session_id, trigger_id=trigger_id, media_type=media_type,
        content=clean(tx.redact(content)).encode() if isinstance(content, str) else content,
    )  # fmt: skip
    return spill_id


def find(tx: Tx, spill_id: str) -> Spill | None:
    return tx.first(Spill, "select * from spills where id = :id", id=spill_id)
