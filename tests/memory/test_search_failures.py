"""What search by meaning costs, and how its failures show. The endpoint and the model are test doubles."""

import pytest

from config.errors import SpolaError
from config.load import load
from memory.embeddings.embedders import Local, Unavailable
from memory.search import Search
from spola.setup.doctor.models import embeddings_check
from store import spend
from tests.doubles.server import Double, Response
from tests.kernel.asking import spent
from tests.memory.test_search_meaning import DEPLOYS, ask, embed_all, endpoint, remember, search_with  # noqa: F401
from tests.setup.findings import found


def test_d11_embeddings_count_at_their_reported_cost_and_stop_at_a_cap(database, endpoint, search_with):  # noqa: F811
    endpoint.after = lambda request: Response(
        endpoint.handle(request).body | {"usage": {"prompt_tokens": 10, "cost": 0.5}}
    )
    search = search_with(budget={"day": 1})
    remember(database, DEPLOYS)
    embed_all(search)
    assert ask(search, database, "can I ship?") == ([DEPLOYS], None)
    assert "day budget of $1" in ask(search, database, "can I ship?")[1]
    assert (spent(database), len(endpoint.log)) == ((spend.Total(spend.periods()[0], 1, 0), 2), 2)


def test_d11_the_calls_of_doctor_count_and_stop_at_a_cap(world, database, endpoint):  # noqa: F811
    world.settings["memory"] |= endpoint.settings() | {"embeddings_price": 1000}
    for table in ("slack", "github"):
        world.settings["workspaces"]["acme"].pop(table, None)
    world.model.other = lambda prompt: "No call."
    world.run("doctor", code=1)
    asked, (total, calls) = len(world.model.log), spent(database)
    assert (calls, len(endpoint.log)) == (asked + 1, 1) and asked
    world.settings["budget"] = {"day": total.dollars}
    assert world.run("doctor").count("day budget") >= 2
    assert (len(world.model.log), len(endpoint.log)) == (asked, 1)


def test_d12_a_model_that_cannot_be_had_shows_in_status_and_doctor(world, database, monkeypatch, tmp_path):
    world.doubles.append(hub := Double())
    hub.handle = lambda request: Response({"error": "no such model"}, 404)
    for name, value in {"HF_ENDPOINT": hub.url, "SPOLA_CACHE": tmp_path / "cache", "no_proxy": "127.0.0.1"}.items():
        monkeypatch.setenv(name, str(value))
    world.settings["memory"] |= {"embeddings": "local", "embeddings_model": "acme/none"}
    world.save()
    config = load(home=world.home, environ={})
    remember(database, DEPLOYS)
    with pytest.raises(SpolaError):
        embed_all(Search(config, database))
    (warning,) = world.json("status")["warnings"]
    finding = found(embeddings_check(config, database, 20))["embeddings"]
    assert finding.state == "warning"
    for said in (warning, finding.detail):
        assert "by their words alone" in said and "acme/none cannot be loaded" in said


def test_d12_a_failure_shows_until_the_model_works_again(database, endpoint, search_with):  # noqa: F811
    remember(database, DEPLOYS)
    endpoint.before = lambda request: Response({"error": "no such key"}, 401)
    ask(search_with(), database, "can I ship?")
    assert "no such key" in search_with().last_failure.read()
    assert search_with("another").last_failure.read() is None
    endpoint.before = lambda request: None
    embed_all(search_with())
    assert search_with().last_failure.read() is None


def test_d12_a_process_that_cannot_start_is_quoted(tmp_path, monkeypatch):
    (tmp_path / "socket.py").write_text("raise ImportError('this module is broken')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(Unavailable, match="keeps ending: ImportError: this module is broken"):
        Local("./model", tmp_path, tmp_path).embed(["text"])
