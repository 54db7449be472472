"""Takes erased text out of the session logs that hold it, and ends the runs that have it in memory."""

import json
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

from config.redact import map_strings
from store.database import Tx
from store.tasks import entries, inbox, sessions, spills, workers
from store.tasks.entries import Compaction, Note
from store.tasks.sessions import Session
from work.erasure.erased_words import Words
from work.tasks import held_calls

Body = dict[str, Any]

_GAP = Compaction((Note("A part of the log was erased here."),), rebuilt=True)
_MOST_IN_A_PATTERN = 300
_MOST_COMPARED = 200
_ID = re.compile(r"(?:trg|wrk|fct)_[a-z0-9]+")
_SHOWN = (
    re.compile(r'(<trigger id="(\w+)"[^>]*>)(.*?)(?=</trigger>|\Z)', re.DOTALL),
    re.compile(r"(- (fct_\w+)[^:\n]*:)(.*)"),
)
_BRIEF = re.compile(r"(?<=<brief>).*?(?=</brief>)", re.DOTALL)
_SPEAKING_TOOLS = ("reply", "report", "start_worker", "message_worker", "spawn")
_WRITING_TOOLS = ("shell", "write_file", "edit_file", "open_pull_request")


@dataclass(frozen=True, kw_only=True)
class Erased:
    """What is to be erased, and how it shows."""

    ids: frozenset[str]  # In a prompt, a Trigger's, a Worker's or a fact's id stands beside its text.
    since: datetime
    words: Words  # All of its words.
    own: Words  # Those that nobody else has written.
    cuts: bool = False  # A log loses all that followed, since any of that may retell it. Otherwise only the words go.
    follows_quotes: bool = True  # Also into logs that were passed the words without the id.


@dataclass(frozen=True)
class Reader:
    id: str
    by_id: bool  # It was shown the text itself, and not only a quote.
    wrote: bool  # It may have put a code into its files.


def any_names(tx: Tx, ids: Collection[str], since: datetime) -> bool:
    sql = "select exists (select from entries where at >= :since and cast(body as text) ~ :names)"
    return bool(tx.value(sql, since=since, names=_pattern(ids)))


def said_before(tx: Tx, worker_ids: Collection[str], since: datetime, words: Words) -> list[str]:
    """What these Workers had read or written by then, as far as it may hold the words."""
    bodies = tx.values(
        f"""select body from entries where session_id = any(:ids) and at < :since and cast(body as text) ~* :pattern
            order by at desc limit {_MOST_COMPARED}""",
        ids=list(worker_ids), since=since, pattern=words.pattern,
    )  # fmt: skip
    return [text for body in bodies for text in _texts(body)]


def _pattern(ids: Collection[str]) -> str:
    return "|".join(ids) if len(ids) <= _MOST_IN_A_PATTERN else ""


def clear(tx: Tx, erased: Erased) -> list[Reader]:
    names = _pattern(erased.ids)
    pattern = f"{names}|{erased.own.quotes.pattern}" if erased.follows_quotes else names
    candidates = tx.values(
        """select id from sessions s
           where (role = 'router' or updated_at >= :since or state in ('ready', 'running')) and exists (
               select from entries where session_id = s.id and at >= :since
                 and cast(cast(body as jsonb) as text) ~* :pattern)
           order by role, coalesce(root, id), root nulls first""",
        since=erased.since, pattern=pattern,
    )  # fmt: skip
    found = (_clear(tx, sessions.lock(tx, session_id), erased) for session_id in candidates)
    return list(filter(None, found))


def _clear(tx: Tx, session: Session, erased: Erased) -> Reader | None:
    sql = "select seq, at, body from entries where session_id = :id and at >= :since order by seq"
    log = tx.run(sql, id=session.id, since=erased.since).all()
    named = next((line for line in log if not erased.ids.isdisjoint(_ID.findall(" ".join(_texts(line.body))))), None)
    quoting = next((line for line in log if any(map(erased.own.quotes.stand_in, _texts(line.body)))), None)
    if not named:
        if not (quoting and _was_passed(quoting.body)):
            return None
        # A few words in a row may be the same by chance, so only a code costs it the rest of its log.
        has_code = any(erased.own.only_codes.stand_in(text) for line in log for text in _texts(line.body))
        erased = erased if has_code else replace(erased, cuts=False, own=erased.own.quotes)
    first = min(line.seq for line in (named, quoting) if line)
    log = [line for line in log if line.seq >= first]
    writes = (call for line in log for call in line.body.get("calls", ()) if call["name"] in _WRITING_TOOLS)
    wrote = any(erased.own.only_codes.stand_in(text) for call in writes for text in _texts(call))
    is_acting = _is_acting(tx, session)
    # A Router that lost the record of its actions would repeat them, so its log is cut once its turn has ended.
    if erased.cuts and not (session.role == "router" and is_acting):
        _cut(tx, session, first)
    elif not _rewrite(tx, session, log, erased) and not erased.cuts:
        return Reader(session.id, bool(named), wrote)
    if session.role == "router" and is_acting:
        tx.run(
            "update sessions set stale = true, tainted = tainted or :cuts where id = :id",
            id=session.id,
            cuts=erased.cuts,
        )
    elif session.state == "running" and (erased.cuts or not is_acting or (erased.follows_quotes and erased.own.quotes)):
        sessions.set_state(tx, session.id, "ready")  # It voids the lease, so a reply that is on its way is dropped.
    return Reader(session.id, bool(named), wrote)


