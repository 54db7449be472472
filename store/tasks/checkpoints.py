"""A Worker's unpublished commits and pending changes, kept so that any host can continue the task."""

from dataclasses import dataclass

from store.database import NOW, Tx


@dataclass(frozen=True)
class Checkpoint:
    node: str  # The host whose clone it was taken from.
    digest: str


def latest(tx: Tx, worker_id: str) -> Checkpoint | None:
    return tx.first(Checkpoint, "select node, digest from checkpoints where worker_id = :id", id=worker_id)


def bundle(tx: Tx, worker_id: str) -> bytes | None:
    content: bytes | None = tx.value("select bundle from checkpoints where worker_id = :id", id=worker_id)
    return content


def put(tx: Tx, worker_id: str, checkpoint: Checkpoint, content: bytes | None) -> None:
    tx.upsert("checkpoints", "worker_id", worker_id=worker_id, bundle=content, at=NOW, **vars(checkpoint))
    tx.update("workers", worker_id, unchanged_steps=0)


def drop(tx: Tx, worker_id: str) -> None:
    tx.run("delete from checkpoints where worker_id = :id", id=worker_id)
