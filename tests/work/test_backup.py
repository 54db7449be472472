"""Backups and restores, on real PostgreSQL. The daemon's model is scripted."""

import gzip
import os
import sys
import threading
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest

from config.errors import SpolaError
from config.secrets.redact import Redactor
from config.settings import Workspace
from config.tables.spaces import Terms
from ports.events import Arrival, Event, Place
from ports.mandate import Mandate
from store import migrate, outbox, spaces, workspaces
from store.backup import backups
from store.database import NOW, Database
from store.intake import triggers
from store.tasks import spills, workers
from store.workspaces import breaches
from tests.doubles.model import dispatch, echo, steps
from tests.repos import make_repo
from tests.world import DONE, Gate, until
from work.restore import restore
from work.tasks.tree import create_worker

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
            parent, child = (create_worker(tx, request, AWKWARD, "", None, Mandate()) for _ in range(2))
            tx.run("update workers set parent = :child where id = :id", id=parent.id, child=child.id)
            tx.run("update sessions set state = 'done'")
            spills.put(tx, bytes(range(256)) * 4000, "team", trigger_id=request.id)
    return database


@pytest.fixture
def file(filled, tmp_path):
    return backups.take(filled, tmp_path / "spola.backup").file


def test_every_row_comes_back_behind_the_same_perimeter(filled, file, make_trigger):
    before = contents(filled, but=("workspaces", "audit"))
    with filled.tx("acme") as tx:
        make_trigger(tx, "after the backup")
    with pytest.raises(SpolaError, match=r"holds data, of: acme, rival"):
        restore(filled, file, file.parent, "operator")

    restore(filled, file, file.parent, "operator", BOTH)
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
    restore(other, file, file.parent, "operator")
    assert contents(other, but=("workspaces", "audit")) == contents(filled, but=("workspaces", "audit"))
    other.close()


def test_a_table_added_later_is_included(database, tmp_path):
    with database.tx("acme") as tx:
        tx.run("create table later (workspace text not null, n int, twice int generated always as (n * 2) stored)")
        tx.run("call spola_enclose('later')")
        tx.run("insert into later (n) values (21)")
    written = gzip.decompress(backups.take(database, tmp_path / "b").file.read_bytes())
    assert b'{"table":"later","columns":["workspace","n"]}\nacme\t21\n' in written


def test_the_snapshot_leaves_out_what_commits_while_it_is_taken(filled, tmp_path, make_trigger):
    taking = threading.Thread(target=backups.take, args=(filled, tmp_path / "b"))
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
            restore(filled, file, file.parent, "operator", BOTH)
    assert contents(filled) == before
    with filled.unscoped() as tx:
        assert breaches(tx) == []


def test_a_backup_of_the_first_schema_restores_into_the_latest(database, postgres, tmp_path):
    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        admin.execute("create database at_the_first_schema owner spola")
    old = Database(postgres.database_url.replace("/spola?", "/at_the_first_schema?"), Redactor())
    with old.tx("acme") as tx:
        migrate.upgrade(tx, "0001")
        workspaces.ensure(tx)
        names = dict.fromkeys(("source", "kind", "key", "ref", "lane", "author"), "cli")
        event = Event(**names, text="from long ago", at=datetime.now(UTC))
        request = triggers.record(tx, Arrival(event, Place("cli", "a thread", {}, "team")))
    backups.take(old, tmp_path / "b")
    old.close()

    restore(database, tmp_path / "b", tmp_path, "operator")
    with database.tx("acme") as tx:
        assert (migrate.revision_of(tx), triggers.get(tx, request).text) == (
            migrate.revisions()[-1],
            "from long ago",
        )


def test_only_events_from_before_the_restore_are_dropped(filled, file):
    restore(filled, file, file.parent, "operator", BOTH)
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
        unsent = outbox.add(tx, "say", "unsent", request, {"text": "Unsent at the backup."}, urgent=True)
        tx.update("outbox", unsent, not_before=timedelta(minutes=10))
    assert world.json("backup", file)["workspaces"] == BOTH
    assert "--overwrite" in world.run("backup", file, code=2)
    assert Path(world.json("backup", f"{world.folder}/nightly/")["file"]).parent == world.folder / "nightly"

    with database.tx("acme") as tx:
        tx.update("outbox", unsent, not_before=NOW)
        tx.wake("outbox", request.thread_id)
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
    halted, _ = world.json("restore", file)["workspaces"]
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


