"""Requests typed at a terminal. Whoever can write to the store is the operator."""

from datetime import UTC, datetime

from store import audience
from store.database import Tx
from store.ids import new_id
from store.threads import Place
from store.triggers import Arrival, Event, Origin, Trigger


def arrival(text: str, author: str, repo: str | None, thread_key: str | None = None, addressed: bool = True) -> Arrival:
    key = f"cli:{new_id('trg')}"
    detail = {"addressed": addressed} | ({"repo": repo} if repo else {})
    event = Event(
        source="cli", kind="message", key=key, ref=key, lane="cli", author=author, author_name=author, text=text,
        at=datetime.now(UTC), detail=detail,
    )  # fmt: skip
    return Arrival(event, Place("cli", thread_key or key, {}, audience.private("cli")))


class TerminalSource:
    def identify(self, trigger: Trigger) -> Origin:
        repos = (trigger.detail["repo"],) if "repo" in trigger.detail else ()
        return Origin(trigger.audience, trigger.author_name, trigger.detail["addressed"], admin=True, extra_repos=repos)

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """A terminal's thread is all in the store."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None:
        """The terminal watches the store, and needs no receipt."""

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None:
        """The operator is never refused."""
