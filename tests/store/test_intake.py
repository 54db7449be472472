from datetime import UTC, datetime

import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from config.redact import Redactor
from store.database import WAKE_CHANNEL, Database, StoreDown
from store.intake import triggers
from store.intake.batches import Intake
from store.intake.threads import Place
from store.intake.triggers import Arrival, Event
from tests.world import until


def arrival(key, thread="one", **more):
    said = {"source": "slack", "kind": "message", "ref": key, "lane": "lane", "author": "U0MEMBER", "text": key}
    event = Event(key=key, at=datetime(2030, 1, 1, tzinfo=UTC), **said | more)
    return Arrival(event, Place("slack", thread, {"first": key}, "team"))


def in_one_batch(database, arrivals):
    """The intake's first commit waits on a row lock, and these pile up behind it."""
    intake = Intake(database, "acme")
    with database.tx("acme") as holder:
        triggers.record(holder, arrival("held", "held"))
        first = intake.record(arrival("held", "held"))
        until(lambda: holder.value("select count(*) from pg_locks where pg_backend_pid() = any(pg_blocking_pids(pid))"))
        stored = [intake.record(item) for item in arrivals]
        assert not any(future.done() for future in (first, *stored))
    return [future.exception(40) for future in stored]


def stored(database, column):
    with database.tx("acme") as tx:
        return tx.values(f"select {column} from triggers where key <> 'held' order by seq")


def test_events_that_arrive_together_share_a_commit_and_keep_their_order(database):
    keys = ["z", "a", "z", "m"]
    assert in_one_batch(database, [arrival(key, thread="two" if key == "a" else "one") for key in keys]) == [None] * 4
    assert stored(database, "key") == ["z", "a", "m"]
    assert len(set(stored(database, "cast(xmin as text)"))) == 1
    assert stored(database, "(select address ->> 'first' from threads where id = thread_id)") == ["z", "a", "z"]


def test_a_bad_event_takes_no_other_with_it(database):
    errors = in_one_batch(database, [arrival("a"), arrival("b", author=None), arrival("c")])
    assert errors[0] is errors[2] is None and isinstance(errors[1], DBAPIError)
    assert stored(database, "key") == ["a", "c"]


def test_a_batch_is_cleaned_and_redacted(database):
    odd = arrival("a\0", "t\0", text="the-known-secret \ud800", detail={"words": ["the-known-secret"]})
    with database.tx("acme") as tx:
        first, again = triggers.record_all(tx, [odd, odd])
        found = triggers.get(tx, first)
    assert (again, found.key, found.text, found.detail) == (None, "a\ufffd", "[redacted] ?", {"words": ["[redacted]"]})


def test_every_sender_hears_of_an_outage(tmp_path):
    intake = Intake(Database(f"postgresql://spola@/spola?host={tmp_path}", Redactor()), "acme")
    waiting = [intake.record(arrival(key)) for key in "abc"]
    assert all(isinstance(future.exception(40), StoreDown) for future in waiting)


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


def test_a_plan_made_for_an_empty_table_is_not_kept_once_it_has_grown(database):
    def rows_read(tx):
        return tx.value("""select sum(pg_stat_get_xact_tuples_returned(oid)) from pg_class
                           where relname like 'triggers%'""")

    def look(times):
        for _ in range(times):
            with database.tx("acme") as tx:
                before = rows_read(tx)
                triggers.versions(tx, "7")
                read = rows_read(tx) - before
        return read

    look(10)
    with database.tx("acme") as tx:
        triggers.record_all(tx, [arrival(str(number)) for number in range(2000)])
    assert look(200) < 10
