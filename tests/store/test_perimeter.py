import psycopg
import pytest
from sqlalchemy.exc import DBAPIError

from config.errors import SpolaError
from config.secrets.redact import Redactor
from store import workspaces
from store.coordination import sweep
from store.database import Database
from store.intake import triggers
from store.migrate import migrate
from store.workspaces import breaches

ENCLOSED = "create table extra (workspace text not null, id text); call spola_enclose('extra');"


def test_the_schema_has_no_breach(database):
    with database.unscoped() as tx:
        assert breaches(tx) == []


@pytest.mark.parametrize(
    ("change", "found"),
    [
        ("create table extra (id int)", "has no NOT NULL workspace column"),
        (ENCLOSED + "alter table extra no force row level security", "not enabled and forced"),
        (ENCLOSED + "create policy wide on extra using (true)", "another that widens it"),
        (ENCLOSED + "grant truncate on extra to current_user", "can be truncated"),
        (ENCLOSED + "create unique index on extra (id) include (workspace)", "leaves out the workspace"),
        (ENCLOSED + "alter table extra add foreign key (id) references workspaces", "foreign key"),
        ("create view extra as select * from triggers", "runs as its owner"),
    ],
)
def test_each_trap_is_found(database, change, found):
    with database.unscoped() as tx:
        tx.driver.execute(change)
        assert any(found in breach for breach in breaches(tx))


def test_a_workspace_can_neither_read_nor_write_anothers_rows(database, make_trigger):
    with database.tx("acme") as tx:
        secret = make_trigger(tx)
    with database.tx("rival") as tx:
        assert triggers.find(tx, secret.id) is None
        assert tx.run("update triggers set text = ''").rowcount == 0
    with database.unscoped() as tx:
        assert tx.values("select id from triggers") == []
    for statement in ("insert into spend values ('acme', 'x', 0, 0)", "truncate spend", "update entries set kind = ''"):
        with pytest.raises(DBAPIError, match=r"row-level security|permission denied"), database.tx("rival") as tx:
            tx.run(statement)


def test_the_sweep_sees_due_work_in_every_named_workspace(database, make_trigger):
    for name in ("acme", "rival"):
        with database.tx(name) as tx:
            make_trigger(tx)
            tx.run("update triggers set state = 'new'")
    assert [(due.kind, due.workspace) for due in sweep.due(database, ["acme", "rival"])] == [
        ("policy", "acme"),
        ("policy", "rival"),
    ]


def test_a_superusers_url_is_confined_to_a_plain_role(postgres, make_trigger):
    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        admin.execute("create database owned_by_a_superuser")
    database = Database(postgres.admin_url.replace("/postgres?", "/owned_by_a_superuser?"), Redactor())
    migrate(database)
    with database.tx("acme") as tx:
        workspaces.ensure(tx)
        make_trigger(tx)
    with database.unscoped() as tx:
        assert (breaches(tx), tx.values("select id from triggers")) == ([], [])
    database.close()


def test_a_schema_from_the_future_is_refused(database):
    with database.unscoped() as tx:
        tx.run("update alembic_version set version_num = '9999'")
    with pytest.raises(SpolaError, match="upgrade Spola"):
        migrate(database)
