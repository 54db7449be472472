"""Follows an erased text into logs, records and git, and tells its own words from those that others wrote too."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import timedelta
from pathlib import Path

from store.database import Tx
from store.intake.triggers import Trigger
from store.knowledge import facts
from store.knowledge.facts import Fact
from store.tasks import sessions, spills
from work.erasure import erased_words, erasure_files, erasure_logs, erasure_quotes, retention_logs
from work.erasure.erased_words import Words
from work.erasure.erasure_logs import Erased

_COMPARED = 2000  # The latest messages, facts and tasks in which an erased word may also be someone else's.
_FILE_BYTES = 20_000  # How much of an attached file is looked for in quotes.
_TITLED = ("issue", "pull_request")  # Every other Trigger of GitHub only repeats its thread's title.
_MARGIN = timedelta(seconds=1)  # A row is dated by the start of its transaction.


def forget(tx: Tx, versions: Sequence[Fact], sources: Sequence[Trigger] = ()) -> None:
    """A fact is shown to many Workers, so their logs lose only its words. Their contexts are rebuilt."""
    if not versions:
        return
    facts.forget(tx, [fact.id for fact in versions])
    words = erased_words.of(tx, [fact.text for fact in versions])
    own = words.less([*_of_tasks(tx), *(fact.text for fact in facts.latest(tx, None, _COMPARED))]).quotes
    ids = [*(fact.id for fact in versions), *(item.id for item in sources)]
    since = min(
        *(fact.created_at for fact in versions), *(item.received_at for item in sources), tx.value("select now()")
    )
    erased = Erased(ids=frozenset(ids), since=since - _MARGIN, words=words, own=own, follows_quotes=False)
    retention_logs.renew_those_naming(tx, ids)
    threads = {item.thread_id for item in sources}
    affected = erasure_quotes.workers_with(tx, erased, erasure_logs.clear(tx, erased), threads)
    erasure_quotes.clear(tx, erased, affected, threads)


def lock(tx: Tx, messages: Sequence[Trigger]) -> None:
    """The Routers, and the Workers that could be reading these just now, wait until the erasure has committed."""
    tx.run("set local idle_in_transaction_session_timeout = '10min'")
    facts.lock(tx)
    for worker_id in tx.values(
        """select distinct worker_id from subscriptions f join sessions s on s.id = f.worker_id
           where thread_id = any(:threads) and state in ('ready', 'running') order by 1""",
        threads=[item.thread_id for item in messages],
    ):
        sessions.lock(tx, worker_id)


def texts(tx: Tx, messages: Sequence[Trigger]) -> list[str]:
    titles = [item.title for item in messages if item.kind in _TITLED or item.source == "email"]
    return [*(item.text for item in messages), *titles, *files(tx, messages)]


def files(tx: Tx, messages: Sequence[Trigger]) -> list[str]:
    sql = "select substring(content for :most) from spills where trigger_id = any(:ids) and media_type = :text"
    starts = tx.values(sql, ids=[item.id for item in messages], most=_FILE_BYTES, text=spills.TEXT)
    return [content.decode(errors="ignore") for content in starts]


def remove(
    tx: Tx, messages: Sequence[Trigger], words: Words, ids: Collection[str], home: Path | None, cuts: bool
) -> None:
    """To be called once the messages' own rows no longer hold the words. `cuts` is as in `Erased`."""
    if not ids:
        return
    threads = {item.thread_id for item in messages}
    # What an earlier erasure there had to leave, because these messages held it too, goes with them.
    sql = "select coalesce(min(received_at), now()) from triggers where thread_id = any(:threads) and erased"
    since = min([tx.value(sql, threads=list(threads)), *(item.received_at for item in messages)])
    others = tx.values(
        f"""select concat_ws(' ', text, case when kind = any(:titled) or kind = 'edit' then title end)
            from (select * from triggers where thread_id = any(:threads)
                  union all (select * from triggers order by seq desc limit {_COMPARED})) recent
            where source not in ('worker', 'system') and (not automated or received_at < :since)
              and concat(title, text) ~* :pattern
            union all select text from facts where trigger_ids = '{{}}' and state = 'current' and text ~* :pattern""",
        titled=_TITLED, threads=list(threads), since=since, pattern=words.pattern,
    )  # fmt: skip
    own = words.less([*others, *_of_tasks(tx)])
    there = tx.values(
        """select id from workers where thread_id = any(:threads)
           union select worker_id from subscriptions where thread_id = any(:threads)""",
        threads=list(threads),
    )
    # A name that a person took from a Worker's work is not theirs, and that work needs it.
    earlier = erasure_logs.said_before(tx, there, since - _MARGIN, own.only_codes)
    own = replace(own, codes=own.only_codes.less(earlier).codes)
    erased = Erased(ids=frozenset(ids), since=since - _MARGIN, words=words, own=own, cuts=cuts)
    erasure_quotes.clear_verdicts(tx, erased)
    was_taken_up = any(item.verdict != "dropped" for item in messages)
    if not (was_taken_up or there or erasure_logs.any_names(tx, ids, erased.since)):
        erased = replace(erased, own=own.only_codes)  # No log shows it, so the same phrase elsewhere is chance.
    readers = erasure_logs.clear(tx, erased)
    affected = erasure_quotes.workers_with(tx, erased, readers, threads)
    if not (readers or affected or was_taken_up):
        return
    sql = "select * from facts where state <> 'forgotten' and created_at >= :since and text ~* :pattern"
    learned = tx.all(Fact, sql, since=since, pattern=erased.own.quotes.pattern)
    forget(tx, [fact for fact in learned if erased.own.quotes.stand_in(fact.text)])
    erasure_quotes.clear(tx, erased, affected, threads)
    if home:
        erasure_files.clear(tx, home, erased, affected, [reader.id for reader in readers if reader.wrote])


def _of_tasks(tx: Tx) -> list[str]:
    """The names and links that Spola itself writes into prompts and posts."""
    return tx.values(
        f"""select distinct concat_ws(' ', repo, pull_url, base, pushed_sha, agent) from workers join sessions using (workspace, id)
            where id in (select id from sessions where role = 'worker' order by updated_at desc limit {_COMPARED})"""
    )
