"""Choosing an experience, and the page on which it tells what the team has done."""

from collections import defaultdict
from datetime import date

from starlette.responses import Response

from config.errors import UsageError
from spola.control import experiences
from spola.web.console import charts
from spola.web.console.experiences.scoring import score
from spola.web.console.visit import Page, Visit
from store.access import experience_choices
from store.reports import results
from store.reports.results import Deed

_A_PAGE = {"ledger": 30, "quests": 24, "journal": 60, "map": 150}


def choices(visit: Visit) -> Response:
    repos = visit.repos()
    with visit.tx() as tx:
        own = experiences.in_force(tx, visit.person, None)
        spaces = {repo: experience_choices.chosen(tx, "space", repo) for repo in repos}
    return visit.page("experiences.html", own=own, spaces=spaces)


def choose(visit: Visit) -> Response:
    wanted = visit.typed("experience") or None
    if wanted and wanted not in visit.shelf.experiences:
        raise UsageError(f"there is no experience {wanted[:80]}; there are: {', '.join(visit.shelf.experiences)}")
    with visit.tx() as tx:
        if space := visit.typed("space"):
            experiences.choose_for_space(tx, visit.settings, visit.person, space, wanted)
        else:
            experiences.choose(tx, visit.person, wanted)
    return visit.done("Saved." if space else "")


def record(visit: Visit) -> Response:
    visit.space = visit.query("space") or None
    experience = visit.experience
    most = _A_PAGE[experience.view]
    with visit.tx() as tx:
        tallies = results.tally(tx, visit.person, visit.space)
        latest = results.latest(tx, visit.person, visit.space, visit.moment("before"), most + 1)
    days: dict[date, list[Deed]] = defaultdict(list)
    spaces: dict[str, list[Deed]] = defaultdict(list)
    for deed in latest[:most]:
        days[deed.at.astimezone(visit.zone).date()].insert(0, deed)
        spaces[deed.repo or ""].append(deed)
    return visit.page(
        f"record_{experience.view}.html", experience=experience, deeds=latest[:most], days=days, repos=visit.repos(),
        team=score(experience, tallies), mine=score(experience, [tally for tally in tallies if tally.mine]),
        systems={name: charts.system(name, found) for name, found in sorted(spaces.items())}, orbits=charts.ORBITS,
        older=latest[most - 1].at.isoformat() if len(latest) > most else None,
    )  # fmt: skip


PAGES = [Page("experiences", choices, {"choose": choose}), Page("outcomes", record)]
