"""Which of the console's experiences each person and each space has chosen."""

from typing import Literal

from store.database import Tx

Scope = Literal["person", "space"]


def choose(tx: Tx, scope: Scope, subject: str, experience: str | None) -> None:
    if experience is None:
        tx.run(
            "delete from experience_choices where scope = :scope and subject = :subject", scope=scope, subject=subject
        )
        return
    tx.run(
        """insert into experience_choices (scope, subject, experience) values (:scope, :subject, :experience)
           on conflict (workspace, scope, subject) do update set experience = excluded.experience""",
        scope=scope, subject=subject, experience=experience,
    )  # fmt: skip


def chosen(tx: Tx, scope: Scope, subject: str) -> str | None:
    sql = "select experience from experience_choices where scope = :scope and subject = :subject"
    found: str | None = tx.value(sql, scope=scope, subject=subject)
    return found
