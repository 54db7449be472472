"""What a Worker files in a space of documents, beside its change: its thread, and its artifacts."""

from memory import inline
from ports import audience
from ports.events import Trigger
from store.database import Tx
from store.outbox import Row
from store.tasks.workers import Worker
from work.spaces import access


def _stem(worker: Worker) -> str:
    """Its own, so that no two Workers' files can collide."""
    return f"{worker.created_at:%Y-%m-%d}-{worker.branch.removeprefix('spola/').replace('/', '-')}"


def thread_path(worker: Worker) -> str:
    return f"threads/{_stem(worker)}.md"


def artifact_path(worker: Worker, name: str) -> str:
    return f"artifacts/{_stem(worker)}/{name}"


def thread(tx: Tx, worker: Worker, title: str) -> str:
    """Only the messages that whoever reads the space may see."""
    readable = audience.visible_to(worker.reach)
    said = inline.conversation(tx, worker.thread_id)
    homes = {seen_by: access.home_of(tx, seen_by) for seen_by in {item.audience for item in said}}
    filed = [_message(item) for item in said if homes[item.audience] in readable]
    parts = [f"# {title}", f"The thread of {worker.id} ({worker.agent}), requested by {worker.requester_name}.", *filed]
    if withheld := len(said) - len(filed):
        parts.append(
            f"{withheld} message(s) are not filed, because they were written for fewer readers than this space has."
        )
    return "\n\n".join(parts) + "\n"


def _message(item: Trigger | Row) -> str:
    if isinstance(item, Trigger):
        who, at, text = item.author_name or item.author, item.at, item.text
    else:
        who, at, text = "Spola", item.created_at, item.payload["text"]
    quoted = "\n".join(f"> {line}".rstrip() for line in text.splitlines())
    return f"**{' '.join(who.split())}**, {at:%Y-%m-%d %H:%M %Z}\n\n{quoted}"
