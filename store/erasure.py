"""Removes a deleted message from everything that a later prompt or recall could draw on."""

from store import lifecycle, schedules, sessions, triggers, workers
from store.database import Tx


def erase(tx: Tx, ref: str) -> list[str]:
    """Returns the Workers that the message had started, which are stopped without a word."""
    versions = [trigger for trigger in triggers.versions(tx, ref) if trigger.kind != "delete"]
    if not versions:
        return []
    ids = [trigger.id for trigger in versions]
    sessions.lock_routers(tx)
    started = [worker.id for worker in workers.started_by(tx, ids)]
    for worker_id in started:
        workers.lock(tx, worker_id)
        tx.run(
            "update workers set title = 'a request that was deleted', brief = '', progress = '', outcome = '' "
            "where id = :id",
            id=worker_id,
        )
    schedules.erase(tx, ids)
    ids += tx.values("select id from triggers where source in ('worker', 'system') and ref = any(:ids)", ids=started)
    tx.run(
        """update triggers
           set erased = true, text = '', title = '', detail = '{}', attachments = null, state = 'done',
               author_name = case source when 'worker' then '' else author_name end,
               verdict = coalesce(verdict, 'dropped'), reason = concat_ws('; ', reason, 'its author deleted it')
           where id = any(:ids)""",
        ids=ids,
    )
    tx.run("update inbox set state = 'read', text = '' where trigger_id = any(:ids)", ids=ids)
    tx.run("delete from spills where trigger_id = any(:ids) or session_id = any(:started)", ids=ids, started=started)
    tx.run(
        """update outbox set payload = '{}',
                             state = case when state in ('held', 'pending', 'sending') then 'cancelled' else state end
           where trigger_id = any(:ids) and (kind <> 'progress' or state <> 'sending')""",
        ids=ids,
    )
    for worker_id in started:
        if not lifecycle.stop(tx, worker_id, "The request was deleted.", tell=False):
            lifecycle.show_progress(tx, worker_id)
    tx.run(
        """update sessions s set stale = true
           where (role = 'router' or updated_at >= :since or state in ('ready', 'running')) and exists (
               select from entries e where e.session_id = s.id and e.at >= :since and cast(e.body as text) ~ :names)""",
        since=min(trigger.received_at for trigger in versions), names="|".join(ids + started),
    )  # fmt: skip
    return started
