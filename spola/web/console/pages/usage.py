"""Charts of spend, latency and cache hits."""

from collections import defaultdict
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from starlette.responses import Response

from spola.web.console.charts import chart
from spola.web.console.page_request import Page, PageRequest
from spola.web.console.rendering import compact, dollars
from store import spend
from store.reports import usage
from store.reports.usage import DailyUse

_PERIODS = (7, 30, 90)


def show(request: PageRequest) -> Response:
    span = next((days for days in _PERIODS if days == request.number("days")), 30)
    today = datetime.now(UTC).date()
    days = [today - timedelta(days=back) for back in reversed(range(span))]
    uses, costliest = request.read(usage.daily, days[0]), request.run(usage.costliest_tasks, days[0], 8)
    day, month = (request.read(spend.total, account) for account in spend.periods())
    by_role = {(use.role, use.day): use for use in uses if use.model is None}
    by_model = defaultdict(list)
    for use in uses:
        if use.model is not None:
            by_model[use.role, use.model].append(use)
    roles, labels = sorted({role for role, _ in by_role}), [f"{day.day} {day:%b}" for day in days]

    def series(measure: Callable[[DailyUse], float]) -> dict[str, list[float | None]]:
        return {
            role: [measure(by_role[role, day]) if (role, day) in by_role else None for day in days] for role in roles
        }

    priced = any(use.cost for use in uses)
    spent = series(lambda use: use.cost if priced else use.input_tokens + use.output_tokens)
    hits = series(lambda use: 100 * use.cached_tokens / max(use.input_tokens, 1))
    charts = {
        "spend": chart(labels, spent, _money if priced else compact, stacked=True),
        "median": chart(labels, series(lambda use: use.median), "{:.3g} s".format, stacked=False),
        "p95": chart(labels, series(lambda use: use.p95), "{:.3g} s".format, stacked=False),
        "cache": chart(labels, hits, "{:.0f}%".format, stacked=False, top=100),
    }
    return request.render(
        "usage.html", charts=charts, priced=priced, span=span, periods=_PERIODS, everything=list(by_role.values()),
        costliest=costliest, by_model=sorted(by_model.items()), day=day, month=month,
    )  # fmt: skip


def _money(amount: float) -> str:
    return f"${amount:.1g}" if 0.0001 <= amount < 0.01 else dollars(amount).removesuffix(".00")


PAGES = [Page("usage", show)]