def test_d7_a_backup_holds_the_workspaces_that_the_settings_do_not_name(filled, terminal, tmp_path):
    repo = make_repo(tmp_path / "terminal/spaces/rival/team/handbook")
    taken = terminal.json("backup", tmp_path / "b")
    assert (taken["workspaces"], taken["repositories"]["included"]) == (BOTH, [str(repo)])
    before = contents(filled, but=("workspaces", "audit"))
    assert terminal.json("restore", tmp_path / "b", "--replace")["not_in_settings"] == ["rival"]
    assert contents(filled, but=("workspaces", "audit")) == before
    with filled.unscoped() as tx:
        assert (breaches(tx), tx.values("select workspace from workspaces")) == ([], [])


@pytest.mark.parametrize(
    "change", ["drop policy own_workspace on spills", "create policy less on spills as restrictive using (false)"]
)
def test_d7_a_backup_that_cannot_read_every_row_fails(filled, terminal, tmp_path, change):
    with filled.unscoped() as tx:
        tx.run(change)
    assert "spills" in terminal.run("backup", tmp_path / "b", code=1)
    assert not (tmp_path / "b").exists()


def test_d7_a_backup_that_lacks_a_repository_fails_and_replaces_no_whole_one(filled, terminal, tmp_path):
    terminal.run("backup", tmp_path / "b")
    whole = (tmp_path / "b").read_bytes()
    with filled.tx("rival") as tx:
        spaces.put(tx, Workspace(), str(tmp_path / "terminal/spaces/rival/team/lost"), Terms())
    said = terminal.run("backup", tmp_path / "b", "--overwrite", code=1)
    assert "team/lost" in said and "b.incomplete" in said
    assert (tmp_path / "b").read_bytes() == whole


def test_d7_a_restore_names_what_it_would_destroy_and_asks(filled, terminal, tmp_path, make_trigger, monkeypatch):
    terminal.run("backup", file := tmp_path / "b")
    with filled.tx("later") as tx:
        workspaces.ensure(tx)
        make_trigger(tx)
    for flags in ((), ("--replace",)):
        said = terminal.run("restore", file, *flags, code=1)
        assert "later: all of it" in said and "acme: " in said and "--yes" in said
    with pytest.raises(SpolaError, match="holds data, of: later"):
        restore(filled, file, file.parent, "operator", BOTH)

    for answer, code, left in (("no\n", 1, 1), ("yes\n", 0, 0)):
        keyboard, line = os.openpty()
        with open(keyboard, "w") as typing, open(line) as stdin:
            print(answer, end="", file=typing, flush=True)
            monkeypatch.setattr(sys, "stdin", stdin)
            terminal.run("restore", file, code=code)
        with filled.tx("later") as tx:
            assert tx.value("select count(*) from triggers") == left
    assert "Discarded" in terminal.run("restore", file, "--yes")


def test_d8_a_restore_brings_back_no_revoked_key_deleted_message_or_erased_person(
    database, terminal, make_trigger, tmp_path
):
    with database.tx("acme") as tx:
        deleted, _, _ = (make_trigger(tx, text, author=text) for text in ("zebra", "okapi", "tapir"))
    terminal.run("keys", "create", "--scope", "hooks")
    terminal.run("backup", tmp_path / "b")
    terminal.run("keys", "revoke", terminal.json("keys", "list")[0]["id"])
    terminal.run("erase", "okapi", "--yes")
    with database.tx("acme") as tx:
        tx.run(
            "update triggers set kind = 'delete', ref = :ref where id = :id", ref=deleted.ref, id=make_trigger(tx).id
        )
    terminal.run("restore", tmp_path / "b", "--replace")
    with database.tx("acme") as tx:
        assert tx.values("select text from triggers where text <> ''") == ["tapir"]
        assert tx.values("select revoked from keys") == [True]
