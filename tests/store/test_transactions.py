from contextlib import suppress

import psycopg
import pytest
from sqlalchemy.exc import DataError, DBAPIError

from store import spend
from store.database import StoreDown
from store.tasks import sessions
from tests.world import until


class Refused(Exception):
    pass


def accounts(database):
    with database.tx("acme") as tx:
        return tx.values("select account from spend order by 1")


def add(tx, account):
    tx.run("insert into spend (account, dollars, unpriced_tokens) values (:account, 0, 0)", account=account)


def test_statements_run_in_order_and_commit_together(database):
    with database.tx("acme") as tx:
        add(tx, "a")
        tx.run("update spend set dollars = 2")
        assert spend.total(tx, "a").dollars == 2
        add(tx, "b")
    assert accounts(database) == ["a", "b"]


def test_a_lost_lease_is_raised_before_the_block_runs(database):
    with database.tx("acme") as tx:
        sessions.create(tx, "rtr_1", "router", "team")
    lease = sessions.claim(database, "acme", "rtr_1", "old")
    with database.tx("acme") as tx:
        sessions.set_state(tx, "rtr_1", "stopped")
    entered = False
    with pytest.raises(sessions.LeaseLost, match="rtr_1"), lease.tx() as tx:
        entered = True
        add(tx, "a")
    assert (entered, accounts(database)) == (False, [])


def test_an_exception_rolls_the_transaction_back(database):
    with pytest.raises(Refused), database.tx("acme") as tx:
        add(tx, "a")
        raise Refused
    assert accounts(database) == []


@pytest.mark.parametrize("failure", [Refused, DataError])
def test_a_savepoint_undoes_its_own_block_alone(database, failure):
    with database.tx("acme") as tx:
        add(tx, "before")
        with pytest.raises(failure), tx.savepoint():
            add(tx, "inside")
            if failure is Refused:
                raise Refused
            tx.run("update spend set dollars = 1 / :zero", zero=0)
        add(tx, "after")
        tx.run("update spend set dollars = 7")
    assert accounts(database) == ["after", "before"]


def test_a_value_larger_than_the_sockets_buffers_goes_both_ways(database):
    content = bytes(range(256)) * 20_000
    with database.tx("acme") as tx:
        assert tx.value("select cast(:content as bytea)", content=content) == content


def test_a_connection_does_not_keep_every_statement_that_it_ever_ran(database):
    with database.tx("acme") as tx:
        assert [tx.value(f"select {number}") for number in range(300)] == list(range(300))
    with database.tx("acme") as tx:
        assert tx.value("select 7") == 7
        assert tx.value("select count(*) from pg_prepared_statements") < 10


def test_percent_signs_casts_and_characters_that_postgresql_refuses(database):
    with database.tx("acme") as tx:
        row = tx.run("select '5%' || :a, 7::int % 4, cast(:b as jsonb)", a="%s :b \0\ud800", b={"k": "\0"}).one()
    assert row == ("5%%s :b \ufffd?", 3, {"k": "\ufffd"})


@pytest.mark.parametrize("then", ["commit", "query", "savepoint", "driver", "caught"])
@pytest.mark.parametrize("fault", ["terminated", "idle for too long"])
def test_a_connection_lost_in_a_transaction_is_an_outage(database, database_url, fault, then):
    with pytest.raises(StoreDown), psycopg.connect(database_url, autocommit=True) as other, database.tx("acme") as tx:
        add(tx, "a")
        backend = tx.value("select pg_backend_pid()")
        if fault == "terminated":
            other.execute("select pg_terminate_backend(%s)", [backend])
        else:
            tx.run("set local idle_in_transaction_session_timeout = 50")
        until(lambda: not other.execute("select from pg_stat_activity where pid = %s", [backend]).rowcount)
        if then == "query":
            add(tx, "b")
        elif then == "savepoint":
            with tx.savepoint():
                add(tx, "b")
        elif then == "driver":
            tx.driver.execute("select 1")
        elif then == "caught":
            with suppress(DBAPIError):
                add(tx, "b")
    assert accounts(database) == []


def test_a_server_that_became_read_only_is_an_outage_and_its_connection_is_replaced(database):
    with database.tx("acme") as tx:
        tx.run("set default_transaction_read_only = on")
    with pytest.raises(StoreDown, match="read-only"), database.tx("acme") as tx:
        add(tx, "a")
    with database.tx("acme") as tx:
        add(tx, "b")
    assert accounts(database) == ["b"]
