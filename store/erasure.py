"""Removes a deleted message, or all that a person wrote, from everything that a later prompt or recall could draw on."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from store import cards, facts, initiatives, lifecycle, members, retention_logs, schedules, sessions, triggers, workers
from store.database import Tx
from store.members import Member


@dataclass(frozen=True)
class Belongings:
    triggers: list[str]
    workers: list[str]
    schedules: list[str]


def erase(tx: Tx, ref: str) -> list[str]:
    """Returns the Workers that the message had started, which are stopped without a word."""
    versions = [trigger for trigger in triggers.versions(tx, ref) if trigger.kind != "delete"]
    if not versions:
        return []
    ids = [trigger.id for trigger in versions]
    facts.lock(tx)
    started = [worker.id for worker in workers.serving(tx, ids)]
    blank_workers(tx, started, "a request that was deleted")
    schedules.erase(tx, ids)
    ids += reports_of(tx, started)
    blank_triggers(tx, ids, "its author deleted it")
    _unlearn(tx, ids, started)
    for worker_id in started:
        lifecycle.stop(tx, worker_id, "The request was deleted.", tell=False)
        lifecycle.show_progress(tx, worker_id)
    tx.run(
        """update sessions s set stale = true
           where (role = 'router' or updated_at >= :since or state in ('ready', 'running')) and exists (
               select from entries e where e.session_id = s.id and e.at >= :since and cast(e.body as text) ~ :names)""",
        since=min(trigger.received_at for trigger in versions), names="|".join(ids + started),
    )  # fmt: skip
    return started


def belongings(tx: Tx, person: str) -> Belongings:
    """Someone else's edit of their message holds their words too."""
    ids = tx.values(
        """select id from triggers where source not in ('worker', 'system') and (
               author = :person or (kind = 'edit' and ref in (select ref from triggers where author = :person)))""",
        person=person,
    )
    return Belongings(
        ids,
        tx.values("select id from workers where requester = :person or trigger_id = any(:ids)", person=person, ids=ids),
        tx.values("select id from schedules where creator = :person", person=person),
    )


def member_behind(tx: Tx, person: str) -> Member | None:
    """By id or by a linked identity. Never by name, which may be a stranger's login too."""
    linked = (members.with_identity(tx, members.identity(source, person)) for source in ("slack", "github", "email"))
    return members.with_id(tx, person) or next(filter(None, linked), None)


def erase_person(tx: Tx, person: str) -> str:
    """Returns the random name that now stands for theirs, so that the audit and the costs still add up."""
    facts.lock(tx)
    theirs, alias = belongings(tx, person), f"erased-{secrets.token_hex(4)}"
    blank_workers(tx, theirs.workers, "a request that was erased")
    for schedule_id in theirs.schedules:
        schedules.set_state(tx, schedule_id, "removed")
    live = [worker_id for worker_id in theirs.workers if not workers.get(tx, worker_id).ended]
    ids = theirs.triggers + reports_of(tx, theirs.workers)
    names = tx.values(
        "select distinct author_name from triggers where author = :person and author_name <> ''", person=person
    )
    blank_triggers(tx, ids, "its author's data was erased", keep_reason=False)
    if member := member_behind(tx, person):
        names.append(member.name)
        members.remove(tx, member)
    # What they wrote over MCP or in the console rests on no message.
    facts.forget(tx, tx.values("select id from facts where author = any(:names) and trigger_ids = '{}'", names=names))
    _unlearn(tx, ids, theirs.workers)
    discard_work(tx, theirs.workers)
    for worker_id in live:
        lifecycle.stop(tx, worker_id, "The request was erased.", tell=False)
    for statement in (
        """update triggers set author = :alias, author_name = '',
                               key = case kind when 'reaction' then id else key end,
                               ref = case kind when 'reaction' then id else ref end where author = :person""",
        "update workers set requester = :alias, requester_name = '' where requester = :person",
        "update schedules set creator = :alias, creator_name = '', text = '' where creator = :person",
        "update model_calls set person = :alias where person = :person",
        "update cards set decided_by = :alias where decided_by = any(:names)",
        "update card_steps set actor = :alias where actor = any(:names)",
        "update facts set author = :alias where regexp_replace(author, '^a task for ', '') = any(:names)",
        "update initiatives set opened_by = :alias where opened_by = any(:names)",
        "update prompts set author = :alias where author = any(:names)",
        "delete from sign_ins where slack_user = :person",
        "update threads set awaits = null where awaits = :person",
        """update threads set address = address || jsonb_build_object('to', (address -> 'to') - cast(:person as text),
                                                                      'subject', '')
           where source = 'email' and jsonb_exists(address -> 'to', :person)""",
    ):
        tx.run(statement, person=person, alias=alias, names=[person, *names])
    retention_logs.taint_those_naming(tx, ids + theirs.workers)
    return alias


