"""Checks what a model says against the records, so that no post promises what does not exist."""

import re

from ports import vendors
from ports.mandate import is_local
from store import cards, outbox
from store.database import Tx
from store.tasks import evidence, workers
from store.tasks.workers import Worker

_PULL_PATH = "|".join(vendor.pull_path for vendor in vendors.every() if vendor.pull_path)
_PULL_LINK = re.compile(rf"https?://[^\s<>()\[\]|]+(?:{_PULL_PATH})")
_WORKER_ID = re.compile(r"\bwrk_[A-Za-z0-9]+")
_SPEAKS_OF_A_PULL = re.compile(rf"pull[ -]request|\bPRs?\b|{_PULL_PATH}", re.IGNORECASE)
_NEXT = {
    "draft": "Its card, `{id}`, goes to the reviewer when the task ends.",
    "reviewing": "Its card, `{id}`, is with the reviewer.",
    "proposed": "To merge it: `spola cards approve {id}`\n{note}",
    "conflicted": "Its card, `{id}`, still conflicts.",
}


def backed(tx: Tx, thread_id: str, text: str) -> str:
    """Removes each Worker id and pull request link that is neither on record nor was written in the thread."""

    def link(match: re.Match[str]) -> str:
        url = match[0]
        known = evidence.is_a_workers_pull(tx, url) or evidence.was_written_in(tx, thread_id, url)
        return (
            url if known or _is_a_reference(tx, thread_id, url) else "(link removed: no such pull request is on record)"
        )

    def worker(match: re.Match[str]) -> str:
        known = workers.find(tx, match[0]) or evidence.was_written_in(tx, thread_id, match[0])
        return match[0] if known else "(no such Worker)"

    return _WORKER_ID.sub(worker, _PULL_LINK.sub(link, text))


def _is_a_reference(tx: Tx, thread_id: str, url: str) -> bool:
    """A link that a Worker read somewhere, or one to a public project that Spola could not have worked on."""
    ours = evidence.repos_allowed_in(tx, thread_id)
    is_public = any(vendor.public_site and url.startswith(vendor.public_site) for vendor in vendors.every())
    if ours and is_public and not any(f"/{repo.lower()}/" in url.lower() for repo in ours):
        return True
    return evidence.was_read_by_a_follower(tx, thread_id, url)


def with_records(tx: Tx, worker: Worker, text: str) -> str:
    """Checks an outcome's text, and appends what was really published. The pull request is linked only once."""
    speaks_of_a_pull = _SPEAKS_OF_A_PULL.search(text)
    text = backed(tx, worker.thread_id, text).strip()
    if worker.pull_state in ("merged", "closed"):
        return f"{text}\n\nPull request #{worker.pull_number} was {worker.pull_state}."
    if worker.pull_url:
        told = worker.guest_of or any(
            row.thread_id == worker.thread_id and worker.pull_url in row.text
            for row in outbox.of_worker(tx, worker.id, "say")
        )
        return text if told or worker.pull_url in text else f"{text}\n\nPull request: {worker.pull_url}"
    if worker.repo and is_local(worker.repo) and worker.pushed_sha:
        text += f"\n\nBranch `{worker.branch}` is in {worker.repo}."
        card = cards.open_for(tx, worker.id, "merge")
        return f"{text} {_NEXT[card.state].format(id=card.id, note=card.note or '')}".rstrip() if card else text
    if theirs := evidence.pulls_of_tree(tx, worker.id):
        return "\n\n".join([text, *(f"Pull request: {url}" for url in theirs if url not in text)])
    if speaks_of_a_pull and worker.mandate.write:
        return f"{text}\n\nNo pull request was opened for this task."
    return text


def buttons(tx: Tx, worker: Worker) -> dict[str, object]:
    """The buttons for an outcome's payload, if the Worker leaves a card that can be decided in the thread."""
    card = cards.open_for(tx, worker.id, "merge") if worker.pushed_sha and not worker.pull_url else None
    return {"card": card.id, "actions": card.actions} if card and card.state == "proposed" else {}
