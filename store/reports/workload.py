"""How much work a workspace has under way or has done. The demo checks its stories against these."""

from collections.abc import Sequence

from store.database import Tx


def at_rest(tx: Tx) -> bool:
    """Whether nothing is queued or running. It is one statement, so work that moves between tables is not missed."""
    return not tx.value(
        """select exists (select from triggers where state in ('new', 'triage', 'queued'))
               or exists (select from sessions where state in ('ready', 'running'))
               or exists (select from outbox where state in ('pending', 'sending'))"""
    )


def most_delays(tx: Tx) -> int:
    """The most times in a row that a session has had to wait for its model."""
    return int(tx.value("select coalesce(max(delays), 0) from sessions"))


def model_calls(tx: Tx, role: str) -> int:
    return int(tx.value("select count(*) from model_calls where role = :role", role=role))


def handed_to_router(tx: Tx, trigger_ids: Sequence[str]) -> int:
    sql = """select count(distinct trigger_id) from inbox join sessions s on s.id = session_id
             where s.role = 'router' and not quiet and trigger_id = any(:ids)"""
    return int(tx.value(sql, ids=list(trigger_ids)))


def kinds_handed_to(tx: Tx, worker_id: str) -> set[str]:
    sql = "select t.kind from inbox join triggers t on t.id = trigger_id where session_id = :id"
    return set(tx.values(sql, id=worker_id))
