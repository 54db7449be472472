"""Prometheus metrics. They are read from the store, so every edge gives the same figures for all processes and hosts."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spola.control import health
from store import cards, spend, workspaces
from store.coordination import heartbeats
from store.database import Database, StoreDown, Tx
from store.reports import status, usage

# Each metric's name, the field of a day's use that it reports, and its help.
_MODEL_METRICS = (
    ("model_calls_total", "calls", "Model calls"),
    ("model_call_seconds_total", "seconds", "Time spent in model calls"),
    ("model_input_tokens_total", "input_tokens", "Tokens sent, cached ones included,"),
    ("model_cached_tokens_total", "cached_tokens", "Tokens read from the prompt cache"),
    ("model_output_tokens_total", "output_tokens", "Tokens received"),
    ("model_cost_dollars_total", "cost", "The cost of the calls whose price is known"),
)


class StoreCollector(Collector):
    """The daemon's health, and one workspace's figures. With no workspace, it says only that PostgreSQL is down."""

    def __init__(self, database: Database, workspace: str | None) -> None:
        self._database, self._workspace = database, workspace

    def collect(self) -> Iterator[Metric]:
        """With PostgreSQL down, that is all it says: a zero elsewhere would read as an empty queue."""
        found: list[Metric] = []
        if self._workspace:
            with suppress(StoreDown), self._database.tx(self._workspace) as tx:
                found = [*_of_the_daemon(tx), *_of_the_workspace(tx)]
        yield GaugeMetricFamily("spola_store_up", "1 while PostgreSQL answers.", bool(found))
        yield from found


def _of_the_daemon(tx: Tx) -> Iterator[Metric]:
    alive = heartbeats.alive(tx)
    yield GaugeMetricFamily("spola_healthy", "1 while /healthz answers 200.", not health.problems(tx))
    healthy = GaugeMetricFamily("spola_parts", "Hosts that run this role with no problem.", labels=["role"])
    for role in sorted({*health.ROLES, *(process.role for process in alive)}):
        healthy.add_metric([role], sum(process.role == role and not process.problem for process in alive))
    yield healthy
    warnings = sum(len(process.warnings) for process in alive)
    yield GaugeMetricFamily("spola_warnings", "Warnings, such as a source that cannot be read.", warnings)


def _of_the_workspace(tx: Tx) -> Iterator[Metric]:
    """A state with no row still gets a zero, so that an alert has a series to watch."""

    def metric(name: str, text: str, labels: str, rows: Iterable[tuple[Any, ...]]) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"spola_{name}", text, labels=["workspace", *labels.split()])
        for *values, number in rows:
            family.add_metric([tx.workspace, *values], float(number))
        return family

    def single(name: str, text: str, number: float | None) -> Metric:
        return metric(name, text, "", [(number or 0,)])

    triggers, unsent, counts = status.waiting_triggers(tx), status.unsent(tx), status.workers_by_state(tx)
    workers = [(state, counts.get(state, 0)) for state in ("ready", "running", "waiting", "suspended")]
    spent = zip(("day", "month"), (spend.total(tx, account).dollars for account in spend.periods()), strict=True)
    yield single("paused", "1 while the workspace is paused.", workspaces.is_paused(tx))
    yield metric("triggers_waiting", "Triggers that wait for the policy or Router.", "state", triggers.by_state.items())
    yield single("oldest_trigger_age_seconds", "How long the oldest of them has waited.", triggers.oldest_seconds)
    yield metric("workers", "Workers that have not ended. The ready ones are the queue.", "state", workers)
    yield metric("outbox_unsent", "Posts and pushes that have not left.", "state", unsent.by_state.items())
    yield single("oldest_unsent_age_seconds", "How long the oldest of them has waited.", unsent.oldest_seconds)
    yield single("cards_open", "Cards that wait for a decision.", cards.count_waiting(tx, None))
    yield metric("spend_dollars", "Charged against the period's budget, reservations included.", "period", spent)
    yield metric("triggers_total", "Triggers received since midnight UTC.", "source", status.triggers_today(tx))
    ended = status.deliveries_today(tx)
    yield metric("deliveries_total", "Outbox rows written since midnight UTC, by how they ended.", "kind state", ended)
    uses = [use for use in usage.daily(tx, datetime.now(UTC).date()) if use.model is not None]
    for name, field, text in _MODEL_METRICS:
        rows = [(use.role, use.model, getattr(use, field)) for use in uses]
        yield metric(name, f"{text} since midnight UTC.", "role model", rows)
