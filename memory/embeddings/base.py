"""What every embedder takes, returns and raises."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Protocol

from config.errors import SpolaError


class Unavailable(SpolaError):
    """Texts cannot be embedded at the moment. The message says why."""


@dataclass(frozen=True)
class Vectors:
    model: str  # The same only for vectors that may be compared.
    rows: list[list[float]]  # Each of length 1.


class Embedder(Protocol):
    def embed(self, texts: Sequence[str], workspace: str | None) -> Vectors:
        """The cost, if there is one, counts against the budget of `workspace`."""


def checked(model: str, rows: Sequence[Sequence[float]], count: int) -> Vectors:
    """Scales each row to length 1. Raises Unavailable unless they are `count` vectors of one size."""
    try:
        lengths = [math.hypot(*row) for row in rows]
    except (TypeError, OverflowError):
        lengths = []
    if len(lengths) != count or not all(0 < length < math.inf for length in lengths) or len(set(map(len, rows))) != 1:
        raise Unavailable("the embedding model did not give one vector of numbers for each text")
    unit = [[value / length for value in row] for row, length in zip(rows, lengths, strict=True)]
    return Vectors(f"{model} {len(unit[0])}", unit)


def joined(parts: Sequence[Vectors]) -> Vectors:
    """Concatenates several models' vectors, so that a cosine is the mean of the models' cosines."""
    rows = [list(chain(*pieces)) for pieces in zip(*(part.rows for part in parts), strict=True)]
    return checked(" ".join(part.model for part in parts), rows, len(rows))
