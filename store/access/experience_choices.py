"""Which of the console's experiences each person and each space has chosen."""

from typing import Literal

from store.database import Tx

Scope = Literal["person", "space"]


def choose(tx: Tx, scope: Scope, subject: str, experience: str | None) -> None:
    if experience is None:
        sql = "delete from experience_choices where scope = :scope and subject = :subject"
        tx.run(sql, scope=scope, subject=subject)
    else:
        tx.upsert("experience_choices", "scope, subject", scope=scope, subject=subject, experience=experience)


def chosen(tx: Tx, scope: Scope, subject: str) -> str | None:
    sql = "select experience from experience_choices where scope = :scope and subject = :subject"
    found: str | None = tx.value(sql, scope=scope, subject=subject)
    return found
