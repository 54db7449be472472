"""Choosing an experience. It changes how the console looks, and nothing that Spola does."""

from config.settings import Workspace
from spola.control import spaces
from store.access import experience_choices
from store.access.members import Person
from store.database import Tx
from store.reports import audit


def choose(tx: Tx, person: Person, experience: str | None) -> None:
    experience_choices.choose(tx, "person", person.author, experience)


def choose_for_space(tx: Tx, person: Person, settings: Workspace, space: str, experience: str | None) -> None:
    person.require("admin", "choose a space's experience")
    space = spaces.find(tx, settings, person, space).repo
    experience_choices.choose(tx, "space", space, experience)
    audit.record(tx, person.actor, "space.experience", space, experience=experience)


def in_force(tx: Tx, person: Person, space: str | None) -> str | None:
    """A person's own choice takes precedence over the space's."""
    own = experience_choices.chosen(tx, "person", person.author)
    return own or (experience_choices.chosen(tx, "space", space) if space else None)
