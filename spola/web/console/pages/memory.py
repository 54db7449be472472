"""Knowledge with its sources, initiatives, the briefing and the versions of each prompt."""

import difflib

from starlette.responses import Response

from memory import evolve
from spola.control.knowledge import initiatives as initiative_cases
from spola.control.knowledge import memory, prompts
from spola.web.console.visit import Page, Visit
from store.knowledge import briefings, facts, initiatives
from store.reports import funnel, overview

_A_PAGE = 40


def knowledge(visit: Visit) -> Response:
    person, skipped, shortfall = visit.person, visit.number("skip") or 0, None
    if words := visit.query("q"):
        answer = memory.search(visit.front.database, visit.front.search, {visit.workspace: person}, words, 20)
        rows, shortfall = answer.rows, answer.shortfall
    else:
        with visit.tx() as tx:
            rows = [
                memory.row(visit.workspace, fact) for fact in facts.latest(tx, person.audiences, _A_PAGE + 1, skipped)
            ]
    older = skipped + _A_PAGE if len(rows) > _A_PAGE else None
    return visit.page("knowledge.html", facts=rows[:_A_PAGE], shortfall=shortfall, older=older)


def remember(visit: Visit) -> Response:
    with visit.tx() as tx:
        memory.remember(tx, visit.front.search, visit.person, visit.typed("text"), "console")
    return visit.done("Remembered, for the whole team.", visit.url("memory"))


def fact(visit: Visit) -> Response:
    with visit.tx() as tx:
        found = memory.find(tx, visit.person, visit.id)
        earlier = memory.history(tx, visit.person, found)
        sources = funnel.passages(tx, visit.person, list(found.trigger_ids))
    return visit.page("fact.html", fact=found, earlier=earlier, sources=list(sources.values()))


def correct(visit: Visit) -> Response:
    with visit.tx() as tx:
        old = memory.find(tx, visit.person, visit.id)
        new = memory.remember(
            tx,
            visit.front.search,
            visit.person,
            visit.typed("text"),
            "console",
            old.audience,
            old.initiative_id,
            old.id,
        )
    return visit.done("It was the same already." if new.id == old.id else "Corrected.", visit.url("facts", new.id))


def forget(visit: Visit) -> Response:
    with visit.tx() as tx:
        memory.forget(tx, visit.person, visit.id)
    return visit.done("Forgotten.", visit.url("memory"))


def efforts(visit: Visit) -> Response:
    with visit.tx() as tx:
        found = initiatives.every(tx, visit.person.audiences, closed=True, limit=200)
    return visit.page("initiatives.html", initiatives=found)


def open_initiative(visit: Visit) -> Response:
    with visit.tx() as tx:
        opened = initiative_cases.open_(tx, visit.person, visit.typed("name"))
    return visit.done("Opened.", visit.url("initiatives", opened.id))


def initiative(visit: Visit) -> Response:
    with visit.tx() as tx:
        found = initiatives.get(tx, visit.id, visit.person.audiences)
        decided = facts.of_initiative(tx, found.id, visit.person.audiences)
        workers = overview.listed(tx, visit.person, 20, initiative=found.id)
    return visit.page("initiative.html", initiative=found, facts=decided, workers=workers)


def update_initiative(visit: Visit) -> Response:
    closed = [visit.typed("closed")] if visit.typed("closed") else []
    with visit.tx() as tx:
        initiative_cases.update(tx, visit.person, visit.id, visit.form.get("status"), [visit.typed("loop")], closed)
    return visit.done("Updated.")


def close_initiative(visit: Visit) -> Response:
    with visit.tx() as tx:
        initiative_cases.close(tx, visit.person, visit.id)
    return visit.done("Closed. Its facts stay in force.")


def briefing(visit: Visit) -> Response:
    with visit.tx() as tx:
        latest = briefings.latest(tx)
    return visit.page("briefing.html", briefing=latest)


def prompt(visit: Visit) -> Response:
    with visit.tx() as tx:
        names = evolve.names(tx)
        name = visit.id if "id" in visit.request.path_params else names[0]
        versions = prompts.versions(tx, name)
        shown = prompts.version(tx, name, visit.number("version"))
    before = versions[max(shown.version - 1, 0)]
    change = difflib.unified_diff(
        before.text.splitlines(), shown.text.splitlines(), f"Since version {before.version}", "", lineterm="", n=1
    )
    return visit.page("prompt.html", names=names, versions=versions[::-1], shown=shown, change="\n".join(change))


def roll_back(visit: Visit) -> Response:
    with visit.tx() as tx:
        latest = prompts.roll_back(tx, visit.person, visit.id, visit.number("version") or 0)
    return visit.done(f"It is in force again, as version {latest.version}.", visit.url("prompts", latest.name))


PAGES = [
    Page("memory", knowledge, {"remember": remember}),
    Page("facts/{id}", fact, {"correct": correct, "forget": forget}),
    Page("initiatives", efforts, {"open": open_initiative}),
    Page(
        "initiatives/{id}",
        initiative,
        {"update": update_initiative, "close": close_initiative, "open": open_initiative},
    ),
    Page("briefing", briefing),
    Page("prompts", prompt),
    Page("prompts/{id}", prompt, {"roll-back": roll_back}),
]
