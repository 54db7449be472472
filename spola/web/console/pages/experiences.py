"""Choosing an experience, and the page on which it shows what the team has done."""

from collections import defaultdict
from datetime import date

from starlette.responses import Response

from config.errors import UsageError
from spola.control import experiences
from spola.web.console import charts
from spola.web.console.experiences.definition import score
from spola.web.console.page_request import Page, PageRequest
from store.access import members
from store.reports import outcomes

_TASKS_PER_PAGE = {"ledger": 30, "quests": 24, "journal": 60, "map": 150}


def choices(request: PageRequest) -> Response:
    spaces = {repo: request.read(members.chosen_experience, "space", repo) for repo in request.repos()}
    return request.render("experiences.html", own=request.run(experiences.in_force, None), spaces=spaces)


def choose(request: PageRequest) -> Response:
    wanted, known = request.typed("experience") or None, request.catalogue.experiences
    if wanted and wanted not in known:
        raise UsageError(f"there is no experience {wanted[:80]}; there are: {', '.join(known)}")
    if space := request.typed("space"):
        request.run(experiences.choose_for_space, request.settings, space, wanted)
    else:
        request.run(experiences.choose, wanted)
    return request.redirect("Saved." if space else "")


def show_outcomes(request: PageRequest) -> Response:
    request.space = request.query("space") or None
    experience, most = request.experience, _TASKS_PER_PAGE[request.experience.view]
    tallies = request.run(outcomes.tally, request.space)
    latest = request.run(outcomes.latest, request.space, request.time("before"), most + 1)
    days: dict[date, list[outcomes.Outcome]] = defaultdict(list)
    spaces: dict[str, list[outcomes.Outcome]] = defaultdict(list)
    for task in latest[:most]:
        days[task.at.astimezone(request.zone).date()].insert(0, task)
        spaces[task.repo or ""].append(task)
    return request.render(
        f"outcomes_{experience.view}.html", experience=experience, tasks=latest[:most], days=days, repos=request.repos(),
        team=score(experience, tallies), mine=score(experience, [tally for tally in tallies if tally.mine]),
        systems={name: charts.star_system(name, found) for name, found in sorted(spaces.items())}, orbits=charts.ORBITS,
        older=latest[most - 1].at.isoformat() if len(latest) > most else None,
    )  # fmt: skip


PAGES = [Page("experiences", choices, {"choose": choose}), Page("outcomes", show_outcomes)]
