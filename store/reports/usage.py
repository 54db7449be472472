"""Where the money went, from the record of each model call."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from store.database import Tx

Grouping = Literal["task", "person", "model", "role", "day"]

_KEYS: dict[Grouping | None, str] = {
    "task": "w.id",
    "person": "coalesce(c.person, w.requester)",
    "model": "c.model",
    "role": "c.role",
    "day": "to_char(c.at, 'YYYY-MM-DD')",
    None: "cast(null as text)",
}
_NAMES: dict[Grouping | None, str] = {
    "task": "(select title from workers where id = grouped.key)",
    "person": """(select author_name from triggers where author = grouped.key and author_name <> ''
                  order by seq desc limit 1)""",
}


@dataclass(frozen=True)
class Share:
    """With no `key`, the calls that belong to no one task or person."""

    key: str | None = None
    name: str | None = None
    calls: int = 0
    input_tokens: int = 0
    cached_tokens: int = 0
    output_tokens: int = 0
    cost: float = 0
    unpriced_tokens: int = 0  # Not in `cost`, because their model's price is unknown.


def shares(tx: Tx, by: Grouping | None, start: datetime, end: datetime | None) -> list[Share]:
    """The dearest first, or days in order. Each grouping adds up to the same total."""
    return tx.all(
        Share,
        f"""select *, {_NAMES.get(by, "null")} as name from (
                select {_KEYS[by]} as key, count(*) as calls, sum(input_tokens) as input_tokens,
                       sum(cached_tokens) as cached_tokens, sum(output_tokens) as output_tokens,
                       round(cast(coalesce(sum(cost), 0) as numeric), 6) as cost,
                       coalesce(sum(input_tokens + output_tokens) filter (where cost is null), 0) as unpriced_tokens
                from model_calls c left join workers w on w.id = c.session_id
                where c.at >= :start and c.at < coalesce(cast(:end as timestamptz), 'infinity') group by 1) grouped
            order by {"" if by == "day" else "cost desc, unpriced_tokens desc,"} key""",
        start=start, end=end,
    )  # fmt: skip


def total(tx: Tx, start: datetime, end: datetime | None) -> Share:
    return next(iter(shares(tx, None, start, end)), Share())
