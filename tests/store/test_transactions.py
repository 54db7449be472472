import pytest
from sqlalchemy.exc import DataError

from store import spend


class Refused(Exception):
    pass


def accounts(database):
    with database.tx("acme") as tx:
        return tx.values("select account from spend order by 1")


def add(tx, account):
    tx.send("insert into spend (account, dollars, unpriced_tokens) values (:account, 0, 0)", account=account)


def test_what_was_sent_runs_in_order_before_the_next_query_and_with_the_commit(database):
    with database.tx("acme") as tx:
        add(tx, "a")
        tx.send("update spend set dollars = 2")
        assert spend.total(tx, "a").dollars == 2
        add(tx, "b")
    assert accounts(database) == ["a", "b"]


@pytest.mark.parametrize("then", ["commit", "query"])
def test_an_unmet_requirement_raises_its_own_refusal_and_nothing_commits(database, then):
    with pytest.raises(Refused, match="second"), database.tx("acme") as tx:
        add(tx, "a")
        tx.require(Refused("first"), "select from spend where account = :name", name="a")
        tx.require(Refused("second"), "update spend set dollars = 1 where account = :name returning 1", name="z")
        add(tx, "b")
        if then == "query":
            tx.value("select 1")
    assert accounts(database) == []


def test_what_an_abandoned_transaction_sent_does_not_reach_the_next(database):
    with pytest.raises(Refused), database.tx("acme") as tx:
        add(tx, "a")
        raise Refused
    assert accounts(database) == []


@pytest.mark.parametrize("failure", [Refused, DataError])
def test_a_savepoint_undoes_its_own_block_alone(database, failure):
    with database.tx("acme") as tx:
        add(tx, "before")
        with pytest.raises(failure), tx.savepoint():
            add(tx, "run")
            tx.value("select 1")
            add(tx, "waiting")
            if failure is Refused:
                raise Refused
            tx.send("update spend set dollars = 1 / :zero", zero=0)
            tx.send("update spend set dollars = 7")
        add(tx, "after")
        tx.send("update spend set dollars = 7")  # It was never reached, so the server has not prepared it.
    assert accounts(database) == ["after", "before"]


def test_a_value_larger_than_the_sockets_buffers_goes_both_ways(database):
    content = bytes(range(256)) * 20_000
    with database.tx("acme") as tx:
        tx.send("select cast(:content as bytea)", content=content)
        assert tx.value("select cast(:content as bytea)", content=content) == content


def test_a_connection_does_not_keep_every_statement_that_it_ever_ran(database):
    with database.tx("acme") as tx:
        assert [tx.value(f"select {number}") for number in range(300)] == list(range(300))
    with database.tx("acme") as tx:
        assert tx.value("select 7") == 7
        assert tx.value("select count(*) from pg_prepared_statements") < 10
