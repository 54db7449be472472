"""What was revoked, deleted or erased since a backup, and must not come back with its restore."""

from dataclasses import dataclass
from pathlib import Path

from store.database import Tx
from store.reports import audit
from work.erasure import erasure, retention_logs


@dataclass(frozen=True)
class Withdrawn:
    keys: list[str]
    messages: list[str]  # By their `ref`.
    of_erased_people: list[str]  # Triggers, whose ids are all that is left to know their authors by.


def read(tx: Tx) -> Withdrawn:
    """From the database that is about to be replaced."""
    return Withdrawn(
        tx.values("select id from keys where revoked"),
        tx.values("select distinct ref from triggers where kind = 'delete'"),
        tx.values("select id from triggers where author in (select target from audit where action = 'erase')"),
    )


def repeat(tx: Tx, withdrawn: Withdrawn, by: str, home: Path | None) -> None:
    tx.run("update keys set revoked = true where id = any(:ids) or parent_id = any(:ids)", ids=withdrawn.keys)
    for ref in tx.values(
        "select distinct ref from triggers where ref = any(:refs) and not erased and kind <> 'delete'",
        refs=withdrawn.messages,
    ):
        erasure.erase(tx, ref, home)
    sql = """select distinct author from triggers
             where id = any(:ids) and author not in (select target from audit where action = 'erase')"""
    for person in tx.values(sql, ids=withdrawn.of_erased_people):
        audit.record(tx, by, "erase", erasure.erase_person(tx, person, home))
    retention_logs.cut(tx)
