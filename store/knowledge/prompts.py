"""Approved versions of a prompt, stored over the one that Spola or an agent's folder ships. Version 0 is that one."""

from dataclasses import dataclass
from datetime import datetime

from store.database import Tx

# The two that are no agent's. Each is an addition to its role's own prompt, and begins empty.
ROUTER, POLICY = "router", "policy"


@dataclass(frozen=True)
class Version:
    name: str
    version: int
    text: str
    base: str
    author: str
    note: str
    created_at: datetime


def latest(tx: Tx, name: str) -> Version | None:
    return tx.first(Version, "select * from prompts where name = :name order by version desc limit 1", name=name)


def versions(tx: Tx, name: str) -> list[Version]:
    return tx.all(Version, "select * from prompts where name = :name order by version", name=name)


def lock(tx: Tx, name: str) -> None:
    tx.lock(f"prompt {name}")


def add(tx: Tx, name: str, text: str, base: str, by: str, note: str) -> Version:
    lock(tx, name)
    version = last.version + 1 if (last := latest(tx, name)) else 1
    return tx.create(Version, "prompts", name=name, version=version, text=text, base=base, author=by, note=note)


def lock_open_cards(tx: Tx, name: str) -> list[str]:
    sql = """select id from cards where kind = 'prompt' and state in ('proposed', 'reviewing')
               and proposal ->> 'name' = :name order by created_at for update"""
    return tx.values(sql, name=name)
