"""Each session's mail, durable and in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from store import sessions
from store.database import Tx


@dataclass(frozen=True)
class Mail:
    seq: int
    trigger_id: str | None
    text: str
    quiet: bool
    state: Literal["unread", "taken", "read"]


def post(tx: Tx, session_id: str, text: str = "", trigger_id: str | None = None) -> bool:
    """Wakes the session if it waits. False, with nothing stored, if it has ended."""
    session = sessions.lock(tx, session_id)
    if session.state in sessions.ENDED:
        return False
    _insert(tx, session_id, text, trigger_id, quiet=False)
    if session.state == "waiting":
        sessions.set_state(tx, session_id, "ready")
    return True


def mention(tx: Tx, session_id: str, text: str, trigger_id: str) -> None:
    """Leaves a line for the session to read whenever it next wakes."""
    _insert(tx, session_id, text, trigger_id, quiet=True)


def _insert(tx: Tx, session_id: str, text: str, trigger_id: str | None, quiet: bool) -> None:
    tx.run(
        "insert into inbox (session_id, trigger_id, text, quiet) values (:id, :trigger, :text, :quiet)",
        id=session_id, trigger=trigger_id, text=tx.redact(text), quiet=quiet,
    )  # fmt: skip


def open_mail(tx: Tx, session_id: str) -> list[Mail]:
    return tx.all(Mail, "select * from inbox where session_id = :id and state <> 'read' order by seq", id=session_id)


def has_mail(tx: Tx, session_id: str) -> bool:
    return bool(
        tx.value(
            "select exists (select from inbox where session_id = :id and state <> 'read' and not quiet)", id=session_id
        )
    )


def mark(tx: Tx, mail: Sequence[Mail], state: Literal["unread", "taken", "read"]) -> None:
    if mail:
        tx.run("update inbox set state = :state where seq = any(:seqs)", state=state, seqs=[item.seq for item in mail])


def withdraw(tx: Tx, trigger_id: str, even_if_taken: bool = False) -> bool:
    """Takes back a Trigger that no session has looked at yet."""
    states = ["unread", "taken"] if even_if_taken else ["unread"]
    sql = "update inbox set state = 'read' where trigger_id = :id and state = any(:states) and not quiet"
    return bool(tx.run(sql, id=trigger_id, states=states).rowcount)


def was_sent_to(tx: Tx, session_id: str, trigger_id: str) -> bool:
    return bool(
        tx.value(
            "select exists (select from inbox where trigger_id = :trigger and session_id = :id)",
            id=session_id, trigger=trigger_id,
        )
    )  # fmt: skip


def park(tx: Tx, session_id: str) -> None:
    """Lets go of a running session until mail comes. The caller holds its row."""
    sessions.set_state(tx, session_id, "ready" if has_mail(tx, session_id) else "waiting")
