"""How far a source has been read, and what it asks in order to find the events that never arrived."""

from collections.abc import Sequence
from typing import Any

from store.database import Tx


def get(tx: Tx, name: str) -> dict[str, Any] | None:
    return tx.scalar(dict, "select position from cursors where name = :name", name=name)


def put(tx: Tx, name: str, position: dict[str, Any]) -> None:
    """Move a cursor in the transaction that stores what it passes."""
    tx.upsert("cursors", "name", name=name, position=position)


def refs_of_thread(tx: Tx, thread_id: str) -> set[str]:
    return set(tx.values("select ref from triggers where thread_id = :id", id=thread_id))


def were_heard(tx: Tx, refs: Sequence[str]) -> dict[str, bool]:
    """For each that is stored, whether it arrived itself, and was not only read as another's context."""
    sql = "select ref, bool_or(detail ->> 'context' is null) from triggers where ref = any(:refs) group by ref"
    return dict(tx.run(sql, refs=refs).all())


def active_channels(tx: Tx, source: str) -> dict[str, str]:
    """Each with the lowest ref of its recent messages. The one that spoke last comes last."""
    sql = """select detail ->> 'channel', min(ref collate "C") from (select * from triggers order by seq desc limit 5000) recent
             where source = :source and kind = 'message' and not erased and detail ->> 'context' is null
               and detail ->> 'channel' is not null group by 1 order by max(seq)"""
    return dict(tx.run(sql, source=source).all())


def live_threads(
    tx: Tx, source: str, channel: str, lane: str, any_age: bool, most: int
) -> Sequence[tuple[dict[str, Any], bool]]:
    """The addresses of a channel's threads in which a reply may be for us, and whether a Worker follows each."""
    sql = """select address, followed from (
                 select id, key, address,
                        exists (select from subscriptions join sessions s on s.id = worker_id
                                where thread_id = t.id and (s.state not in ('done', 'failed', 'stopped')
                                                            or s.updated_at > now() - interval '1 day')) as followed
                 from threads t where source = :source and address ->> 'channel' = :channel) here
             where followed or id in (
                 select thread_id from (select * from triggers where lane = :lane order by seq desc limit 20) lately
                 where :any_age or received_at > now() - interval '1 day')
             order by followed desc, key desc limit :most"""
    return tx.run(sql, source=source, channel=channel, lane=lane, any_age=any_age, most=most).all()


def was_assigned(tx: Tx, lane: str, user: str) -> bool:
    sql = "select from triggers where lane = :lane and kind = 'assigned' and detail ->> 'given_to' = :user"
    return tx.exists(sql, lane=lane, user=user)
