"""Spend, latency and cache hits, day by day."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from ports.audience import SEEN
from store.access.people import Person
from store.database import Tx


@dataclass(frozen=True)
class Use:
    """Of one model in one role; with no model, of the whole role."""

    role: str
    model: str | None
    calls: int
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float
    unpriced_tokens: int
    seconds: float
    median: float
    p95: float


@dataclass(frozen=True)
class Task:
    id: str
    title: str
    requester_name: str
    dollars: float


class Days:
    """A call is never changed once it is recorded, so a day that is over is added up only once."""

    def __init__(self) -> None:
        self._over: dict[tuple[str, date], list[Use]] = {}

    def of(self, tx: Tx, day: date) -> list[Use]:
        if (known := self._over.get((tx.workspace, day))) is not None:
            return known
        start = datetime.combine(day, time(), UTC)
        end = start + timedelta(days=1)
        found = tx.all(
            Use,
            """select role, model, count(*) as calls, sum(input_tokens) as input_tokens, sum(seconds) as seconds,
                      sum(cached_tokens) as cached_tokens, sum(output_tokens) as output_tokens,
                      coalesce(sum(cost), 0) as cost,
                      coalesce(sum(input_tokens + output_tokens) filter (where cost is null), 0) as unpriced_tokens,
                      percentile_cont(0.5) within group (order by seconds) as median,
                      percentile_cont(0.95) within group (order by seconds) as p95
               from model_calls where at >= :start and at < :end group by role, rollup (model)""",
            start=start, end=end,
        )  # fmt: skip
        if datetime.now(UTC) > end + timedelta(minutes=10):  # A call that began before midnight may commit after it.
            self._over[tx.workspace, day] = found
        return found


def dearest(tx: Tx, person: Person, since: datetime, limit: int) -> list[Task]:
    """Tasks begun since then, each with what its whole tree has cost."""
    return tx.all(
        Task,
        f"""select w.id, w.title, w.requester_name, dollars from (
               select s.id, dollars from sessions s join spend on account = 'task:' || s.id
               where role = 'worker' and created_at >= :since and dollars > 0
                 and {SEEN} order by dollars desc limit :limit) top
           join workers w on w.id = top.id order by dollars desc""",
        audiences=person.audiences, since=since, limit=limit,
    )  # fmt: skip
