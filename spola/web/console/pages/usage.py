"""Charts of spend, latency and cache hits."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, time, timedelta

from starlette.responses import Response

from spola.web.console import wording
from spola.web.console.charts import chart
from spola.web.console.visit import Page, Visit
from store import spend
from store.reports import usage_days
from store.reports.usage_days import Days, Use

_PERIODS = (7, 30, 90)


def show(visit: Visit) -> Response:
    span = next((days for days in _PERIODS if days == visit.number("days")), 30)
    today = datetime.now(UTC).date()
    days = [today - timedelta(days=back) for back in reversed(range(span))]
    book: Days = visit.request.app.state.days
    with visit.tx() as tx:
        daily = [book.of(tx, day) for day in days]
        dearest = usage_days.dearest(tx, visit.person, datetime.combine(days[0], time(), UTC), 8)
        day, month = (spend.total(tx, account) for account in spend.periods())
    by_role = [{use.role: use for use in uses if use.model is None} for uses in daily]
    by_model: dict[tuple[str, str], list[Use]] = defaultdict(list)
    for use in (use for uses in daily for use in uses):
        if use.model is not None:
            by_model[use.role, use.model].append(use)
    roles, labels = sorted({role for role, _ in by_model}), [f"{day.day} {day:%b}" for day in days]

    def series(measure: Callable[[Use], float]) -> dict[str, list[float | None]]:
        return {role: [measure(uses[role]) if role in uses else None for uses in by_role] for role in roles}

    everything = [use for uses in by_role for use in uses.values()]
    priced = any(use.cost for use in everything)
    tokens = series(lambda use: use.input_tokens + use.output_tokens)
    hits = series(lambda use: 100 * use.cached_tokens / max(use.input_tokens, 1))
    charts = {
        "spend": chart(
            labels, series(lambda use: use.cost) if priced else tokens, _money if priced else wording.compact, True
        ),
        "median": chart(labels, series(lambda use: use.median), _seconds, False),
        "p95": chart(labels, series(lambda use: use.p95), _seconds, False),
        "cache": chart(labels, hits, "{:.0f}%".format, False, top=100),
    }
    return visit.page(
        "usage.html", charts=charts, priced=priced, span=span, periods=_PERIODS, everything=everything, dearest=dearest,
        by_model=sorted(by_model.items()), day=day, month=month, budget=visit.front.config.settings.budget,
    )  # fmt: skip


def _money(dollars: float) -> str:
    return f"${dollars:.1g}" if 0.0001 <= dollars < 0.01 else wording.dollars(dollars).removesuffix(".00")


def _seconds(seconds: float) -> str:
    return f"{seconds:.3g} s"


PAGES = [Page("usage", show)]
