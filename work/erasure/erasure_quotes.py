"""Takes erased words out of the records in which a model repeated them: titles, briefs, reports, posts and cards."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from config.redact import map_strings
from store import cards
from store.database import Tx
from store.tasks import inbox, workers
from work.erasure.erased_words import Words
from work.erasure.erasure_logs import Erased, Reader

# Of a Trigger's detail only these keys hold words. Of an outbox row's payload, all but those that code acts on.
_IN_DETAIL = ("words", "own_words", "quoted")
_NOT_IN_PAYLOAD = (
    "repo",
    "branch",
    "base",
    "sha",
    "commit_id",
    "card",
    "actions",
    "post",
    "outcome",
    "audience",
    "agent",
    "reviewer",
    "chain",
)
_DIFF = re.compile(r"^diff --git ", re.MULTILINE)


def workers_with(tx: Tx, erased: Erased, readers: Sequence[Reader], threads: Collection[str]) -> dict[str, Words]:
    """Each Worker whose records may hold the words, with those to look for in them."""
    found = {reader.id: reader.by_id for reader in readers if reader.id.startswith("wrk_")}
    for worker_id, thread_id, said in tx.run(
        """select id, thread_id, concat_ws(' ', title, brief) from workers join sessions using (workspace, id)
           where (thread_id = any(:threads) and (updated_at >= :since or state = 'running'))
              or (created_at >= :since and concat(title, brief) ~* :pattern)""",
        threads=list(threads), since=erased.since, pattern=erased.own.quotes.pattern,
    ):  # fmt: skip
        if thread_id in threads or (erased.follows_quotes and erased.own.quotes.stand_in(said)):
            found[worker_id] = thread_id in threads or found.get(worker_id, False)
    return {worker_id: erased.own if saw_it else erased.own.quotes for worker_id, saw_it in found.items()}


def clear_verdicts(tx: Tx, erased: Erased) -> None:
    """The model policy keeps no log, and may speak of one message in its reason for another."""
    quotes = erased.own.quotes
    recent = "received_at >= cast(:since as timestamptz) - interval '10 minutes' and not erased"
    _change(tx, "triggers", ("reason",), recent, quotes, since=erased.since)


def clear(tx: Tx, erased: Erased, affected: dict[str, Words], threads: Collection[str]) -> None:
    quotes, since = erased.own.quotes, erased.since
    for worker_id, words in affected.items():
        _clear_worker(tx, worker_id, words, erased)
    of_no_worker = "worker_id is null and created_at >= :since"
    _change(tx, "outbox", ("payload", "error"), of_no_worker, quotes, since=since)
    sent_there = f"{of_no_worker} and thread_id = any(:threads) and state = 'sent'"
    _change(tx, "outbox", ("payload",), sent_there, erased.own, since=since, threads=list(threads))
    _change(
        tx, "triggers", ("title", "text", "detail", "marks"), "automated and received_at >= :since", quotes, since=since
    )
    _change(tx, "triggers", ("title", "detail", "marks"), "thread_id = any(:threads)", quotes, threads=list(threads))
    _change(tx, "inbox", ("text",), "sender is distinct from :person", quotes, person=inbox.OPERATOR)
    _change(tx, "schedules", ("text",), "request_id is not null and created_at >= :since", quotes, since=since)
    _change(tx, "initiatives", ("status",), "updated_at >= :since", quotes, since=since)
    _close_loops(tx, quotes)
    # A card about the memory or a prompt would apply other words than it shows, so it ends instead.
    proposed = tx.run(f"select id, content from cards where {of_no_worker} and kind <> 'agent'", since=since)
    cards.blank(tx, [card_id for card_id, content in proposed if quotes.stand_in(content)])


def _clear_worker(tx: Tx, worker_id: str, words: Words, erased: Erased) -> None:
    """What was written before the message, or is still to be sent, loses only what is plainly a quote."""
    worker, quotes, given = workers.get(tx, worker_id), words.quotes, {"id": worker_id, "since": erased.since}
    in_brief = words if worker.created_at >= erased.since else quotes
    in_title = in_brief if erased.cuts else quotes  # People go on reading it, and an edit often just corrects a word.
    _change(tx, "workers", ("brief",), "id = :id", in_brief, **given)
    _change(tx, "workers", ("title",), "id = :id", in_title, **given)
    _change(tx, "workers", ("progress", "outcome"), "id = :id", words, **given)
    _change(tx, "verdicts", ("reason",), "worker_id = :id and at >= :since", words, **given)
    _change(tx, "inbox", ("text",), "(sender = :id or session_id = :id) and state = 'read'", words, **given)
    reports = "source in ('worker', 'system') and ref = :id and received_at >= :since"
    _change(tx, "triggers", ("author_name", "title", "text", "detail", "marks"), reports, words, **given)
    theirs = "worker_id = :id and created_at >= :since"
    _change(tx, "outbox", ("payload", "error"), theirs, quotes, **given)
    _change(tx, "outbox", ("payload",), f"{theirs} and state not in ('held', 'pending', 'sending')", words, **given)
    _change(tx, "cards", ("title", "content", "note"), theirs, words, **given)
    _change(tx, "card_steps", ("note",), f"card_id in (select id from cards where {theirs})", words, **given)
    if not (worker.pushed_sha or worker.guest_of) and in_title.stand_in(worker.branch.removeprefix("spola/")):
        tx.run(
            """update workers set branch = 'spola/task-' || right(id, 6)
               where id = :id and not exists (select from outbox where worker_id = :id and kind = 'publish')""",
            id=worker_id,
        )


def _close_loops(tx: Tx, quotes: Words) -> None:
    for initiative_id, loop in tx.run("select id, jsonb_object_keys(open_loops) from initiatives"):
        if quotes.stand_in(loop):
            sql = """update initiatives set open_loops = open_loops - cast(:loop as text),
                                            sources = sources - cast(:loop as text) where id = :id"""
            tx.run(sql, id=initiative_id, loop=loop)


def clear_messages(tx: Tx, trigger_ids: Sequence[str], words: Words) -> None:
    """For people's own messages: the earlier wordings of an edited one, or those behind a forgotten fact."""
    _change(
        tx, "triggers", ("title", "text", "detail", "marks", "reason"), "id = any(:ids)", words, ids=list(trigger_ids)
    )


