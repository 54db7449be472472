"""GET /metrics, read with Prometheus's own parser. The model is scripted."""

import pytest
from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from config.secrets.redact import Redactor
from spola.web.metrics import StoreCollector
from store.database import Database
from tests.doubles.model import call, steps
from tests.world import until


def samples(text):
    return {
        (sample.name, *(value for _, value in sorted(sample.labels.items()))): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }


def test_the_edge_reports_what_other_processes_did_and_no_text(world):
    world.settings["workspaces"]["rival"] = {}
    world.model.worker = steps(call("report", status="waiting", text="Which confidential total?"))
    world.posted(world.start().mention("fix the confidential total"), "Which")
    world.settle()
    world.run("pause", "--workspace", "acme")
    world.mention("one more")
    until(lambda: world.sql("select id from triggers where state = 'queued'"))

    key = world.json("keys", "create", "--scope", "metrics", "--workspace", "acme")["key"]
    response = world.http.get("/metrics", headers={"Authorization": f"Bearer {key}"})
    found = samples(response.text)
    assert response.headers["content-type"].startswith("text/plain") and "confidential" not in response.text
    expected = {
        ("spola_store_up",): 1,
        ("spola_parts", "worker"): 1,
        ("spola_paused", "acme"): 1,
        ("spola_workers", "waiting", "acme"): 1,
        ("spola_workers", "running", "acme"): 0,
        ("spola_triggers_waiting", "queued", "acme"): 1,
        ("spola_triggers_total", "slack", "acme"): 2,
    }
    assert {key: found[key] for key in expected} == expected
    assert found["spola_oldest_trigger_age_seconds", "acme"] > 0
    calls, cost = (
        sum(value for key, value in found.items() if key[0] == f"spola_model_{name}_total")
        for name in ("calls", "cost_dollars")
    )
    assert calls == len(world.model.prompts)
    assert 0 < cost == pytest.approx(found["spola_spend_dollars", "day", "acme"])


def test_with_postgresql_down_it_says_only_that(tmp_path):
    database = Database(f"postgresql://spola@/spola?host={tmp_path}", Redactor())
    assert samples(generate_latest(StoreCollector(database, "acme")).decode()) == {("spola_store_up",): 0}
