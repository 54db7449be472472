"""Money is reserved before each model call and settled after it, so calls in parallel cannot pass a cap together."""

from dataclasses import dataclass

import structlog

from config.settings import Budget
from kernel.prices import Pricing
from ports import audience
from store import outbox, spend
from store.database import Tx
from store.intake import triggers
from store.spend import Total, Usage

log = structlog.get_logger()

# Where a price is unknown, tokens stand in for dollars.
TOKEN_CAPS = {"task": 5_000_000, "day": 50_000_000, "month": 500_000_000, "unasked": 10_000_000}
_WARN_AT = 0.8
_SHORTEST_REPLY = 500
_SET_A_PRICE = "set the model's `price`, so that dollars are counted"
_DUST = 1e-9  # Dollars that rounding leaves in an account.


class OverBudget(Exception):
    def __init__(self, period: str, cap: str, remedy: str = "") -> None:
        remedy = remedy or f"raise budget.{period}"
        super().__init__(f"the {period} budget of {cap} does not cover another model call; {remedy}")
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


def _costs(price: Pricing, input_tokens: int, max_output: int, at_least: float) -> tuple[float, float]:
    """Of reading the prompt, and of the whole call at most."""
    reading, most = (price(Usage(input_tokens, 0, input_tokens, output)) for output in (0, max_output))
    surplus = max(at_least - most, 0)
    return reading + surplus, most + surplus


def reserve_ample(
    tx: Tx, budget: Budget, accounts: list[str], price: Pricing | None, input_tokens: int, max_output: int,
    at_least: float = 0,
) -> Reservation:  # fmt: skip
    """Like `reserve`, while every cap is far away. Otherwise it raises NearACap, which must roll the transaction back."""
    reading, most = _costs(price, input_tokens, max_output, at_least) if price else (at_least, at_least)
    held = Reservation(accounts, most, 0 if price else input_tokens + max_output, max_output, is_ample=True)
    for total in spend.charge(tx, accounts, held.dollars, held.unpriced_tokens):
        period, cap = _period(total), getattr(budget, _period(total))
        if total.dollars > min(cap * _WARN_AT, cap - (most - reading) * 3):
            raise NearACap
        if price is None and total.unpriced_tokens > TOKEN_CAPS[period] * _WARN_AT:
            raise NearACap
    return held


def reserve(
    tx: Tx, budget: Budget, task: str | None, price: Pricing | None, input_tokens: int, max_output: int,
    at_least: float = 0,
) -> Reservation:  # fmt: skip
    """Raises OverBudget, which must roll the transaction back. A crash leaves the reservation charged.

    Near a cap the reply is allowed less length, so that what is left can still be used, and shared.
    `at_least` is the cost that the provider reported for the call before, which no price may have foreseen.
    """
    unasked = task and tx.value("select mandate -> 'unasked' from workers where id = :id", id=task)
    accounts = accounts_of(task, bool(unasked))
    if price is None:
        for total in reversed(spend.charge(tx, accounts, at_least, input_tokens + max_output)):
            period, cap = _period(total), getattr(budget, _period(total))
            if total.unpriced_tokens > TOKEN_CAPS[period]:
                raise OverBudget(period, f"{TOKEN_CAPS[period]:,} tokens", _SET_A_PRICE)
            # An unknown price is not a price of nothing, so spent dollars stop this call too.
            if total.dollars > cap + _DUST or total.dollars - at_least > max(cap - _DUST, _DUST):
                raise OverBudget(period, f"${cap:g}")
        return Reservation(accounts, at_least, input_tokens + max_output, max_output)
    reading, most = _costs(price, input_tokens, max_output, at_least)
    tightest = min(
        spend.charge(tx, accounts, most, 0), key=lambda total: getattr(budget, _period(total)) - total.dollars
    )
    if not most:  # A free model works on past every cap.
        return Reservation(accounts, most, 0, max_output)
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
        spend.charge(tx, held.accounts, *more)
        return
    for total in spend.charge(tx, held.accounts, *more):
        period, cap = _period(total), getattr(budget, _period(total))
        if dollars and total.dollars >= cap * _WARN_AT:
            _warn(tx, total, f"${cap:g}", f"`budget.{period}` sets it", trigger_id)
        elif unpriced and total.unpriced_tokens >= TOKEN_CAPS[period] * _WARN_AT:
            _warn(tx, total, f"{TOKEN_CAPS[period]:,} tokens", _SET_A_PRICE, trigger_id)


def _warn(tx: Tx, total: Total, cap: str, remedy: str, trigger_id: str | None) -> None:
    """Once for each account and cap, to somebody of the team who asked for something."""
    about = triggers.find(tx, trigger_id) if trigger_id else None
    if about is None or about.verdict != "explicit" or audience.TEAM not in audience.visible_to(about.audience):
        return
    whose = {"task": "This task's", "day": "Today's", "month": "This month's"}.get(_period(total), "The unasked work's")
    text = f"{whose} budget of {cap} is 80% used. Work stops at the cap; {remedy}."
    if outbox.add(tx, "say", f"budget:{total.account}:{cap}", about, {"text": text}):
        log.warning("a budget is 80% used", account=total.account, cap=cap)
