"""Prometheus metrics. They are read from the store, so every edge gives the same figures for all processes and hosts."""

from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from spola.control import health
from store import cards
from store.coordination import heartbeats
from store.database import Database, StoreDown


@dataclass(frozen=True)
class _Reading:
    """`sql` gives the labels, then the value. It reads open rows or today's, never the history."""

    name: str
    help: str
    labels: tuple[str, ...]
    sql: str


def _by_state(table: str, states: str, where: str = "true") -> str:
    """With a nought for each state that has no row, so that an alert has a series to watch."""
    return f"""select state, count(id) from unnest(array[{states}]) state
               left join (select state, id from {table} where state in ({states}) and {where}) found using (state)
               group by state"""


_UNSENT = "'held', 'pending', 'sending'"
_TODAY = "date_trunc('day', now())"
_CALLS = f"from model_calls where at >= {_TODAY} group by role, model"
_MODEL = ("role", "model")
_WORKER = "role = 'worker'"

_READINGS = (
    _Reading("paused", "1 while the workspace is paused.", (), "select cast(paused as int) from workspaces"),
    _Reading(
        "triggers_waiting", "Triggers that wait for the policy or the Router.", ("state",),
        # Apart, because each has an index of its own.
        _by_state("triggers", "'new', 'queued'") + " union all " + _by_state("triggers", "'triage'"),
    ),
    _Reading(
        "oldest_trigger_age_seconds", "How long the oldest of them has waited.", (),
        # Adding nothing keeps the planner from walking the index of all times in search of an open row.
        """select extract(epoch from now() - least(
               (select min(received_at + '0') from triggers where state in ('new', 'queued')),
               (select min(received_at + '0') from triggers where state = 'triage'), now()))""",
    ),
    _Reading(
        "workers", "Workers that have not ended. The ready ones are the queue.", ("state",),
        _by_state("sessions", "'ready', 'running'", _WORKER)
        + " union all " + _by_state("sessions", "'waiting', 'suspended'", _WORKER),
    ),
    _Reading("outbox_unsent", "Posts and pushes that have not left.", ("state",), _by_state("outbox", _UNSENT)),
    _Reading(
        "oldest_unsent_age_seconds", "How long the oldest of them has waited.", (),
        f"select extract(epoch from now() - least(min(created_at + '0'), now())) from outbox where state in ({_UNSENT})",
    ),
    _Reading("cards_open", "Cards that wait for a decision.", (), f"select count(*) from cards where {cards.DECIDABLE}"),
    _Reading(
        "spend_dollars", "Charged against the day's and the month's budget, reservations included.", ("period",),
        """select period, coalesce(dollars, 0) from (values ('day', 'YYYY-MM-DD'), ('month', 'YYYY-MM')) p (period, form)
           left join spend on account = period || ':' || to_char(now(), form)""",
    ),
    _Reading(
        "triggers_total", "Triggers received since midnight UTC.", ("source",),
        f"select source, count(*) from triggers where received_at >= {_TODAY} group by source",
    ),
    _Reading(
        "deliveries_total", "Outbox rows written since midnight UTC, by how they ended.", ("kind", "state"),
        f"select kind, state, count(*) from outbox where created_at >= {_TODAY} and state not in ({_UNSENT}) group by 1, 2",
    ),
    *(
        _Reading(f"model_{name}_total", f"{text} since midnight UTC.", _MODEL, f"select role, model, {value} {_CALLS}")
        for name, text, value in (
            ("calls", "Model calls", "count(*)"),
            ("call_seconds", "Time spent in model calls", "sum(seconds)"),
            ("input_tokens", "Tokens sent, cached ones included,", "sum(input_tokens)"),
            ("cached_tokens", "Tokens read from the prompt cache", "sum(cached_tokens)"),
            ("output_tokens", "Tokens received", "sum(output_tokens)"),
            ("cost_dollars", "The cost of the calls whose price is known", "coalesce(sum(cost), 0)"),
        )
    ),
)  # fmt: skip


class StoreCollector(Collector):
    """The daemon's health, and one workspace's figures. With no workspace, it says only that PostgreSQL is down."""

    def __init__(self, database: Database, workspace: str | None) -> None:
        self._database, self._workspace = database, workspace

    def collect(self) -> Iterator[Metric]:
        """With PostgreSQL down, that is all it says: a nought elsewhere would read as an empty queue."""
        try:
            found = [*self._of_the_daemon(), *self._of(self._workspace)] if self._workspace else []
        except StoreDown:
            found = []
        yield GaugeMetricFamily("spola_store_up", "1 while PostgreSQL answers.", bool(found))
        yield from found

    def _of_the_daemon(self) -> Iterator[Metric]:
        with self._database.unscoped() as tx:
            alive, problems = heartbeats.alive(tx), health.problems(tx)
        yield GaugeMetricFamily("spola_healthy", "1 while /healthz answers 200.", not problems)
        sound = GaugeMetricFamily("spola_parts", "Hosts that run this role with no problem.", labels=["role"])
        for role in sorted({*health.ROLES, *(part.role for part in alive)}):
            sound.add_metric([role], sum(part.role == role and not part.problem for part in alive))
        yield sound
        warnings = sum(len(part.warnings) for part in alive)
        yield GaugeMetricFamily("spola_warnings", "Warnings, such as a source that cannot be read.", warnings)

    def _of(self, workspace: str) -> list[CounterMetricFamily | GaugeMetricFamily]:
        families = [_family(reading) for reading in _READINGS]
        with self._database.tx(workspace) as tx:
            for reading, family in zip(_READINGS, families, strict=True):
                for *labels, value in tx.run(reading.sql):
                    family.add_metric([workspace, *labels], float(value))
        return families


def _family(reading: _Reading) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if reading.name.endswith("_total") else GaugeMetricFamily
    return kind(f"spola_{reading.name}", reading.help, labels=["workspace", *reading.labels])
