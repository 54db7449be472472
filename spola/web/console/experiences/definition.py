"""What an experience.yaml may hold. docs/console.md explains it."""

from itertools import pairwise
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from config.section import Section
from config.values import Folded
from spola.web.console.experiences.theme import Theme, Whole
from store.reports.results import Kind, Traits

Word = Annotated[str, StringConstraints(min_length=1, max_length=40)]
Sentence = Annotated[str, StringConstraints(max_length=200), BeforeValidator(lambda text: "" if text is None else text)]
Icon = Annotated[str, StringConstraints(min_length=1, max_length=8)]
Points = Annotated[Whole, Field(le=10**9)]


class Words(Section):
    now: Word = "Now"
    chat: Word = "Chat"
    worker: Word = "Worker"
    workers: Word = "Workers"
    triggers: Word = "Triggers"
    cards: Word = "Cards"
    memory: Word = "Memory"
    spaces: Word = "Spaces"
    agents: Word = "Agents"
    schedules: Word = "Schedules"
    usage: Word = "Usage"
    record: Word = "Outcomes"
    needs_you: Word = "Needs you"
    under_way: Word = "Under way"
    points: Word = "points"
    level: Word = "Level"
    achievements: Word = "Achievements"
    ready: Word = "ready"
    running: Word = "running"
    waiting: Word = "waiting"
    suspended: Word = "suspended"
    done: Word = "done"
    failed: Word = "failed"
    stopped: Word = "stopped"


class Match(Section):
    """A key that is left out fits every task."""

    task: Annotated[Kind, Folded] | None = None
    agent: Annotated[Word, Folded] | None = None
    merged: bool | None = None
    unasked: bool | None = None

    def fits(self, deed: Traits) -> bool:
        pairs = (
            (self.task, deed.kind),
            (self.agent, deed.agent),
            (self.merged, deed.merged),
            (self.unasked, deed.unasked),
        )
        return all(wanted in (None, actual) for wanted, actual in pairs)


class Item(Match):
    name: Word
    icon: Icon = "●"
    points: Points = 0


class Level(Section):
    name: Word
    points: Points


class Achievement(Match):
    name: Word
    description: Sentence = ""
    icon: Icon = "★"
    count: Annotated[Points, Field(ge=1)] = 1


class Experience(Section):
    name: Word
    description: Sentence = ""
    view: Annotated[Literal["ledger", "quests", "journal", "map"], Folded] = "ledger"
    theme: Theme = Theme()
    words: Words = Words()
    items: tuple[Item, ...] = ()
    levels: tuple[Level, ...] = ()
    achievements: tuple[Achievement, ...] = ()

    @field_validator("levels")
    @classmethod
    def _rise(cls, levels: tuple[Level, ...]) -> tuple[Level, ...]:
        if levels and levels[0].points:
            raise ValueError("the first must begin at 0 points")
        for lower, higher in pairwise(levels):
            if higher.points <= lower.points:
                raise ValueError(f"{higher.name} must take more points than {lower.name}")
        return levels

    def item_for(self, deed: Traits) -> Item:
        """The first that fits, so a task is one item and earns once."""
        return next((item for item in self.items if item.fits(deed)), None) or Item(name=self.words.worker)
