"""Checks what a model says against the records, so that no post promises what does not exist."""

import re

from ports.mandate import is_local
from store import cards
from store.database import Tx
from store.tasks.workers import Worker

_PULL_LINK = re.compile(r"https?://[^\s<>()\[\]|]+/pulls?/\d+")
_WORKER_ID = re.compile(r"\bwrk_[A-Za-z0-9]+")
_SPEAKS_OF_A_PULL = re.compile(r"pull[ -]request|\bPRs?\b|/pulls?/\d", re.IGNORECASE)
_NEXT = {
    "draft": "Its card, `{id}`, goes to the reviewer when the task ends.",
    "reviewing": "Its card, `{id}`, is with the reviewer.",
    "proposed": "To merge it: `spola cards approve {id}`\n{note}",
    "conflicted": "Its card, `{id}`, still conflicts.",
}


def backed(tx: Tx, thread_id: str, text: str) -> str:
    """Removes each Worker id and pull request link that is neither on record nor was written in the thread."""

    def said(what: str) -> bool:
        sql = """select exists (select from triggers where thread_id = :id and source <> 'worker'
                                  and text || ' ' || cast(detail as text) ~ :pattern)"""
        return bool(tx.value(sql, id=thread_id, pattern=re.escape(what) + r"\M"))

    def link(match: re.Match[str]) -> str:
        known = tx.value("select exists (select from workers where pull_url = :url)", url=match[0]) or said(match[0])
        known = known or _is_a_reference(tx, thread_id, match[0])
        return match[0] if known else "(link removed: no such pull request is on record)"

    def worker(match: re.Match[str]) -> str:
        known = tx.value("select exists (select from workers where id = :id)", id=match[0]) or said(match[0])
        return match[0] if known else "(no such Worker)"

    return _WORKER_ID.sub(worker, _PULL_LINK.sub(link, text))


def _is_a_reference(tx: Tx, thread_id: str, url: str) -> bool:
    """A link that a Worker read somewhere, or one to a project on GitHub that Spola could not have worked on."""
    ours = tx.values(
        "select distinct jsonb_array_elements_text(mandate -> 'repos') from triggers where thread_id = :id",
        id=thread_id,
    )
    if ours and url.startswith("https://github.com/") and not any(f"/{repo.lower()}/" in url.lower() for repo in ours):
        return True
    sql = """select exists (select from subscriptions join entries e on e.session_id = worker_id
                            where thread_id = :id and e.kind = 'result' and body ->> 'text' ~ :pattern)"""
    return bool(tx.value(sql, id=thread_id, pattern=re.escape(url) + r"\M"))


def with_records(tx: Tx, worker: Worker, text: str) -> str:
    """An outcome in anyone's words, ending on what was really published. The link stands in it once."""
    speaks_of_a_pull = _SPEAKS_OF_A_PULL.search(text)
    text = backed(tx, worker.thread_id, text).strip()
    if worker.pull_state in ("merged", "closed"):
        return f"{text}\n\nPull request #{worker.pull_number} was {worker.pull_state}."
    if worker.pull_url:
        told = worker.guest_of or tx.value(
            """select exists (select from outbox where worker_id = :worker and thread_id = :thread and kind = 'say'
                                and state <> 'held' and strpos(payload ->> 'text', :url) > 0)""",
            worker=worker.id, thread=worker.thread_id, url=worker.pull_url,
        )  # fmt: skip
        return text if told or worker.pull_url in text else f"{text}\n\nPull request: {worker.pull_url}"
    if worker.repo and is_local(worker.repo) and worker.pushed_sha:
        text += f"\n\nBranch `{worker.branch}` is in {worker.repo}."
        card = cards.open_for(tx, worker.id, "merge")
        return f"{text} {_NEXT[card.state].format(id=card.id, note=card.note or '')}".rstrip() if card else text
    sql = "select pull_url from workers join sessions using (workspace, id) where root = :id and pull_url is not null"
    if theirs := tx.values(sql + " order by created_at", id=worker.id):
        return "\n\n".join([text, *(f"Pull request: {url}" for url in theirs if url not in text)])
    if speaks_of_a_pull and worker.mandate.write:
        return f"{text}\n\nNo pull request was opened for this task."
    return text


def buttons(tx: Tx, worker: Worker) -> dict[str, object]:
    """For an outcome's payload, if it leaves a card that a person can decide here."""
    card = cards.open_for(tx, worker.id, "merge") if worker.pushed_sha and not worker.pull_url else None
    return {"card": card.id, "actions": card.actions} if card and card.state == "proposed" else {}
