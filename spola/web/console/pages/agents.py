"""The workspace's agents, and the catalogues from which more come."""

from starlette.responses import Response

from spola.control import agent_cards, agents, catalogues
from spola.web.console.visit import Page, Visit
from store.cards import Card


def listing(visit: Visit) -> Response:
    """A catalogue is fetched only when someone searches it."""
    config, person = visit.front.config, visit.person
    with visit.tx() as tx:
        found = agents.listing(tx, person)
    known = catalogues.configured(config, visit.workspace, person)
    searched = known and "q" in visit.request.query_params
    results = catalogues.search(config, visit.workspace, person, visit.query("q")) if searched else None
    return visit.page("agents.html", agents=found, catalogues=known, results=results)


def show(visit: Visit) -> Response:
    with visit.tx() as tx:
        shown = agents.show(tx, visit.person, visit.id)
    prompt = agent_cards.visible(shown.prompt)
    return visit.page("agent.html", shown=shown, asks=agent_cards.asks(shown.agent), prompt=prompt)


def _proposed(visit: Visit, card: Card | None) -> Response:
    if card is None:
        return visit.done("It is up to date.")
    return visit.done("Nothing is installed until an admin approves this.", visit.url("cards", card.id))


def install(visit: Visit) -> Response:
    front, wanted = visit.front, (visit.typed("name"), visit.typed("catalogue"))
    return _proposed(
        visit, agents.propose_install(front.database, front.config, visit.workspace, visit.person, *wanted)
    )


def update(visit: Visit) -> Response:
    front = visit.front
    return _proposed(
        visit, agents.propose_update(front.database, front.config, visit.workspace, visit.person, visit.id)
    )


def remove(visit: Visit) -> Response:
    with visit.tx() as tx:
        removed = agents.remove(tx, visit.person, visit.id)
    return visit.done(f"{removed.name} is removed.", visit.url("agents"))


PAGES = [Page("agents", listing, {"install": install}), Page("agents/{id}", show, {"update": update, "remove": remove})]