def _unlearn(tx: Tx, trigger_ids: list[str], worker_ids: list[str]) -> None:
    """What the memory drew from them. An approved edit to a prompt is the team's own, and stays."""
    facts.forget(tx, facts.resting_on(tx, trigger_ids, worker_ids))
    initiatives.erase(tx, trigger_ids)
    cards.blank(tx, tx.values("select id from cards where trigger_ids && cast(:ids as text[])", ids=trigger_ids))
    tx.run("delete from briefings")


def reports_of(tx: Tx, worker_ids: Sequence[str]) -> list[str]:
    sql = "select id from triggers where source in ('worker', 'system') and ref = any(:ids)"
    return tx.values(sql, ids=list(worker_ids))


def blank_triggers(tx: Tx, ids: list[str], why: str, keep_reason: bool = True) -> None:
    """With their files and Spola's answers. The rows stay, so that a second delivery is still known as one.

    A reason may be a model's, and retell the message.
    """
    tx.run(
        """update triggers
           set erased = true, text = '', title = '', detail = '{}', attachments = null, state = 'done',
               author_name = case source when 'worker' then '' else author_name end,
               verdict = coalesce(verdict, 'dropped'),
               reason = concat_ws('; ', case when :keep then reason end, cast(:why as text))
           where id = any(:ids)""",
        ids=ids, why=why, keep=keep_reason,
    )  # fmt: skip
    tx.run("update inbox set state = 'read', text = '' where trigger_id = any(:ids)", ids=ids)
    tx.run("delete from spills where trigger_id = any(:ids)", ids=ids)
    tx.run(
        """update outbox set payload = '{}',
                             state = case when state in ('held', 'pending', 'sending') then 'cancelled' else state end
           where trigger_id = any(:ids) and (kind <> 'progress' or state <> 'sending')""",
        ids=ids,
    )


def blank_workers(tx: Tx, ids: list[str], title: str) -> None:
    for worker_id in ids:
        sessions.lock(tx, worker_id)
    sql = "update workers set title = :title, brief = '', progress = '', outcome = '' where id = any(:ids)"
    tx.run(sql, ids=ids, title=title)
    tx.run("delete from spills where session_id = any(:ids)", ids=ids)


def discard_work(tx: Tx, worker_ids: list[str]) -> None:
    """All else that these Workers read, wrote or proposed. Their logs follow when retention_logs.cut next runs."""
    for statement in (
        "update sessions set tainted = true, stale = true where id = any(:ids)",
        "update inbox set text = '' where session_id = any(:ids)",
        "update verdicts set reason = '' where worker_id = any(:ids)",
        "delete from checkpoints where worker_id = any(:ids)",
        """update outbox set payload = '{}',
                             state = case when state in ('held', 'pending', 'sending') then 'cancelled' else state end
           where worker_id = any(:ids) and (kind <> 'progress' or state <> 'sending')""",
    ):
        tx.run(statement, ids=worker_ids)
    cards.blank(tx, tx.values("select id from cards where worker_id = any(:ids)", ids=worker_ids))
