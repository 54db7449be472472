"""Removes a deleted message, the words that an edit took out, a forgotten fact, or all that a person wrote.

Each goes from the rows that hold it, from the logs that showed it, from what models wrote after reading it, and from
git. `home` is the data folder; without it no file is touched.
"""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from store import cards
from store.access import members
from store.access.members import Member
from store.database import Tx
from store.intake import schedules, triggers
from store.intake.triggers import Trigger
from store.knowledge import facts, initiatives
from store.knowledge.facts import Fact
from store.tasks import sessions, workers
from work.erasure import erased_words, erasure_copies, erasure_files, erasure_quotes, retention_logs
from work.tasks import lifecycle


@dataclass(frozen=True)
class Belongings:
    triggers: list[str]
    workers: list[str]
    schedules: list[str]


def erase(tx: Tx, ref: str, home: Path | None = None) -> list[str]:
    """Returns the Workers that the message had started, which are stopped without a word."""
    versions = [trigger for trigger in triggers.versions(tx, ref) if trigger.kind != "delete"]
    tx.run("update triggers set title = '' where ref = :ref and kind = 'delete'", ref=ref)
    if not versions:
        return []
    ids = [trigger.id for trigger in versions]
    erasure_copies.lock(tx, versions)
    words = erased_words.of(tx, erasure_copies.texts(tx, versions))
    started = [worker.id for worker in workers.serving(tx, ids)]
    blank_workers(tx, started, "a request that was deleted")
    schedules.erase(tx, ids)
    ids += reports_of(tx, started)
    blank_triggers(tx, ids, "its author deleted it")
    _unlearn(tx, ids, started)
    for worker_id in started:
        lifecycle.stop(tx, worker_id, "The request was deleted.", tell=False)
        lifecycle.show_progress(tx, worker_id)
    erasure_copies.remove(tx, versions, words, ids + started, home, cuts=True)
    return started


def revise(tx: Tx, ref: str, home: Path | None = None) -> None:
    """The earlier wordings of an edited message lose what its latest one lacks. The work on it goes on."""
    versions = [item for item in triggers.versions(tx, ref) if item.kind != "delete" and not item.erased]
    if len(versions) < 2 or versions[-1].kind != "edit" or versions[-1].state == "new":
        return
    *earlier, latest = versions
    kept = {file.get("name") for file in latest.detail.get("files", ()) if file.get("url")}
    unfiled = [item for item in earlier if item.source == "slack" and any(file.name not in kept for file in item.files)]
    if not unfiled and all(item.text in latest.text and item.title == latest.title for item in earlier):
        return
    before = [*(f"{item.title}\n{item.text}" for item in earlier), *erasure_copies.files(tx, unfiled)]
    words = erased_words.of(tx, before, f"{latest.title}\n{latest.text}")
    if not (words or unfiled):
        return
    ids = [item.id for item in earlier]
    if earlier[0].automated:  # Bots keep rewriting their status comments, which must not interrupt any work.
        erasure_quotes.clear_messages(tx, ids, words)
        return
    erasure_copies.lock(tx, earlier)
    erasure_quotes.clear_messages(tx, ids, words)
    for item in unfiled:
        triggers.set_attachments(tx, item.id, [file for file in item.files if file.name in kept])
        gone = [file.spill_id for file in item.files if file.name not in kept]
        tx.run("delete from spills where id = any(:ids)", ids=gone)
    erasure_copies.forget(
        tx, [fact for fact in facts.among(tx, facts.resting_on(tx, ids)) if words.stand_in(fact.text)]
    )
    erasure_copies.remove(tx, earlier, words, ids, home, cuts=bool(unfiled))


def forget(tx: Tx, versions: Sequence[Fact], command: Trigger | None = None) -> None:
    """At a person's wish: these facts, and their words in the messages behind them and in the one that asked."""
    facts.lock(tx)
    told = [fact.source for fact in versions if fact.source.startswith("trg_")]
    behind = [*(found for fact in versions for found in fact.trigger_ids), *([command.id] if command else [])]
    words = erased_words.of(tx, [fact.text for fact in versions])
    # A message that said "remember…" holds nothing but the fact.
    blank_triggers(tx, told, "the fact that it gave was forgotten")
    sources = tx.all(Trigger, "select * from triggers where id = any(:ids)", ids=told + behind)
    sources = [item for item in sources if item.id in told or words.quotes.stand_in(item.text)]
    erasure_quotes.clear_messages(tx, [item.id for item in sources], words.quotes)
    erasure_copies.forget(tx, versions, sources)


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


def erase_person(tx: Tx, person: str, home: Path | None = None) -> str:
    """Returns the random name that now stands for theirs, so that the audit and the costs still add up."""
    theirs, alias = belongings(tx, person), f"erased-{secrets.token_hex(4)}"
    messages = tx.all(Trigger, "select * from triggers where id = any(:ids)", ids=theirs.triggers)
    erasure_copies.lock(tx, messages)
    words = erased_words.of(tx, erasure_copies.texts(tx, messages))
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
    erasure_copies.forget(
        tx, tx.all(Fact, "select * from facts where author = any(:names) and trigger_ids = '{}'", names=names)
    )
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
    erasure_copies.remove(tx, messages, words, ids + theirs.workers, home, cuts=True)
    if home:
        for worker_id in theirs.workers:
            erasure_files.remove(workers.folder_of(home, tx.workspace, worker_id))
    return alias


def _unlearn(tx: Tx, trigger_ids: list[str], worker_ids: list[str]) -> None:
    """What the memory drew from them. An approved edit to a prompt is the team's own, and stays."""
    erasure_copies.forget(tx, facts.among(tx, facts.resting_on(tx, trigger_ids, worker_ids)))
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
           set erased = true, text = '', title = '', detail = '{}', marks = '{}', attachments = null, state = 'done',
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


def blank_workers(tx: Tx, ids: list[str], title: str, expired: bool = False) -> None:
    for worker_id in ids:
        sessions.lock(tx, worker_id)
    sql = """update workers set title = :title, brief = '', progress = '', outcome = '', expired = :expired
             where id = any(:ids)"""
    tx.run(sql, ids=ids, title=title, expired=expired)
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


def cut_logs(tx: Tx) -> int:
    return retention_logs.cut(tx)
