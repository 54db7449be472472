"""Search by meaning, on real pgvector. The endpoint is a test double."""

import psycopg
import pytest

from config.errors import SettingsError, SpolaError
from config.load import load
from config.secrets.redact import Redactor
from memory.search import NOT_EMBEDDED, Search
from store import spend, workspaces
from store.backup import backups
from store.database import Database
from store.knowledge import fact_index, facts
from store.knowledge.facts import Statement
from store.migrate import migrate
from tests.doubles.embeddings import EmbeddingsDouble
from tests.doubles.server import Response
from tests.world import Gate, toml
from work.restore import restore

DEPLOYS, INVOICES = "Deploys are frozen on Fridays.", "Invoices go out monthly."


@pytest.fixture
def endpoint():
    double = EmbeddingsDouble()
    yield double
    double.close()
    assert double.violations == []


@pytest.fixture
def search_with(database, endpoint, tmp_path):
    def make(model="double", on=database, budget=None, **keys):
        tables = {"memory": endpoint.settings(model) | keys, "workspaces": {"acme": {}, "rival": {}}}
        tables["budget"] = budget or {}
        (tmp_path / "spola.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in tables.items()))
        return Search(load(home=tmp_path, environ={}), on)

    return make


def remember(database, *texts, audience="team", workspace="acme"):
    with database.tx(workspace) as tx:
        return [facts.add(tx, Statement(text=text, audience=audience, author="M", source="terminal")) for text in texts]


def ask(search, database, text, audiences=None, patience=20):
    query = search.prepare(text, patience, "acme")
    with database.tx("acme") as tx:
        found = search.find(tx, query, audiences, 5)
    return [fact.text for fact in found.facts], found.shortfall


def embed_all(search, workspace="acme"):
    while search.catch_up(workspace):
        pass


def test_facts_are_found_by_meaning_once_embedded_and_two_models_never_mix(database, endpoint, search_with):
    search = search_with(embeddings_key="the-key", embeddings_price=2, embeddings_query_prefix="query: ")
    assert (ask(search, database, "can I ship?"), search.catch_up("acme"), endpoint.log) == (([], None), False, [])

    deploys, _ = remember(database, DEPLOYS, INVOICES)
    remember(database, "The rival deploys daily.", workspace="rival")
    not_yet = "Facts that are not embedded yet were searched by words alone."
    assert ask(search, database, "frozen") == ([DEPLOYS], not_yet)
    assert (endpoint.log[0].headers["authorization"], endpoint.log[0].data["input"]) == (
        "Bearer the-key",
        ["query: frozen"],
    )
    embed_all(search)
    embed_all(search, "rival")
    assert ask(search, database, "can I ship?") == ([DEPLOYS], None)
    assert ask(search, database, "do whales sleep?") == ([], None)
    with database.tx("acme") as tx:
        assert spend.total(tx, spend.periods()[0]).dollars == pytest.approx(50 * 2 / 1e6)  # Two facts, three questions.
        assert tx.values("select name from spola_perimeter()") == []
        tx.run("delete from chores")

    remember(database, "The office closes for a holiday.")
    with database.tx("acme") as tx:
        tx.run("delete from chores")
    mirror = search_with("mirror")
    assert ask(mirror, database, "can I ship?") == ([], not_yet)
    with database.tx("acme") as tx:
        assert tx.values("select kind from chores") == ["embed"]
    embed_all(mirror)
    assert ask(mirror, database, "can I ship?") == ([DEPLOYS], None)
    assert ask(search, database, "vacation") == ([], not_yet)
    embed_all(search)  # With nothing waiting, it still notices the other model.
    assert ask(search, database, "vacation") == (["The office closes for a holiday."], None)
    with database.tx("acme") as tx:
        facts.forget(tx, [deploys.id])
        assert tx.value("select count(*) from fact_vectors") == 2
    with database.tx("rival") as tx:
        assert tx.value("select count(*) from fact_vectors") == 1


def test_an_audience_is_not_starved_by_nearer_facts_of_others(database, search_with):
    search = search_with()
    remember(database, *(f"Deploy {number} went well." for number in range(30)), audience="private:dm")
    (wanted,) = remember(database, "A deploy needs an invoice.", audience="public")
    embed_all(search)
    assert ask(search, database, "ship", ["public"]) == ([wanted.text], None)
    assert len(ask(search, database, "ship", ["private:dm"])[0]) == 5


def test_vectors_that_the_last_release_stored_are_replaced_and_no_fact_is_lost(database, search_with):
    remember(database, DEPLOYS, INVOICES)
    assert fact_index.enable_vectors(database)
    with database.tx("acme") as tx:  # The table and the index as that release made them.
        tx.run("alter table fact_vectors add column signs varbit not null")
        tx.run(
            """create index space_old on fact_vectors using hnsw ((cast(signs as bit(2))) bit_hamming_ops)
               where space = 'space_old'"""
        )
        tx.run(
            """insert into fact_vectors (key, space, audience, embedding, signs)
               select key, 'space_old', audience, '[1,0]', B'10' from fact_index"""
        )
        tx.run("update fact_index set embedded = true")
        tx.run("delete from chores")
    search = search_with()
    search.resume()
    with database.tx("acme") as tx:
        assert tx.values("select kind from chores") == ["embed"]
    assert ask(search, database, "frozen") == ([DEPLOYS], NOT_EMBEDDED)
    embed_all(search)
    assert [ask(search, database, text) for text in ("ship", "bill")] == [([DEPLOYS], None), ([INVOICES], None)]


def test_an_endpoint_that_fails_or_dawdles_leaves_the_words_and_says_why(database, endpoint, search_with):
    remember(database, DEPLOYS, "An invoice " + "is long " * 200)
    for answer, why in [
        (Response({"error": "bad key"}, 401), "answered 401"),
        (Response(b"<html>"), "holds no embeddings"),
        (Response({"data": [{"embedding": [0, 0]}]}), "one vector of numbers for each text"),
        (Response({"data": [{"embedding": "AAAA"}]}), "one vector of numbers for each text"),
    ]:
        endpoint.before, search = lambda request, answer=answer: answer, search_with()
        found, shortfall = ask(search, database, "frozen")
        assert found == [DEPLOYS] and why in shortfall
        with pytest.raises(SpolaError, match=why):
            search.catch_up("acme")

    gate = Gate()
    endpoint.before = lambda request: gate.hold()
    late = "Searched by words alone: the embedding model was not ready in time."
    assert [ask(search_with(), database, "frozen", patience=wait) for wait in (0, 0.05)] == [([DEPLOYS], late)] * 2
    gate.reached()
    gate.open()

    calls = len(endpoint.log)
    costly = search_with(embeddings_price=1e6, budget={"day": 1})
    with pytest.raises(SpolaError, match="day budget"):
        costly.catch_up("acme")
    found, shortfall = ask(costly, database, "what is frozen?")
    assert found == [DEPLOYS] and "raise budget.day" in shortfall
    assert len(endpoint.log) == calls

    endpoint.longest, search = 500, search_with()
    embed_all(search)
    assert ask(search, database, "ship") == ([DEPLOYS], None)
    with pytest.raises(SettingsError, match="embeddings_url is used only with"):
        search_with(embeddings="local")
    with pytest.raises(SettingsError, match="not a pair"):
        search_with(["one", "two"])


def test_without_pgvector_it_migrates_says_so_and_trades_backups(postgres, database, search_with, tmp_path):
    remember(database, DEPLOYS)
    embed_all(search_with())
    backups.take(database, tmp_path / "with")
    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        admin.execute("create database plain owner spola")
        plain = Database(postgres.database_url.replace("/spola?", "/plain?"), Redactor())
        migrate(plain)
        with plain.tx("acme") as tx:
            workspaces.ensure(tx)
        restore(plain, tmp_path / "with", tmp_path, "operator")
        search = search_with(on=plain)
        assert ask(search, plain, "frozen") == ([DEPLOYS], f"Searched by words alone: {fact_index.NO_PGVECTOR}.")
        with pytest.raises(SpolaError, match="lacks pgvector"):
            search.catch_up("acme")
        backups.take(plain, tmp_path / "without")
        as_superuser = Database(postgres.admin_url.replace("/postgres?", "/plain?"), Redactor())
        fact_index.install_pgvector(as_superuser)
        assert fact_index.enable_vectors(plain)
        as_superuser.close()
        plain.close()
        admin.execute("drop database plain with (force)")

    for file in ("without", "with"):
        restore(database, tmp_path / file, tmp_path, "operator", ["acme", "rival"])
        search = search_with()
        embed_all(search)
        assert ask(search, database, "ship") == ([DEPLOYS], None)
