"""Money is reserved before each model call and settled after it, so calls in parallel cannot pass a cap together."""

from dataclasses import dataclass

from config.settings import Budget
from store import spend
from store.database import Tx

# Where a price is unknown, tokens stand in for dollars.
_TOKEN_CAPS = {"task": 5_000_000, "day": 50_000_000, "unasked": 10_000_000}


class OverBudget(Exception):
    def __init__(self, period: str, cap: str) -> None:
        super().__init__(f"the {period} budget of {cap} does not cover another model call; raise budget.{period}")
        self.period = period


@dataclass(frozen=True)
class Reservation:
    accounts: list[str]
    dollars: float
    unpriced_tokens: int


def reserve(tx: Tx, budget: Budget, task: str | None, dollars: float | None, tokens: int) -> Reservation:
    """Raises OverBudget, which must roll the transaction back. A crash leaves the reservation charged."""
    accounts = [*spend.periods(), *([f"task:{task}"] if task else [])]
    if task and tx.value("select mandate -> 'unasked' from workers where id = :id", id=task):
        accounts.append(f"unasked:{accounts[0]}")
    reservation = Reservation(accounts, dollars or 0, tokens if dollars is None else 0)
    for total in reversed(spend.charge(tx, accounts, reservation.dollars, reservation.unpriced_tokens)):
        period = total.account.partition(":")[0]
        if dollars is not None and total.dollars > (cap := getattr(budget, period)):
            raise OverBudget(period, f"${cap:g}")
        if dollars is None and period in _TOKEN_CAPS and total.unpriced_tokens > _TOKEN_CAPS[period]:
            raise OverBudget(period, f"{_TOKEN_CAPS[period]:,} tokens (set this model's price to count dollars)")
    return reservation


def settle(tx: Tx, reservation: Reservation, dollars: float | None, tokens: int) -> None:
    unpriced = tokens if dollars is None else 0
    spend.charge(tx, reservation.accounts, (dollars or 0) - reservation.dollars, unpriced - reservation.unpriced_tokens)
