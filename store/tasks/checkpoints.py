"""A Worker's unpublished commits and pending changes, kept so that any host can go on with them."""

from dataclasses import dataclass

from store.database import Tx


@dataclass(frozen=True)
class Checkpoint:
    node: str  # Where the clone stands that it was taken from.
    digest: str


def latest(tx: Tx, worker_id: str) -> Checkpoint | None:
    return tx.first(Checkpoint, "select node, digest from checkpoints where worker_id = :id", id=worker_id)


def bundle(tx: Tx, worker_id: str) -> bytes | None:
    content: bytes | None = tx.value("select bundle from checkpoints where worker_id = :id", id=worker_id)
    return content


def put(tx: Tx, worker_id: str, checkpoint: Checkpoint, content: bytes | None) -> None:
    tx.run(
        """insert into checkpoints (worker_id, node, digest, bundle) values (:id, :node, :digest, :bundle)
           on conflict (workspace, worker_id) do update
           set node = excluded.node, digest = excluded.digest, bundle = excluded.bundle, at = now()""",
        id=worker_id, node=checkpoint.node, digest=checkpoint.digest, bundle=content,
    )  # fmt: skip
    tx.run("update workers set unchanged_steps = 0 where id = :id", id=worker_id)


def drop(tx: Tx, worker_id: str) -> None:
    tx.run("delete from checkpoints where worker_id = :id", id=worker_id)
