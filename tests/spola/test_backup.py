"""Backups and restores, on real PostgreSQL. The daemon's model is scripted."""

import gzip
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from config.errors import SpolaError
from config.redact import Redactor
from store import backups, migrate, outbox, spills, triggers, workers, workspaces
from store.backups_restore import restore
from store.database import Database
from store.mandate import Mandate
from store.threads import Place
from store.triggers import Arrival, Event
from tests.doubles.model import dispatch, echo, steps
from tests.world import DONE, Gate, until
from watchdog.perimeter import breaches

BOTH = ["acme", "rival"]
AWKWARD = "a tab\t, a line\r\n\\.\nend\n, a \\N and é 🧵"


def contents(database, but=()):
    with database.connect() as connection:
        tables = [heading.table for heading in backups.enclosed_tables(connection) if heading.table not in but]
    found = {}
    for name in BOTH:
        with database.tx(name) as tx:
            found |= {(name, table): sorted(tx.values(f"select cast(t as text) from {table} t")) for table in tables}
    return found


@pytest.fixture
def filled(database, make_trigger):
    for name in BOTH:
        with database.tx(name) as tx:
            request = make_trigger(tx, f"{name}: {AWKWARD}")
            parent, child = (workers.create(tx, request, AWKWARD, "", None, Mandate()) for _ in range(2))
            tx.run("update workers set parent = :child where id = :id", id=parent.id, child=child.id)
            tx.run("update sessions set state = 'done'")
            spills.put(tx, bytes(range(256)) * 4000, "team", trigger_id=request.id)
    return database


@pytest.fixture
def file(filled, tmp_path):
    return backups.take(filled, BOTH, tmp_path / "spola.backup").file


def test_every_row_comes_back_behind_the_same_perimeter(filled, file, make_trigger):
    before = contents(filled, but=("workspaces", "audit"))
    with filled.tx("acme") as tx:
        make_trigger(tx, "after the backup")
    with pytest.raises(SpolaError, match=r"holds data, of: acme, rival.*--replace"):
        restore(filled, file, "operator", replace=False)

    restore(filled, file, "operator", replace=True)
    assert contents(filled, but=("workspaces", "audit")) == before
    assert file.stat().st_mode & 0o777 == 0o600
    with filled.tx("rival") as tx:
        assert (breaches(tx), workspaces.is_paused(tx)) == ([], True)
        assert make_trigger(tx).seq == 3


def test_a_superusers_empty_database_takes_it_with_no_flag(filled, file, postgres):
    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        admin.execute("create database restored_by_a_superuser")
    other = Database(postgres.admin_url.replace("/postgres?", "/restored_by_a_superuser?"), Redactor())
    migrate.migrate(other)
    restore(other, file, "operator", replace=False)
    assert contents(other, but=("workspaces", "audit")) == contents(filled, but=("workspaces", "audit"))
    other.close()


def test_a_table_added_later_is_included(database, tmp_path):
    with database.tx("acme") as tx:
        tx.run("create table later (workspace text not null, n int, twice int generated always as (n * 2) stored)")
        tx.run("call spola_enclose('later')")
        tx.run("insert into later (n) values (21)")
    written = gzip.decompress(backups.take(database, BOTH, tmp_path / "b").file.read_bytes())
    assert b'{"table":"later","columns":["workspace","n"]}\nacme\t21\n' in written


def test_the_snapshot_leaves_out_what_commits_while_it_is_taken(filled, tmp_path, make_trigger):
    taking = threading.Thread(target=backups.take, args=(filled, BOTH, tmp_path / "b"))
    with filled.tx("acme") as tx:
        tx.run("lock table sessions")
        taking.start()
        until(lambda: tx.value("select count(*) from pg_locks where not granted and relation = 'sessions'::regclass"))
        make_trigger(tx, "in mid-backup")
    taking.join()
    written = gzip.decompress((tmp_path / "b").read_bytes())
    assert (b"rival: a tab" in written, b"in mid-backup" in written) == (True, False)


def repacked(change):
    return lambda whole: gzip.compress(change(gzip.decompress(whole)), 1)


def test_a_bad_file_is_refused_and_changes_nothing(filled, file, make_trigger):
    with filled.tx("acme") as tx:
        make_trigger(tx, "after the backup")
    whole, before = file.read_bytes(), contents(filled)
    revision = f'"revision":"{migrate.revisions()[-1]}"'.encode()
    for spoil, complaint in [
        (lambda _: b"", "not a Spola backup"),
        (lambda _: b"-- PostgreSQL database dump", "not a Spola backup"),
        (lambda _: gzip.compress(b"a tar file"), "not a Spola backup"),
        (lambda data: data[:15], "cut short"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[:-1], "cut short"),
        (lambda data: data[:-8] + bytes([data[-8] ^ 1]) + data[-7:], "damaged"),
        (repacked(lambda text: text.removesuffix(b"end\n")), "cut short"),
        (repacked(lambda text: text.replace(b"backup 1", b"backup 2")), "newer Spola"),
        (repacked(lambda text: text.replace(revision, b'"revision":"9999"')), "upgrade Spola"),
        (repacked(lambda text: text.replace(b'"table":"keys"', b'"table":"parts"')), "schema lacks"),
        (repacked(lambda text: text.replace(b"\nacme\tthr_", b"\nacme\tthr_0", 1)), "foreign key"),
    ]:
        file.write_bytes(spoil(whole))
        with pytest.raises(SpolaError, match=complaint):
            restore(filled, file, "operator", replace=True)
    assert contents(filled) == before
    with filled.unscoped() as tx:
        assert breaches(tx) == []