def _change(tx: Tx, table: str, columns: Sequence[str], where: str, words: Words, **given: object) -> None:
    if not words:
        return
    listed, key = ", ".join(columns), "seq" if table in ("inbox", "verdicts", "card_steps") else "id"
    sql = f"select {key}, {listed} from {table} where {where} and concat({listed}) ~* :pattern for no key update"
    for row_id, *values in tx.run(sql, pattern=words.pattern, **given):
        for column, value in zip(columns, values, strict=True):
            if (kept := _without(value, column, words)) != value:
                tx.run(f"update {table} set {column} = :kept where {key} = :row", kept=kept, row=row_id)


def _without(value: Any, column: str, words: Words) -> Any:
    def change(text: str) -> str:
        return "".join(_parts_without(text, words))

    if column == "marks" or not isinstance(value, dict):
        return map_strings(value, change)
    keys = value.keys() & _IN_DETAIL if column == "detail" else value.keys() - _NOT_IN_PAYLOAD
    return value | {key: map_strings(value[key], change) for key in keys}


def _parts_without(text: str, words: Words) -> Iterator[str]:
    """A diff loses what its commits lose: codes, and the words of a filed thread."""
    prose, *files = _DIFF.split(text)
    yield words.removed_from(prose)
    for file in files:
        header, mark, lines = file.partition("\n@@")
        yield f"diff --git {header}{mark}"
        yield (words if header.startswith("a/threads/") else words.only_codes).removed_from(lines)
