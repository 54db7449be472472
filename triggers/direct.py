"""Requests that come through a front of Spola's own, which has verified who asks: the terminal, the console, MCP, A2A."""

from datetime import UTC, datetime

from store import outbox
from store.access.people import Person
from store.database import Tx
from store.ids import new_id
from store.intake.threads import Place
from store.intake.triggers import Arrival, Event, Origin, Trigger


def arrival(
    source: str, text: str, person: Person, repo: str | None, thread_key: str | None = None, addressed: bool = True,
    key: str | None = None,
) -> Arrival:  # fmt: skip
    """With a `key`, a second delivery is known as one."""
    key = f"{source}:{key or new_id('trg')}"
    detail = {"addressed": addressed, "admin": person.has("admin"), "in_thread": True} | (
        {"repo": repo} if repo else {}
    )
    event = Event(
        source=source, kind="message", key=key, ref=key, lane=f"{source}:{person.home}", author=person.author,
        author_name=person.name, text=text, at=datetime.now(UTC), detail=detail,
    )  # fmt: skip
    return Arrival(event, Place(source, thread_key or key, {}, person.home))


class DirectSource:
    def identify(self, trigger: Trigger) -> Origin:
        """Only the terminal may name a repository that the workspace does not know."""
        if trigger.automated:
            why = "it is a remote agent's answer to a Worker that has ended"
            return Origin(trigger.audience, trigger.author_name, refusal=why, ignore=why)
        detail = trigger.detail
        # Commands reach every task that their author can see, so another team's agent has none.
        words = "" if trigger.from_another_team else trigger.text
        repos = (detail["repo"],) if "repo" in detail and trigger.source == "cli" else ()
        return Origin(
            trigger.audience, trigger.author_name, detail["addressed"], admin=detail.get("admin", False), extra_repos=repos,
            words=words,
        )  # fmt: skip

    def gather(self, trigger: Trigger, whole_thread: bool) -> None:
        """Its thread is all in the store."""

    def acknowledge(self, tx: Tx, trigger: Trigger) -> None:
        """The front watches the store, and needs no receipt."""

    def refuse(self, tx: Tx, trigger: Trigger, why: str) -> None:
        outbox.say(tx, trigger, f"I can't take this request: {why}.")
