"""The funnel, the search, why each Trigger went as it did, and what shadow mode held back."""

import re
from datetime import UTC, datetime, timedelta

from starlette.responses import RedirectResponse, Response

from config.errors import SpolaError
from spola.control import why
from spola.control.knowledge import prompts
from spola.control.tasks import timeline
from spola.web.console.visit import Page, Visit
from store.intake import triggers
from store.reports import funnel, overview
from store.tasks import workers

_A_PAGE = 40
_PERIODS = {"day": 1, "week": 7, "month": 30}


def listing(visit: Visit) -> Response:
    person, words = visit.person, visit.query("q")
    period = visit.query("period") if visit.query("period") in _PERIODS else "day"
    with visit.tx() as tx:
        named = why.find(tx, words) if re.fullmatch(r"(trg|thr|wrk)_\w+|<?https?://\S+", words) else None
        if named and person.sees(named.audience):
            return RedirectResponse(visit.url("triggers", named.id), 303)
        until = visit.moment("until")
        before = visit.number("before") or (funnel.first_after(tx, until) if until else None)
        page = funnel.search(tx, person, words, visit.query("stage"), visit.query("source"), before, _A_PAGE)
        counted = funnel.count(tx, person, datetime.now(UTC) - timedelta(days=_PERIODS[period]))
    return visit.page("triggers.html", page=page, funnel=counted, period=period, window=funnel.WINDOW)


def shadow(visit: Visit) -> Response:
    with visit.tx() as tx:
        rows = funnel.withheld(tx, visit.person, visit.number("before"), _A_PAGE + 1)
        causes = funnel.passages(tx, visit.person, [row.trigger_id for row in rows])
    held = [(row, timeline.words_of(row), causes[row.trigger_id]) for row in rows[:_A_PAGE] if row.trigger_id in causes]
    local = visit.settings.channels | visit.settings.spaces
    places = [name for name, place in local.items() if place.mode == "shadow"]
    return visit.page(
        "shadow.html", held=held, places=places, older=rows[_A_PAGE - 1].seq if len(rows) > _A_PAGE else None
    )


def show(visit: Visit) -> Response:
    person = visit.person
    with visit.tx() as tx:
        passage = funnel.passages(tx, person, [visit.id]).get(visit.id)
        if passage is None:
            raise SpolaError(f"there is no Trigger {visit.id[:40]} in workspace {visit.workspace}")
        trigger = triggers.get(tx, passage.id)
        steps = why.story(tx, trigger, trigger.audience).steps
        started = overview.named(tx, person, [worker.id for worker in workers.started_by(tx, [trigger.id])])
        moments = timeline.of_thread(tx, person, trigger.thread_id, 30)
    return visit.page("trigger.html", trigger=trigger, passage=passage, steps=steps, workers=started, moments=moments)


def mark_wrong(visit: Visit) -> Response:
    with visit.tx() as tx:
        card = prompts.mark_wrong(tx, visit.person, visit.typed("trigger"), visit.typed("rule"))
    return visit.done(f"Marked as wrong. {card.id} proposes a rule, for an admin to decide.")


_ACTIONS = {"wrong": mark_wrong}
PAGES = [Page("triggers", listing, _ACTIONS), Page("shadow", shadow, _ACTIONS), Page("triggers/{id}", show, _ACTIONS)]
