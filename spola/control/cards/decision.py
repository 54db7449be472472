"""What the handler of a kind of card is given, and what it gives back."""

from dataclasses import dataclass

from config.load import Config
from config.settings import Workspace
from store.access.members import Person
from store.cards import Card, State
from store.database import Tx

# The card's new state, and a note for people. To refuse, a handler raises a SpolaError, and nothing changes.
Result = tuple[State, str | None]


@dataclass(frozen=True)
class Decision:
    tx: Tx
    config: Config
    card: Card
    action: str  # One of the card's actions.
    by: Person

    @property
    def approved(self) -> bool:
        return self.action != "reject"

    @property
    def settings(self) -> Workspace:
        return self.config.settings.workspaces[self.tx.workspace]
