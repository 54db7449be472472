"""Tasks that Workers have handed to remote agents."""

from store.database import Tx
from store.workers import Worker


def after_end(tx: Tx, worker: Worker) -> None:
    """Called for each Worker that ends, in the transaction that ends it."""


def is_waiting(tx: Tx, worker_id: str) -> bool:
    """Whether the Worker has a delegation that is still open."""
    return False
