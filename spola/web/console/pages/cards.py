"""One queue for every kind of card, decided one at a time."""

from starlette.responses import Response

from spola.control.cards import decisions
from spola.web.console.visit import Page, Visit
from store import cards


def show(visit: Visit) -> Response:
    person = visit.person
    with visit.tx() as tx:
        queue = cards.waiting(tx, person.audiences, 50)
        card = decisions.find(tx, person, visit.id) if "id" in visit.request.path_params else next(iter(queue), None)
        history = cards.history(tx, card.id) if card else []
        others = cards.not_waiting(tx, person.audiences, 10)
    ids = [item.id for item in queue]
    following = ids[(ids.index(card.id) + 1) % len(ids)] if card and card.id in ids and len(ids) > 1 else None
    visit.space = card.proposal.get("repo") if card else None
    return visit.page("cards.html", queue=queue, card=card, history=history, others=others, following=following)


def decide(visit: Visit) -> Response:
    """The address names the card, so a decision is always about the one that was on the page."""
    with visit.tx() as tx:
        card = decisions.decide(tx, visit.front.config, visit.person, visit.id, visit.typed("choice"))
    if card.state in cards.OPEN:
        return visit.done(card.note or "")
    return visit.done(f"{card.state.capitalize()}: {card.title[:120]}. {card.note or ''}", visit.url("cards"))


PAGES = [Page("cards", show), Page("cards/{id}", show, {"decide": decide})]
