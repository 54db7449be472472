"""The review queue."""

from pydantic import Field

from kernel.spill import clip
from spola.control.access import mcp_access
from spola.control.access.mcp_access import Credential
from spola.control.cards import decisions
from spola.web.front import Front
from spola.web.mcp.tools.base import Call, Id, Json, ReadingSession, Session
from store import cards
from store.access.members import Forbidden, Person
from store.cards import Card
from work import people

# The caller is a model, even with a member's key, so it may decide only these kinds.
_DECIDABLE = ("fact", "finding")
_LONGEST_CONTENT = 40_000


def _line(card: Card) -> Json:
    line: Json = {"id": card.id, "kind": card.kind, "state": card.state, "title": card.title}
    return line | ({"note": card.note} if card.note else {})


def _may_read(person: Person, card: Card) -> bool:
    """Cards about the memory are for all who share it. The others show a space's code or the team's messages."""
    return card.kind in _DECIDABLE or people.confined(person).sees(card.audience)


class ListCards(Call):
    """List the proposed changes that wait for a decision, oldest first."""

    name = "list_cards"

    session: ReadingSession = None

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.reading(front.database, credential, self.session) as (tx, person):
            return {"cards": [_line(card) for card in cards.waiting(tx, person.audiences) if _may_read(person, card)]}


class ShowCard(Call):
    """Show what a card proposes, and the actions that decide it."""

    name = "show_card"

    id: Id
    session: ReadingSession = None

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.reading(front.database, credential, self.session) as (tx, person):
            card = decisions.find(tx, person, self.id)
        if not _may_read(person, card):
            raise Forbidden(f"this key reaches only its own tasks, and {card.id} is not of those")
        content = clip(card.content, _LONGEST_CONTENT)
        return _line(card) | {"content": content, "actions": card.actions, "previews": card.choices}


class DecideCard(Call):
    """Decide a card of the kind `fact` or `finding`, as your user wishes. Every other kind takes a person, in chat,
    the console or the terminal."""

    name = "decide_card"
    effect = "destroys"

    session: Session
    id: Id
    action: Id = Field(description="`approve`, `reject`, or another of the actions that show_card gives")

    def run(self, front: Front, credential: Credential) -> Json:
        with mcp_access.writing(front.database, credential, self.session) as write:
            card = decisions.find(write.tx, write.person, self.id)
            if card.kind not in _DECIDABLE:
                raise Forbidden(
                    f"only a person can decide a card of the kind {card.kind}: in chat, the console or with `spola cards`"
                )
            decided = decisions.decide(write.tx, front.config, write.person, card.id, self.action)
            write.audit(self.name, card.id)
        return _line(decided)
