"""What an experience.yaml may hold. docs/console.md explains it, and how tasks are scored."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field, StringConstraints, field_validator

from config.tables.values import Folded, Section
from spola.web.console.experiences.theme import Theme, Whole
from store.reports.outcomes import Kind, Tally, Traits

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

    def fits(self, task: Traits) -> bool:
        wanted = (self.task, self.agent, self.merged, self.unasked)
        actual = (task.kind, task.agent, task.merged, task.unasked)
        return all(one in (None, other) for one, other in zip(wanted, actual, strict=True))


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
    def _must_rise(cls, levels: tuple[Level, ...]) -> tuple[Level, ...]:
        if levels and levels[0].points:
            raise ValueError("the first must begin at 0 points")
        for lower, higher in pairwise(levels):
            if higher.points <= lower.points:
                raise ValueError(f"{higher.name} must take more points than {lower.name}")
        return levels

    def item_for(self, task: Traits) -> Item:
        """The first item that matches, so that a task scores only once."""
        return next((item for item in self.items if item.fits(task)), None) or Item(name=self.words.worker)


@dataclass(frozen=True)
class Score:
    tasks: int
    merged: int
    points: int
    items: list[tuple[Item, int]]
    rank: int  # The level's number, from 1; 0 where there are no levels.
    level: Level | None
    next_level: Level | None
    achievements: list[tuple[Achievement, int]]  # Each with how far it has come.


def score(experience: Experience, tallies: Sequence[Tally]) -> Score:
    """No score is stored: it is worked out from the outcomes of the tasks."""
    items = Counter[Item]()
    for tally in tallies:
        items[experience.item_for(tally)] += tally.count
    points = sum(item.points * count for item, count in items.items())
    rank = sum(level.points <= points for level in experience.levels)
    return Score(
        tasks=items.total(),
        merged=sum(tally.count for tally in tallies if tally.merged),
        points=points,
        items=items.most_common(),
        rank=rank,
        level=experience.levels[rank - 1] if rank else None,
        next_level=next(iter(experience.levels[rank:]), None),
        achievements=[
            (wanted, min(wanted.count, sum(tally.count for tally in tallies if wanted.fits(tally))))
            for wanted in experience.achievements
        ],
    )
