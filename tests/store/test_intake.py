from datetime import UTC, datetime

import psycopg
import pytest

from ports.events import Arrival, Data, Event, Message, Place
from store.database import WAKE_CHANNEL
from store.intake import triggers


def arrival(key, thread="one", **more):
    said = {"source": "slack", "kind": "message", "ref": key, "lane": "lane", "author": "U0MEMBER", "text": key}
    event = Event(key=key, at=datetime(2030, 1, 1, tzinfo=UTC), **said | more)
    return Arrival(event, Place("slack", thread, {"first": key}, "team"))


def test_a_trigger_is_cleaned_redacted_and_stored_once(database):
    odd = arrival("a\0", "t\0", text="the-known-secret \ud800", data=Message(handles=["the-known-secret"]))
    with database.tx("acme") as tx:
        first, again = triggers.record(tx, odd), triggers.record(tx, odd)
        found = triggers.get(tx, first)
    assert (again, found.key, found.text, found.message.handles) == (None, "a\ufffd", "[redacted] ?", ("[redacted]",))


def test_an_event_that_could_not_be_read_back_is_not_stored(database):
    with database.tx("acme") as tx:
        with pytest.raises(ValueError, match="review"):
            triggers.record(tx, arrival("odd", data=Data(review="not a number")))
        assert triggers.latest(tx, 10) == []


def test_a_workspace_and_an_announcement_stay_text_and_end_with_their_transaction(database):
    odd = "a'; commit; -- \\ {} %s é"
    with database.connect() as listener:
        listener.autocommit = True
        listener.execute(f"listen {WAKE_CHANNEL}")
        with pytest.raises(LookupError), database.tx("acme") as tx:
            tx.wake("policy", "rolled back")
            raise LookupError
        with database.tx(odd) as tx:
            assert tx.value("select spola_workspace()") == odd
            tx.wake("policy", odd)
            driver = tx.driver
        assert [item.payload for item in listener.notifies(timeout=40, stop_after=1)] == [f"policy {odd} {odd}"]
    assert driver.execute("select spola_workspace()").fetchone() == (None,)


def test_pooled_connections_that_died_are_replaced(database, database_url):
    with database.tx("acme"), database.tx("acme"), database.tx("acme"):
        pass
    with psycopg.connect(database_url, autocommit=True) as other:
        other.execute("""select pg_terminate_backend(pid, 30000) from pg_stat_activity
                         where datname = current_database() and pid <> pg_backend_pid()""")
    with database.tx("acme") as tx:
        assert tx.value("select workspace from workspaces") == "acme"
