"""Money is reserved before each model call and settled after it, so calls in parallel cannot pass a cap together."""

from dataclasses import dataclass

import structlog

from config.settings import Budget
from kernel.prices import Pricing
from store import audience, outbox, spend, triggers
from store.database import Tx
from store.spend import Total, Usage

log = structlog.get_logger()

# Where a price is unknown, tokens stand in for dollars.
TOKEN_CAPS = {"task": 5_000_000, "day": 50_000_000, "unasked": 10_000_000}
_WARN_AT = 0.8
_SHORTEST_REPLY = 500


class OverBudget(Exception):
    def __init__(self, period: str, cap: str) -> None:
        super().__init__(f"the {period} budget of {cap} does not cover another model call; raise budget.{period}")
        self.period = period


@dataclass(frozen=True)
class Reservation:
    accounts: list[str]
    dollars: float
    unpriced_tokens: int
    max_output: int


def _period(total: Total) -> str:
    return total.account.partition(":")[0]


def reserve(
    tx: Tx, budget: Budget, task: str | None, price: Pricing | None, input_tokens: int, max_output: int
) -> Reservation:
    """Raises OverBudget, with nothing charged. A crash leaves the reservation charged.

    Near a cap the reply is allowed less length, so that what is left can still be used, and shared.
    """
    accounts = [*spend.periods(), *([f"task:{task}"] if task else [])]
    if task and tx.value("select mandate -> 'unasked' from workers where id = :id", id=task):
        accounts.append(f"unasked:{accounts[0]}")
    if price is None:
        for total in reversed(spend.charge(tx, accounts, 0, input_tokens + max_output)):
            if total.unpriced_tokens > (tokens := TOKEN_CAPS.get(_period(total), total.unpriced_tokens)):
                spend.charge(tx, accounts, 0, -input_tokens - max_output)
                raise OverBudget(_period(total), f"{tokens:,} tokens (set this model's price to count dollars)")
        return Reservation(accounts, 0, input_tokens + max_output, max_output)
    reading, most = (price(Usage(input_tokens, 0, input_tokens, output)) for output in (0, max_output))
    tightest = min(
        spend.charge(tx, accounts, most, 0), key=lambda total: getattr(budget, _period(total)) - total.dollars
    )
    cap = getattr(budget, _period(tightest))
    left, writing = cap - tightest.dollars + most - reading, most - reading
    if left >= writing * 4:
        return Reservation(accounts, most, 0, max_output)
    allowed = max(int(max_output * left / 4 / writing), min(_SHORTEST_REPLY, max_output)) if writing else 0
    if left < writing * allowed / max_output:
        spend.charge(tx, accounts, -most, 0)
        raise OverBudget(_period(tightest), f"${cap:g}")
    dollars = reading + writing * allowed / max_output
    spend.charge(tx, accounts, dollars - most, 0)
    return Reservation(accounts, dollars, 0, allowed)


def settle(
    tx: Tx, budget: Budget, held: Reservation, dollars: float | None, tokens: int, trigger_id: str | None
) -> None:
    """Warns the thread of `trigger_id` when an account passes 80% of its cap."""
    unpriced = tokens if dollars is None else 0
    for total in spend.charge(tx, held.accounts, (dollars or 0) - held.dollars, unpriced - held.unpriced_tokens):
        period, cap = _period(total), getattr(budget, _period(total))
        if dollars and total.dollars >= cap * _WARN_AT:
            _warn(tx, total, f"${cap:g}", trigger_id)
        elif unpriced and period in TOKEN_CAPS and total.unpriced_tokens >= TOKEN_CAPS[period] * _WARN_AT:
            _warn(tx, total, f"{TOKEN_CAPS[period]:,} tokens", trigger_id)


def _warn(tx: Tx, total: Total, cap: str, trigger_id: str | None) -> None:
    """Once for each account and cap, to somebody of the team who asked for something."""
    about = triggers.find(tx, trigger_id) if trigger_id else None
    if about is None or about.verdict != "explicit" or audience.TEAM not in audience.visible_to(about.audience):
        return
    whose = {"task": "This task's", "day": "Today's", "month": "This month's"}.get(_period(total), "The unasked work's")
    text = f"{whose} budget of {cap} is 80% used. Work stops at the cap; `budget.{_period(total)}` sets it."
    if outbox.add(tx, "say", f"budget:{total.account}:{cap}", about, {"text": text}):
        log.warning("a budget is 80% used", account=total.account, cap=cap)
