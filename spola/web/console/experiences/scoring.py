"""Points, levels and achievements. None is stored: each is worked out from what the tasks came to."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from spola.web.console.experiences.definition import Achievement, Experience, Item, Level
from store.reports.results import Tally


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
