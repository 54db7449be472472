"""What the store says about the demo's stories. Every figure in the narration comes from here or from a stand-in."""

from collections.abc import Sequence

from ports.events import Trigger
from spola.demo.fakes.slack import Message
from store.database import Tx


def at_rest(tx: Tx) -> bool:
    """Nothing more happens until a person or CI acts. One statement, so that no hand-over slips between two reads."""
    return not tx.value(
        """select exists (select from triggers where state in ('new', 'triage', 'queued'))
               or exists (select from sessions where state in ('ready', 'running'))
               or exists (select from outbox where state in ('held', 'pending', 'sending'))"""
    )


def most_delays(tx: Tx) -> int:
    """How many times running a session has had to wait for its model."""
    return int(tx.value("select coalesce(max(delays), 0) from sessions"))


def model_calls(tx: Tx, role: str) -> int:
    return int(tx.value("select count(*) from model_calls where role = :role", role=role))


def of_messages(tx: Tx, messages: Sequence[Message]) -> list[Trigger]:
    sql = "select * from triggers where source = 'slack' and detail ->> 'ts' = any(:stamps) order by seq"
    return tx.all(Trigger, sql, stamps=[message.ts for message in messages])


def handed_to_router(tx: Tx, triggers: Sequence[Trigger]) -> int:
    sql = """select count(distinct trigger_id) from inbox join sessions s on s.id = session_id
             where s.role = 'router' and not quiet and trigger_id = any(:ids)"""
    return int(tx.value(sql, ids=[trigger.id for trigger in triggers]))


def kinds_handed_to(tx: Tx, worker_id: str) -> set[str]:
    sql = "select t.kind from inbox join triggers t on t.id = trigger_id where session_id = :id"
    return set(tx.values(sql, id=worker_id))
