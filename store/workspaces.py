"""A workspace's own row."""

from store.database import Tx


def ensure(tx: Tx) -> None:
    tx.run("insert into workspaces default values on conflict do nothing")


def is_paused(tx: Tx) -> bool:
    return bool(tx.value("select paused from workspaces"))


def set_paused(tx: Tx, paused: bool) -> None:
    tx.run("update workspaces set paused = :paused", paused=paused)
