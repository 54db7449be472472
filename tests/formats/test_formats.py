"""What each released version stored still opens, whole. The model is scripted."""

import gzip
import json
from pathlib import Path

import psycopg
import pytest

from config.secrets.redact import Redactor
from config.settings import Workspace
from store import agents, cards, migrate, spaces
from store.backup import file_format
from store.database import Database
from store.intake import schedules, triggers
from store.tasks import entries, workers
from store.workspaces import breaches
from tests.doubles.model import echo
from tests.formats import stored
from tests.repos import git
from tests.world import until
from work.restore import restore

pytestmark = pytest.mark.parametrize("folder", [stored.FOLDER / name for name in stored.VERSIONS], ids=stored.VERSIONS)


def assert_whole(database, folder):
    """The dump and the backup are of one moment, so the backup says how many rows each table had."""
    with file_format.reading(folder / "spola.backup") as reader:
        had = {heading.table: sum(1 for _ in rows) for heading, rows in reader.tables()}
    has = stored.counts(database)
    assert all(had.values()) and {table: rows for table, rows in had.items() if has[table] < rows} == {}
    with database.tx("acme") as tx:
        assert (migrate.revision_of(tx), breaches(tx)) == (migrate.revisions()[-1], [])
        assert tx.values("select text from facts") == [stored.FACT]
        assert agents.get(tx, "scribe").skills[0].name == "release-notes"
        assert [(card.title, card.state) for card in cards.every(tx)] == [("State the leave", "merged")]
        assert [(item.text, item.pattern.text) for item in schedules.live(tx)] == [("Stand-up", "0 9 * * 1")]
        assert [space.terms.approval.reviewer for space in spaces.every(tx, Workspace())] == ["reviewer"]
        assert any(stored.REQUEST in triggers.get(tx, key).text for key in tx.values("select id from triggers"))
        assert sorted(bool(entries.after(tx, worker.id)) for worker in workers.every(tx)) == [False, True, True, True]


def test_c2_the_settings_load_to_the_same_values(folder):
    then = json.loads((folder / "settings.json").read_text())
    assert stored.values_of(folder / "spola.toml") == then


def test_the_backup_restores_with_its_space(folder, database, tmp_path):
    (repo,) = restore(database, folder / "spola.backup", tmp_path, "operator").repositories
    assert_whole(database, folder)
    assert (Path(repo, "leave.md").read_text(), git(repo, "status", "--porcelain")) == (stored.DOCUMENT, "")
    with database.tx("acme") as tx:
        assert spaces.stored_as(tx, repo) == repo


def test_c2_the_database_migrates_and_its_queued_work_is_finished(folder, world, database_url):
    dump = gzip.decompress((folder / "database.sql.gz").read_bytes())
    with psycopg.connect(database_url, autocommit=True, user="postgres") as admin:
        admin.execute("drop schema public cascade; create schema public authorization spola")
        admin.execute(dump.replace(stored.HOME.encode(), bytes(world.home)))
    database = Database(database_url, Redactor())
    migrate.migrate(database)
    assert_whole(database, folder)
    database.close()
    assert sorted(world.states()) == ["done", "done", "ready", "waiting"]
    (waiting,) = world.sql("select id from sessions where role = 'worker' and state = 'waiting'")

    del world.workspace["github"]
    world.model.router = lambda prompt: echo(prompt) if stored.REQUEST in prompt.news else []
    world.start().run("workers", "steer", waiting, "the top one")
    until(lambda: world.states() == ["done"] * 4)
    world.settle()
    assert [sum(words in post for post in world.slack.posts()) for words in (stored.UNSENT, stored.REQUEST)] == [1, 1]
    assert any(
        stored.QUESTION in str(asked.turns) and "the top one" in asked.news for asked in world.model.asked("worker")
    )
