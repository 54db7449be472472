"""The geometry of the charts. Positions are percentages, so a chart fits any width while its text keeps its size."""

import math
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from store.reports.outcomes import Outcome


@dataclass(frozen=True)
class Mark:
    series: str
    x: float
    y: float
    height: float
    title: str
    joined: "Mark | None"  # The point before it on its line.


@dataclass(frozen=True)
class Chart:
    marks: list[Mark]
    slot: float  # The width that each label has.
    ticks: list[tuple[float, str]]
    labels: list[str]
    legend: list[str]
    stacked: bool


def _ceiling(most: float) -> float:
    if most <= 0:
        return 1
    power = 10.0 ** math.floor(math.log10(most))
    return next(step * power for step in (1, 2, 4, 6, 8, 10, 20) if step * power >= most)


def chart(
    labels: list[str], series: Mapping[str, Sequence[float | None]], show: Callable[[float], str], stacked: bool,
    top: float | None = None,
) -> Chart:  # fmt: skip
    """Bars on top of each other, or else lines. A line has a gap where there is no value."""
    columns = [[value or 0 for value in column] for column in zip(*series.values(), strict=True)]
    top = top or _ceiling(max((sum(column) if stacked else max(column) for column in columns), default=0))
    slot, floors, marks = 100 / len(labels), [0.0] * len(labels), list[Mark]()
    for name, values in series.items():
        last = None
        for index, value in enumerate(values):
            if value is None:
                last = None
                continue
            height = value / top * 100
            floors[index] = height + (floors[index] if stacked else 0)
            title = f"{labels[index]}, {name}: {show(value)}"
            last = Mark(name, (index + 0.5) * slot, 100 - floors[index], height, title, last)
            marks.append(last)
    ticks = [(100 - share * 100, show(top * share)) for share in (1, 0.5, 0)]
    return Chart(marks, slot, ticks, labels, list(series), stacked)


@dataclass(frozen=True)
class Planet:
    task: Outcome
    x: float
    y: float


ORBITS = ((46, 6), (76, 10), (106, 14), (136, 18))  # Each one's radius, and its places.


def star_system(name: str, tasks: Sequence[Outcome]) -> list[Planet]:
    """The newest tasks get the innermost orbits. Tasks that do not fit are left out."""
    turn = zlib.crc32(name.encode()) % 360
    places = [
        (radius, math.radians(turn + radius * 7 + 360 * place / count))
        for radius, count in ORBITS
        for place in range(count)
    ]
    stride = max(1, min(5, len(places) // max(len(tasks), 1)))
    return [
        Planet(task, radius * math.cos(angle), radius * math.sin(angle))
        for task, (radius, angle) in zip(tasks, places[::stride], strict=False)
    ]
