"""A reviewer agent's reading of a card."""

from store.database import Tx
from store.workers import Worker


def after_end(tx: Tx, worker: Worker) -> None:
    """Called for each Worker that ends, in the transaction that ends it."""
