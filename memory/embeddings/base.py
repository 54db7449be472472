"""What every embedder takes, gives and raises."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from config.errors import SpolaError


class Unavailable(SpolaError):
    """No vectors are to be had now. The message says why."""


class Loading(Unavailable):
    """It passes by itself."""


@dataclass(frozen=True)
class Vectors:
    model: str  # The same only for vectors that may be compared.
    rows: list[list[float]]  # Each of length 1.
    seam: int = 0  # Of a pair of models, where the second one's numbers begin. The two parts are equally long.


class Embedder(Protocol):
    def embed(self, texts: Sequence[str], patience: float, workspace: str | None, questions: bool = False) -> Vectors:
        """`workspace` pays, where there is something to pay. Somebody waits for `questions`, so less of them may be read."""


def checked(model: str, rows: Sequence[Sequence[float]], count: int, seam: int = 0) -> Vectors:
    try:
        lengths = [math.hypot(*row) for row in rows]
    except (TypeError, OverflowError):
        lengths = []
    if len(lengths) != count or not all(0 < length < math.inf for length in lengths) or len(set(map(len, rows))) != 1:
        raise Unavailable("the embedding model did not give one vector of numbers for each text")
    unit = [[value / length for value in row] for row, length in zip(rows, lengths, strict=True)]
    return Vectors(f"{model} {len(unit[0])}", unit, seam)
