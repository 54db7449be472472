"""Choosing an experience. It changes how the console looks, and nothing that Spola does."""

from config.settings import Workspace
from spola.control import spaces
from store.access import members
from store.access.members import Person
from store.database import Tx
from store.reports import audit


def choose(tx: Tx, person: Person, experience: str | None) -> None:
    members.choose_experience(tx, "person", person.author, experience)


def choose_for_space(tx: Tx, person: Person, settings: Workspace, space: str, experience: str | None) -> None:
    person.require("admin", "choose a space's experience")
    space = spaces.find(tx, settings, person, space).repo
    members.choose_experience(tx, "space", space, experience)
    audit.record(tx, person.actor, "space.experience", space, experience=experience)


def in_force(tx: Tx, person: Person, space: str | None) -> str | None:
    """A person's own choice takes precedence over the space's."""
    own = members.chosen_experience(tx, "person", person.author)
    return own or (members.chosen_experience(tx, "space", space) if space else None)
