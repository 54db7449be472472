"""The tree of Workers: who works under whom, and how a child reports to its parent."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from store.database import Tx
from store.intake import triggers
from store.tasks import delegations, inbox, workers
from store.tasks.workers import Worker


def children(tx: Tx, worker_id: str) -> list[Worker]:
    """The Workers that it spawned, which leaves out quiet ones."""
    return [worker for worker in workers.under(tx, worker_id) if worker.is_child]


def descendants(tx: Tx, worker: Worker) -> list[Worker]:
    """Parents come before their children. Quiet Workers are among them."""
    return [found for below in workers.under(tx, worker.id) for found in (below, *descendants(tx, below))]


def ancestors(tx: Tx, worker: Worker) -> list[Worker]:
    """The Workers that its mandate derives from, its parent first."""
    if not (worker.parent and worker.is_child):
        return []
    parent = workers.get(tx, worker.parent)
    return [parent, *ancestors(tx, parent)]


def was_asked_by(tx: Tx, worker: Worker, handles: Iterable[str]) -> bool:
    """Whether one of them made its first request, or the one that it or the root of its tree was reopened for."""
    requests = {worker.trigger_id, workers.get(tx, worker.root).trigger_id}
    authors = (worker.requester, *(triggers.get(tx, request).author for request in requests))
    return not {author.lower() for author in authors}.isdisjoint(handles)


def outline(found: Sequence[Worker]) -> list[tuple[int, Worker]]:
    """Each Worker with its depth, followed by those under it. One whose parent is not among them is at the top."""
    ids, under = {worker.id for worker in found}, defaultdict(list)
    for worker in found:
        under[worker.parent if worker.parent in ids else None].append(worker)

    def below(parent: str | None, depth: int) -> Iterator[tuple[int, Worker]]:
        for worker in under[parent]:
            yield depth, worker
            yield from below(worker.id, depth + 1)

    return list(below(None, 0))


def at_work(tx: Tx, worker_id: str) -> list[Worker]:
    """Its children that will report without any help from it."""
    return [child for child in children(tx, worker_id) if not (child.ended or child.asking)]


def is_busy(tx: Tx, root_id: str) -> bool:
    """Whether the tree will advance without a person. It is read twice, since a remote agent may answer meanwhile."""
    return (
        workers.is_tree_active(tx, root_id)
        or any(delegations.is_waiting(tx, worker.id) for worker in workers.in_tree(tx, root_id) if not worker.ended)
        or workers.is_tree_active(tx, root_id)
    )


def tell_parent(tx: Tx, child_id: str, text: str) -> None:
    """A success waits until no child is at work. A question or a failure wakes the parent now.

    A parent that has ended finds the report if it is reopened.
    """
    child = workers.lock(tx, child_id)
    assert child.parent is not None
    told = f"{child.state if child.ended else 'waiting'}: {text}"
    waits = child.state == "done" and at_work(tx, child.parent)
    if waits or not inbox.post(tx, child.parent, told, kind="report", sender=child.id):
        inbox.mention(tx, child.parent, told, kind="report", sender=child.id)


def has_reports_due(tx: Tx, worker_id: str) -> bool:
    """Reports that it has not read, and that no later one would wake it for."""
    return any(item.kind == "report" for item in inbox.pending(tx, worker_id)) and not at_work(tx, worker_id)
