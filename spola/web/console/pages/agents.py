"""The workspace's agents, and the catalogues from which more come."""

from starlette.responses import Response

from spola.control.knowledge import agents, catalogues
from spola.web.console.page_request import Page, PageRequest
from store.cards import Card


def listing(request: PageRequest) -> Response:
    """A catalogue is fetched only when someone searches it."""
    known = catalogues.configured(request)
    results = None
    if known and "q" in request.http.query_params:
        results = catalogues.search(request, request.query("q"))
    return request.render("agents.html", agents=request.run(agents.listing), catalogues=known, results=results)


def show(request: PageRequest) -> Response:
    shown = request.run(agents.show, request.id)
    prompt = agents.visible(shown.prompt)
    return request.render("agent.html", shown=shown, permissions=agents.permissions(shown.agent), prompt=prompt)


def _proposed(request: PageRequest, card: Card | None) -> Response:
    if card is None:
        return request.redirect("It is up to date.")
    return request.redirect("Nothing is installed until an admin approves this.", request.url("cards", card.id))


def install(request: PageRequest) -> Response:
    name, catalogue = request.typed("name"), request.typed("catalogue")
    card = agents.propose_install(request, name, catalogue)
    return _proposed(request, card)


def update(request: PageRequest) -> Response:
    card = agents.propose_update(request, request.id)
    return _proposed(request, card)


def remove(request: PageRequest) -> Response:
    removed = request.run(agents.remove, request.id)
    return request.redirect(f"{removed.name} is removed.", request.url("agents"))


PAGES = [Page("agents", listing, {"install": install}), Page("agents/{id}", show, {"update": update, "remove": remove})]
