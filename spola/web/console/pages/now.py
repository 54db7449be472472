"""Now: what needs me, who is at work, and how each part stands."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

from starlette.responses import Response

from spola.control import health
from spola.control.tasks import steering
from spola.web.console import signing_in
from spola.web.console.experiences.scoring import score
from spola.web.console.visit import Page, Visit
from store import cards
from store.reports import overview, results
from store.reports.overview import Glance

_MOST_LIVE = 60


def forest(found: Sequence[Glance]) -> dict[str | None, list[Glance]]:
    """Each one's children. Under None stand those whose parent is not among them."""
    known = {worker.id: worker for worker in found}
    branches: dict[str | None, list[Glance]] = defaultdict(list)
    for worker in known.values():
        branches[worker.parent if worker.parent in known else None].append(worker)
    return branches


def show(visit: Visit) -> Response:
    person, experience = visit.person, visit.experience
    with visit.tx() as tx:
        live = overview.live(tx, person, _MOST_LIVE)
        tree = forest([*live, *overview.children(tx, person, [worker.id for worker in live], _MOST_LIVE)])
        seen, hidden = overview.count_live(tx, person)
        to_decide = [card for card in cards.waiting(tx, person.audiences, 30) if person.has(card.role)]
        needing, ended = overview.needing(tx, person, 6), overview.listed(tx, person, 5, state="ended")
        team = score(experience, results.tally(tx, person, None)) if experience.levels else None
        status = health.status(tx)
    return visit.page(
        "now.html", tree=tree, live=seen, more=seen - len(live), hidden=hidden, cards=to_decide, needing=needing,
        ended=ended, team=team, status=status, budget=visit.front.config.settings.budget,
    )  # fmt: skip


def _set_paused(paused: bool, visit: Visit) -> Response:
    with visit.tx() as tx:
        steering.set_paused(tx, visit.person, paused)
    return visit.done("" if paused else "Resumed.")


PAGES = [
    Page(
        "",
        show,
        {"pause": partial(_set_paused, True), "resume": partial(_set_paused, False), "sign-out": signing_in.leave},
    )
]
