"""The indexes that find facts in force."""

from store.database import Tx


def add(tx: Tx, fact_id: str, text: str, audience: str) -> None:
    """In the transaction that stores the fact."""


def remove(tx: Tx, fact_id: str) -> None:
    """When it is superseded or forgotten."""
