"""A person's own conversations with the Router."""

import hashlib
import secrets

from starlette.responses import Response

from config.errors import SpolaError
from spola.control import health
from spola.control.tasks import asking, timeline
from spola.web.console.visit import Page, Visit
from store import cards
from store.intake import threads
from store.reports import overview

SOURCE = "console"


def show(visit: Visit) -> Response:
    person, thread_id = visit.person, visit.request.path_params.get("id") and visit.id
    with visit.tx() as tx:
        values: dict[str, object] = {"moments": [], "workers": [], "cards": [], "last": None}
        if thread_id:
            thread = threads.find(tx, thread_id)
            if not thread or (thread.source, thread.audience) != (SOURCE, person.home):
                raise SpolaError(f"there is no conversation {thread_id[:40]} of yours in workspace {visit.workspace}")
            status = asking.thread_status(tx, thread_id)
            last = next((request for request in reversed(status.requests) if request.source == SOURCE), None)
            ids = [worker.id for worker in status.workers]
            values = {
                "moments": timeline.of_thread(tx, person, thread_id, 200),
                "workers": overview.named(tx, person, ids),
                "cards": [card for card in cards.waiting(tx, person.audiences) if card.worker_id in ids],
                "last": last,
                "answered": bool(status.workers) or any(last and row.trigger_id == last.id for row in status.said),
            }
        conversations, problems = timeline.conversations(tx, SOURCE, person, 20), health.problems(tx)
    return visit.page(
        "chat.html", thread_id=thread_id, conversations=conversations, problems=problems, repos=visit.repos(to_ask=True),
        once=secrets.token_hex(12), **values,
    )  # fmt: skip


def ask(visit: Visit) -> Response:
    """The form's `once` makes a second click, or a reload, the same request. Other words from that form are another."""
    repo, once = visit.typed("repo") or None, visit.typed("once")
    sent = hashlib.sha256(repr((once, repo, visit.typed("text"))).encode()).hexdigest()[:32]
    with visit.tx() as tx:
        repo = repo and asking.repo_for(tx, visit.front.config, visit.person, repo)
        asked = asking.ask(
            tx, SOURCE, visit.person, visit.typed("text"), repo, visit.request.path_params.get("id"),
            key=f"{visit.person.author}:{sent}" if once else None,
        )  # fmt: skip
    return visit.done("", visit.url("chat", asked.thread_id))


PAGES = [Page("chat", show, {"ask": ask}), Page("chat/{id}", show, {"ask": ask})]
