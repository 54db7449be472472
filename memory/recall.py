"""Chain of Recall: any id gives its content, in pages, and the ids of its neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pydantic import Field

from kernel.tools import Parameters, Tool, ToolError, in_store
from memory import channel, inline
from store import spills, threads, triggers, workers
from store.database import Tx

_WHOLE = 10**9


@dataclass(frozen=True)
class Scope:
    """What a session may recall: some audiences, and its own threads and spills whatever their audience."""

    session_id: str
    audiences: Sequence[str]
    thread_ids: Sequence[str] = ()

    def allows(self, audience: str, thread_id: str | None) -> bool:
        return audience in self.audiences or thread_id in self.thread_ids


class Recall(Parameters):
    """Fetch what an id stands for (trg_, thr_, wrk_, spl_) with its neighbours' ids, or search past messages."""

    id: str | None = None
    query: str | None = Field(None, description="Words that must all occur")
    page: int = Field(1, ge=1)


def recall_tool(scope_of: Callable[[Tx], Scope], page_size: int) -> Tool[Recall]:
    return Tool("recall", Recall, in_store(lambda tx, call: recall(tx, scope_of(tx), call, page_size)), atomic=True)


def recall(tx: Tx, scope: Scope, call: Recall, page_size: int) -> str:
    if not call.id:
        if not (call.query or "").strip():
            raise ToolError("give an id or a query")
        found = triggers.search(tx, (call.query or "").split(), scope.audiences, scope.thread_ids)
        return "\n".join(inline.trigger(tx, item, 300) for item in found) or "Nothing matches."
    reader = _READERS.get(call.id.strip()[:4])
    read = reader(tx, scope, call.id.strip()) if reader else None
    if read is None:
        # The same words for what is hidden and for what does not exist.
        raise ToolError(f"there is nothing to recall under {call.id}")
    content, neighbours = read
    pages = max(-(-len(content) // page_size), 1)
    if call.page > pages:
        raise ToolError(f"{call.id} has only {pages} page(s)")
    footer = f"\n[page {call.page} of {pages}]" if pages > 1 else ""
    linked = ", ".join(f"{relation} {found}" for relation, found in neighbours if found)
    return content[(call.page - 1) * page_size :][:page_size] + footer + (f"\nNeighbours: {linked}" if linked else "")


Reading = tuple[str, list[tuple[str, str | None]]] | None


def _workers_in(tx: Tx, scope: Scope, thread_id: str) -> list[tuple[str, str | None]]:
    return [("worker", w.id) for w in workers.following(tx, thread_id) if scope.allows(w.audience, w.thread_id)]


def _trigger(tx: Tx, scope: Scope, trigger_id: str) -> Reading:
    item = triggers.find(tx, trigger_id)
    if item is None or item.erased or not scope.allows(item.audience, item.thread_id):
        return None
    others = [other for other in triggers.of_thread(tx, item.thread_id) if other.text and other.id != item.id]
    before = [other.id for other in others if (other.at, other.seq) < (item.at, item.seq)]
    after = [other.id for other in others[len(before) :]]
    neighbours: list[tuple[str, str | None]] = [
        ("thread", item.thread_id),
        ("previous", before[-1] if before else None),
        ("next", after[0] if after else None),
        *(("related", found) for found in channel.related(tx, item) if item.audience in scope.audiences),
        ("part of", item.detail.get("part_of")),
        *(("file", file.spill_id) for file in item.files),
    ]
    return inline.trigger(tx, item, _WHOLE), neighbours + _workers_in(tx, scope, item.thread_id)


def _thread(tx: Tx, scope: Scope, thread_id: str) -> Reading:
    thread = threads.find(tx, thread_id)
    if thread is None or not scope.allows(thread.audience, thread.id):
        return None
    said = [item for item in inline.conversation(tx, thread_id) if scope.allows(item.audience, thread_id)]
    return "\n".join(inline.message(tx, item, 4000) for item in said), _workers_in(tx, scope, thread_id)


def _worker(tx: Tx, scope: Scope, worker_id: str) -> Reading:
    worker = workers.find(tx, worker_id)
    if worker is None or not scope.allows(worker.audience, worker.thread_id):
        return None
    text = (
        f"{inline.worker_line(worker)}\nBrief: {worker.brief}\nProgress: {worker.progress}\nOutcome: {worker.outcome}"
    )
    return inline.quoted(text), [
        ("request", worker.trigger_id),
        ("thread", worker.thread_id),
        ("parent", worker.parent),
    ]


def _spill(tx: Tx, scope: Scope, spill_id: str) -> Reading:
    spill = spills.find(tx, spill_id)
    if spill is None:
        return None
    thread_id = triggers.get(tx, spill.trigger_id).thread_id if spill.trigger_id else None
    if spill.session_id != scope.session_id and not scope.allows(spill.audience, thread_id):
        return None
    text = spill.content.decode() if spill.media_type == spills.TEXT else f"A file of type {spill.media_type}."
    worker_id = spill.session_id if (spill.session_id or "").startswith("wrk_") else None
    return text, [("trigger", spill.trigger_id), ("worker", worker_id)]


_READERS: dict[str, Callable[[Tx, Scope, str], Reading]] = {
    "trg_": _trigger,
    "thr_": _thread,
    "wrk_": _worker,
    "spl_": _spill,
}