def _was_passed(body: Body) -> bool:
    """Of the first entry with the words. A model's are its own, and a result's are the repository's or the web's."""
    if body["kind"] == "result":
        return bool(re.search("(wrk|out)_", body["text"]))  # It recalled them.
    return bool(body["kind"] != "reply")


def _is_acting(tx: Tx, session: Session) -> bool:
    """A Worker whose tool is running, or a Router between its actions and the end of its turn."""
    if session.state not in ("ready", "running"):
        return False
    last, *earlier = tx.values(
        "select body from entries where session_id = :id order by seq desc limit 50", id=session.id
    )
    if session.role == "worker":
        return bool(last.get("calls"))
    step = next((body for body in (last, *earlier) if body["kind"] != "result"), last)
    has_batch = any(item.state == "taken" for item in inbox.open_mail(tx, session.id))
    return has_batch and any(call["name"] != "recall" for call in step.get("calls", ()))


def _cut(tx: Tx, session: Session, first: int) -> None:
    entries.append(tx, session.id, _GAP)  # It keeps the log's numbers rising, which its readers rely on.
    tx.run(
        """delete from entries where session_id = :id and seq >= :first
             and seq < (select max(seq) from entries where session_id = :id)""",
        id=session.id, first=first,
    )  # fmt: skip
    tx.run("delete from spills where session_id = :id", id=session.id)
    sessions.mark_stale(tx, session.id)
    _withdraw_held_call(tx, session)


def _withdraw_held_call(tx: Tx, session: Session) -> None:
    if session.role == "worker" and (worker := workers.get(tx, session.id)).held_by:
        held_calls.close(tx, worker)
        held_calls.release(tx, worker.id)
        if worker.state == "waiting":
            sessions.set_state(tx, worker.id, "ready")


def _rewrite(tx: Tx, session: Session, log: list[Any], erased: Erased) -> bool:
    """False if no entry held the words. Single words stay in commands and results, where they may be a file's."""

    def beside_its_id(shown: re.Match[str]) -> str:
        return shown[1] + erased.words.removed_from(shown[3]) if shown[2] in erased.ids else shown[0]

    def without(text: str) -> str:
        for form in _SHOWN:
            text = form.sub(beside_its_id, text)
        text = _BRIEF.sub(lambda brief: erased.own.removed_from(brief[0]), text)
        return erased.own.quotes.removed_from(text)

    is_changed = False
    for line in log:
        body = _changed(line.body, without)
        if body["kind"] == "reply":
            body["text"] = erased.own.removed_from(body["text"])
            body["calls"] = [
                _changed(call, erased.own.removed_from) if call["name"] in _SPEAKING_TOOLS else call
                for call in body["calls"]
            ]
            if body["calls"] != line.body["calls"] and _is_last_reply(log, line.seq):
                _withdraw_held_call(tx, session)
        is_changed = is_changed or body != line.body
        # A model's reasoning may quote the words, and is signed, so it can only go whole.
        for message in body.get("messages", [body]) if is_changed else ():
            if message["kind"] == "reply":
                message.update(native=[], prefix="", tokens=0, reasoning=None)
        if body != line.body:
            tx.run("delete from entries where session_id = :id and seq = :seq", id=session.id, seq=line.seq)
            tx.run(
                "insert into entries (session_id, seq, kind, body, at) values (:id, :seq, :kind, :body, :at)",
                id=session.id, seq=line.seq, kind=body["kind"], body=body, at=line.at,
            )  # fmt: skip
    sql = "select id, content from spills where session_id = :id and media_type = :text"
    for spill_id, content in tx.run(sql, id=session.id, text=spills.TEXT):
        if (kept := without(content.decode(errors="replace")).encode()) != content:
            tx.run("update spills set content = :content where id = :id", id=spill_id, content=kept)
    return is_changed


def _is_last_reply(log: list[Any], seq: int) -> bool:
    return not any(line.seq > seq and line.body["kind"] == "reply" for line in log)


def _changed(body: Body, change: Callable[[str], str]) -> Body:
    """A copy of an entry, or of a call, with `change` applied to what was said in it."""
    copy = body | {key: [_changed(item, change) for item in body[key]] for key in ("messages", "calls") if key in body}
    if "text" in body:
        copy["text"] = change(body["text"])
    if "arguments" in body:
        try:
            given = json.loads(body["arguments"])
            if (kept := map_strings(given, change)) != given:
                copy["arguments"] = json.dumps(kept, ensure_ascii=False)
        except (ValueError, RecursionError):
            copy["arguments"] = change(body["arguments"])
    return copy


def _texts(body: Body) -> list[str]:
    said: list[str] = []

    def keep(text: str) -> str:
        said.append(text)
        return text

    _changed(body, keep)
    return said
