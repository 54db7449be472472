"""What a row of the benchmark finds."""

from collections.abc import Sequence
from dataclasses import dataclass
from operator import ge, le, lt
from typing import Literal

_TESTS = {"under": lt, "at most": le, "at least": ge}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    target: tuple[Literal["under", "at most", "at least"], float] | None = None
    detail: str = ""

    @property
    def holds(self) -> bool | None:
        return _TESTS[self.target[0]](self.value, self.target[1]) if self.target else None

    def show(self, value: float) -> str:
        return (f"{value:,.0f}" if value >= 100 else f"{value:.3g}") + self.unit


def table(figures: Sequence[Figure]) -> str:
    lines = ["| | Figure | Target | Holds | Detail |", "|---|---|---|---|---|"]
    for item in figures:
        target = f"{item.target[0]} {item.show(item.target[1])}" if item.target else ""
        verdict = {True: "yes", False: "**no**", None: ""}[item.holds]
        lines.append(f"| {item.name} | {item.show(item.value)} | {target} | {verdict} | {item.detail} |")
    return "\n".join(lines)
