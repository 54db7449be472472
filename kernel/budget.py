"""Money is reserved before each model call and settled after it, so calls in parallel cannot pass a cap together."""

import math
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
    is_ample: bool = False  # Even with all of it spent, no account is near its cap.


class NearACap(Exception):
    """`reserve` must take a closer look."""


def _period(total: Total) -> str:
    return total.account.partition(":")[0]


def accounts_of(task: str | None = None, unasked: bool = False) -> list[str]:
    day, month = spend.periods()
    return [day, month, *([f"task:{task}"] if task else []), *([f"unasked:{day}"] if unasked else [])]


def _costs(price: Pricing, input_tokens: int, max_output: int) -> tuple[float, float]:
    """Of reading the prompt, and of the whole call at most."""
    return price(Usage(input_tokens, 0, input_tokens, 0)), price(Usage(input_tokens, 0, input_tokens, max_output))


def reserve_ample(
    tx: Tx, budget: Budget, accounts: list[str], price: Pricing | None, input_tokens: int, max_output: int
) -> Reservation:
    """What `reserve` does far from every cap, with no round trip. Anywhere else the commit raises NearACap."""
    periods = {account: account.partition(":")[0] for account in accounts}
    if price is None:
        held = Reservation(accounts, 0, input_tokens + max_output, max_output, is_ample=True)
        ceilings = {account: TOKEN_CAPS.get(period, math.inf) * _WARN_AT for account, period in periods.items()}
    else:
        reading, most = _costs(price, input_tokens, max_output)
        held = Reservation(accounts, most, 0, max_output, is_ample=True)
        caps = {account: getattr(budget, period) for account, period in periods.items()}
        ceilings = {account: min(cap * _WARN_AT, cap - (most - reading) * 3) for account, cap in caps.items()}
    spend.charge_unseen(tx, accounts, held.dollars, held.unpriced_tokens)
    spend.require_within(tx, "dollars" if price else "unpriced_tokens", ceilings, NearACap())
    return held


def reserve(
    tx: Tx, budget: Budget, task: str | None, price: Pricing | None, input_tokens: int, max_output: int
) -> Reservation:
    """Raises OverBudget, which must roll the transaction back. A crash leaves the reservation charged.

    Near a cap the reply is allowed less length, so that what is left can still be used, and shared.
    """
    unasked = task and tx.value("select mandate -> 'unasked' from workers where id = :id", id=task)
    accounts = accounts_of(task, bool(unasked))
    if price is None:
        for total in reversed(spend.charge(tx, accounts, 0, input_tokens + max_output)):
            if total.unpriced_tokens > (tokens := TOKEN_CAPS.get(_period(total), total.unpriced_tokens)):
                raise OverBudget(_period(total), f"{tokens:,} tokens (set this model's price to count dollars)")
        return Reservation(accounts, 0, input_tokens + max_output, max_output)
    reading, most = _costs(price, input_tokens, max_output)
    tightest = min(
        spend.charge(tx, accounts, most, 0), key=lambda total: getattr(budget, _period(total)) - total.dollars
    )
    cap = getattr(budget, _period(tightest))
    left, writing = cap - tightest.dollars + most - reading, most - reading
    if left >= writing * 4:
        return Reservation(accounts, most, 0, max_output)
    allowed = max(int(max_output * left / 4 / writing), min(_SHORTEST_REPLY, max_output)) if writing else 0
    if left < writing * allowed / max_output:
        raise OverBudget(_period(tightest), f"${cap:g}")
    dollars = reading + writing * allowed / max_output
    spend.charge(tx, accounts, dollars - most, 0)
    return Reservation(accounts, dollars, 0, allowed)


def settle(
    tx: Tx, budget: Budget, held: Reservation, dollars: float | None, tokens: int, trigger_id: str | None
) -> None:
    """Warns the thread of `trigger_id` when an account passes 80% of its cap."""
    unpriced = tokens if dollars is None else 0
    more = ((dollars or 0) - held.dollars, unpriced - held.unpriced_tokens)
    if held.is_ample and max(more) <= 0:
        spend.charge_unseen(tx, held.accounts, *more)
        return
    for total in spend.charge(tx, held.accounts, *more):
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
