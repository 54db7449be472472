"""All Workers, and one: its transcript, story and diff, and the controls that steer it."""

from collections.abc import Callable
from functools import partial

from starlette.responses import Response

from spola.control.tasks import changes, steering, timeline
from spola.web.console.pages.now import forest
from spola.web.console.visit import Handler, Page, Visit
from store.access.people import Person
from store.database import Tx
from store.reports import overview
from store.tasks.entries import Line
from store.tasks.workers import Worker

_A_PAGE = 40
_ENTRIES_A_PAGE = 80
_UNREAD = "select count(*) from inbox where session_id = :id and state <> 'read' and not quiet"


def listing(visit: Visit) -> Response:
    with visit.tx() as tx:
        found = overview.listed(
            tx, visit.person, _A_PAGE + 1, words=visit.query("q"), state=visit.query("state"), repo=visit.query("space"),
            agent=visit.query("agent"), before=visit.moment("before"),
        )  # fmt: skip
    older = found[_A_PAGE - 1].updated_at.isoformat() if len(found) > _A_PAGE else None
    return visit.page("workers.html", workers=found[:_A_PAGE], older=older)


def _results(lines: list[Line]) -> dict[tuple[int, str], Line]:
    """By the reply's place and the call's id. After a compaction, a model may use an id again."""
    asked, found = dict[str, int](), {}
    for line in lines:
        if line.body.kind == "reply":
            asked = {call.id: line.seq for call in line.body.calls}
        elif line.body.kind == "result" and line.body.call_id in asked:
            found[asked.pop(line.body.call_id), line.body.call_id] = line
    return found


def show(tab: str, visit: Visit) -> Response:
    person, values = visit.person, dict[str, object]()
    with visit.tx() as tx:
        worker = steering.find(tx, person, visit.id)
        (glance,) = overview.named(tx, person, [worker.id])
        if tab == "transcript":
            transcript = timeline.transcript(tx, person, worker, visit.number("before"), _ENTRIES_A_PAGE)
            results = _results(transcript.lines)
            values = {"transcript": transcript, "results": results, "paired": {line.seq for line in results.values()}}
        elif tab == "story":
            values = {"moments": timeline.of_worker(tx, person, worker)}
        values |= {
            "cards": timeline.cards_of(tx, person, worker),
            "parents": overview.named(tx, person, [worker.parent] if worker.parent else []),
            "tree": forest(overview.children(tx, person, [worker.id], 30)),
            "unread": tx.value(_UNREAD, id=worker.id),
        }
    if tab == "diff":
        values["change"] = changes.of_worker(visit.front.database, visit.front.config.home, visit.workspace, worker)
    visit.space = worker.repo
    return visit.page(f"worker_{tab}.html", worker=worker, glance=glance, tab=tab, **values)


def steer(visit: Visit) -> Response:
    with visit.tx() as tx:
        steering.steer(tx, visit.person, visit.id, visit.typed("text"))
    return visit.done("Sent. It reads that before its next step.")


def _control(use_case: Callable[[Tx, Person, str], Worker], notice: str, visit: Visit) -> Response:
    with visit.tx() as tx:
        use_case(tx, visit.person, visit.id)
    return visit.done(notice)


_ACTIONS: dict[str, Handler] = {
    "steer": steer,
    "stop": partial(_control, steering.stop, "Stopped. Its branch and its log are kept."),
    "suspend": partial(_control, steering.suspend, "Suspended."),
    "resume": partial(_control, steering.resume, "Resumed."),
}
PAGES = [
    Page("workers", listing),
    Page("workers/{id}", partial(show, "transcript"), _ACTIONS),
    Page("workers/{id}/story", partial(show, "story"), _ACTIONS),
    Page("workers/{id}/diff", partial(show, "diff"), _ACTIONS),
]
