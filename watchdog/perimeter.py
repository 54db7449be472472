"""Checks that the database itself keeps workspaces apart."""

from store.database import Tx


def breaches(tx: Tx) -> list[str]:
    return [f"{name}: {problem}" for name, problem in tx.run("select * from spola_perimeter()")]