def test_a_backup_of_the_first_schema_restores_into_the_latest(database, postgres, tmp_path, make_trigger):
    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        admin.execute("create database at_the_first_schema owner spola")
    old = Database(postgres.database_url.replace("/spola?", "/at_the_first_schema?"), Redactor())
    with old.tx("acme") as tx:
        migrate.upgrade(tx, "0001")
        workspaces.ensure(tx)
        request = make_trigger(tx, "from long ago")
    backups.take(old, ["acme"], tmp_path / "b")
    old.close()

    restore(database, tmp_path / "b", "operator", replace=False)
    with database.tx("acme") as tx:
        assert (migrate.revision_of(tx), triggers.get(tx, request.id).text) == (
            migrate.revisions()[-1],
            "from long ago",
        )


def test_only_events_from_before_the_restore_are_dropped(filled, file):
    restore(filled, file, "operator", replace=True)
    earlier, later = (datetime.now(UTC) + timedelta(hours=hours) for hours in (-1, 1))
    cases = [
        *((source, "message", "", earlier, "done") for source in ("slack", "github", "email", "schedule")),
        ("github", "comment", "", later, "new"),
        ("slack", "delete", "", earlier, "new"),
        ("github", "push", "", earlier, "new"),
        ("calendar", "reminder", f":{earlier:%Y%m%dT%H%M%S}", later, "done"),
        ("calendar", "reminder", f":{later:%Y%m%dT%H%M%S}", later, "new"),
    ]
    with filled.tx("acme") as tx:
        for number, (source, kind, ending, at, state) in enumerate(cases):
            key = f"{number}{ending}"
            event = Event(source=source, kind=kind, key=key, ref=key, lane="a", author="a", text="", at=at)
            stored = triggers.record(tx, Arrival(event, Place(source, key, {}, "team")))
            assert triggers.get(tx, stored).state == state, (source, kind)


def test_a_restore_starts_paused_and_says_nothing_twice(world, database):
    working, routing, file = Gate(), Gate(), world.folder / "spola.backup"
    world.model.worker = steps(working.before(DONE))
    task = world.start().mention("fix the total")
    working.reached()
    world.posted(task, "Working on")
    until(lambda: not world.sql("select id from triggers where state = 'queued'"))
    world.model.router = routing.before(echo)
    question = world.mention("are you there?")
    routing.reached()
    with database.tx("acme") as tx:
        request = triggers.get(tx, workers.every(tx)[0].trigger_id)
        outbox.add(tx, "say", "unsent", request, {"text": "Unsent at the backup."}, hold=600, urgent=True)
    assert world.json("backup", file)["workspaces"] == ["acme"]
    assert "--overwrite" in world.run("backup", file, code=2)
    assert Path(world.json("backup", f"{world.folder}/nightly/")["file"]).parent == world.folder / "nightly"

    with database.tx("acme") as tx:
        outbox.release(tx, "unsent")
    routing.open()
    working.open()
    world.posted(world.mention("after the backup"), "Heard")
    until(lambda: world.states() == ["done"])
    world.settle()
    assert "stop it on every host" in world.run("restore", file, "--replace", code=1)
    world.stop()
    said = world.slack.posts()
    assert "Unsent at the backup." in said and world.slack.posts(question)

    world._database.close()
    world.settings["store"], world._database = {}, None  # From here on, an embedded server that starts empty.
    (halted,) = world.json("restore", file)["workspaces"]
    assert halted["cancelled_sends"] >= 1 and len(halted["closed_triggers"]) == 1
    assert world.start().json("status")["paused"]
    world.run("resume")
    until(lambda: world.sql("select 1 from triggers where text like '%after the backup' and verdict = 'dropped'"))
    world.settle()
    assert (world.slack.posts(), world.states()) == (said, ["suspended"])

    world.posted(world.mention("and now?"), "Heard")
    world.model.router = dispatch
    world.run("workers", "resume", *halted["suspended_workers"])
    until(lambda: world.states() == ["done"])
    assert "restored from a backup" in world.model.asked("worker")[-1].text
    assert "restore" in [deed["action"] for deed in world.json("audit")]
