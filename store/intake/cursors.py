"""How far a source has been read. Move a cursor in the transaction that stores what it passes."""

from typing import Any

from store.database import Tx


def get(tx: Tx, name: str) -> dict[str, Any] | None:
    position: dict[str, Any] | None = tx.value("select position from cursors where name = :name", name=name)
    return position


def put(tx: Tx, name: str, position: dict[str, Any]) -> None:
    tx.upsert("cursors", "name", name=name, position=position)
