"""`spola doctor` as a whole, and its checks of this machine and the store. The model is scripted."""

import json
import os
import socket
import tempfile
import threading
import time
from pathlib import Path

import psycopg
import pytest

from config.errors import SpolaError
from config.load import load
from config.process import programs
from config.process.paths import cache_folder
from config.secrets.redact import Redactor
from integrations import clock
from ports.setup import Check, ok
from spola.setup.doctor import examination, machine, stores
from spola.setup.doctor.findings import run_all
from store import migrate, workspaces
from store.coordination import heartbeats
from store.database import Database
from tests.doubles.model import error
from tests.ports import free_port
from tests.setup.findings import found, states
from tests.setup.services import APP_TOKEN, confirms
from tests.setup.terminal import Terminal
from tests.world import toml


@pytest.fixture
def cache_of_programs():
    """Without the embedding models, which take seconds to load. PostgreSQL's user may not enter pytest's folders."""
    programs.server("postgres"), programs.bubblewrap()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for ready in cache_folder().glob("*/complete"):
            Path(folder, ready.parent.name).symlink_to(ready.parent)
        yield folder


def test_with_no_settings_it_tries_the_embedded_servers_and_says_how_to_begin(embedded_world, cache_of_programs):
    terminal = Terminal(["doctor"], embedded_world.env | {"SPOLA_CACHE": cache_of_programs})
    try:
        assert terminal.ended() == 1
    finally:
        terminal.close()
    for line in ("warning  settings", "ok       store", "ok       schema", "ok       perimeter", "ok       redis"):
        assert line in terminal.text
    assert "failed   model" in terminal.text and "→ Run `spola init`" in terminal.text
    assert not (embedded_world.home / "servers/postgresql/postmaster.pid").exists()


@pytest.mark.processes
def test_beside_a_running_daemon_all_is_well_and_nobody_hears_of_it(world, slack, github):
    world.model.other = confirms
    world.workspace |= {"slack": slack.settings, "github": github.settings()}
    world.start()
    rows = world.json("doctor")
    assert {row["check"] for row in rows if row["state"] == "ok"} == {
        "settings", "git", "disk", "port", "clock", "store", "schema", "perimeter", "redis", "daemon", "sandbox", "model",
        "slack", "slack-scopes", "slack-channels", "github", "repository",
    }  # fmt: skip
    assert {row["subject"] for row in rows if row["check"] == "clock"} == {"PostgreSQL", "Slack", "GitHub"}
    assert len(world.model.prompts) == 1  # Five roles, one model.
    assert slack.messages == slack.ephemeral == [] and {r.method for r in github.log if "/git/" not in r.path} == {
        "GET"
    }

    (world.home / "spola.toml").write_text("[server")
    world.run("reload", code=2)
    (stale,) = examination.in_force(world.home, 60)
    assert stale.state == "warning" and "runs on earlier settings" in stale.detail


def test_with_everything_wrong_each_check_still_speaks_and_no_secret_shows(tmp_path, monkeypatch, model, slack, github):
    model.before = lambda request: error(401, f"Incorrect API key: {request.headers['authorization']}")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        settings = {
            "server": {"port": taken.getsockname()[1]},
            "store": {
                "database_url": f"postgresql://spola:the-store-password@127.0.0.1:{free_port()}/spola",
                "redis_url": f"redis://:the-redis-password@127.0.0.1:{free_port()}",
            },
            "models": {"default": model.settings("openai-chat")},
            "workers": {"mounts": [str(tmp_path / "absent")]},
            "memory": {"embeddings": "none"},
            "workspaces": {"acme": {
                "slack": slack.settings | {"bot_token": "xoxb-of-another-app", "app_token": APP_TOKEN + "0"},
                "github": github.settings() | {"token": "ghp_long_revoked"},
                "spaces": {str(tmp_path): {}},
                "rules": ["$SPOLA_HOME"],
            }},
        }  # fmt: skip
        (tmp_path / "spola.toml").write_text("\n".join(f"{key} = {toml(value)}" for key, value in settings.items()))
        (tmp_path / "secrets.env").touch()
        (tmp_path / "secrets.env").chmod(0o644)
        monkeypatch.setenv("SPOLA_HOME", str(tmp_path))
        report = examination.examine(tmp_path / "spola.toml", None, 60, lambda _: None)
    failures = [finding for finding in report.findings if finding.state == "failed"]
    assert report.exit_code == 1 and all(finding.remedy for finding in failures)
    assert [finding.check for finding in failures] == [
        "port", "store", "redis", "sandbox", "model", "slack", "slack-socket", "github", "repository", "space",
    ]  # fmt: skip
    unexpanded, exposed = (
        finding.detail for finding in report.findings if finding.state == "warning" and finding.check == "settings"
    )
    assert "is the plain text $SPOLA_HOME" in unexpanded and "chmod 600" in exposed
    assert "broke off" not in str(report) and "[redacted]" in failures[4].detail
    assert not any(
        secret in str(report) for secret in ("-password", "scripted-model-key", "xoxb-of", "ghp_long", APP_TOKEN)
    )


def test_wrong_settings_exit_with_2_and_the_machine_is_checked_all_the_same(embedded_world):
    embedded_world.settings["server"]["prot"] = 1
    rows = json.loads(embedded_world.run("doctor", "--json", code=2))
    assert (rows[0]["state"], "server.prot" in rows[0]["detail"]) == ("failed", True)
    assert {"git", "disk"} < {row["check"] for row in rows}


def test_a_check_that_hangs_or_breaks_hides_no_other():
    released = threading.Event()

    def hanging():
        yield ok("slack", "so far")
        released.wait()

    def refusing():
        raise SpolaError("refused")

    late = run_all([Check("slack", hanging, "Renew the token.")], 0.2)[-1]
    assert (late.state, late.detail, "--timeout" in late.remedy) == ("failed", "no answer within 0.2 s", True)
    released.set()
    checks = [Check("git", refusing, "Mend."), Check("disk", lambda: {}["x"], "Mend."), Check("slack", hanging, "")]
    assert [finding.detail for finding in run_all(checks, 60)] == [
        "refused",
        "the check broke off: KeyError: 'x'",
        "so far",
    ]


def store(database):
    return found(Check("store", lambda: stores.postgresql(database, ["acme"]), "Check the address."))


@pytest.fixture
def empty(database_url):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute("drop schema public cascade; create schema public")
    yield (database := Database(database_url, Redactor()))
    database.close()


def test_c2_it_says_what_an_upgrade_would_migrate_and_migrates_nothing(empty):
    with empty.unscoped() as tx:
        migrate.upgrade(tx, "0002")
    schema = store(empty)["schema"]
    assert schema.state == "warning" and "spola backup" in schema.remedy
    assert [line.split()[0] for line in schema.detail.splitlines()[1:]] == migrate.revisions()[2:]
    assert "0003 Schedules and their slots\n" in schema.detail
    with empty.unscoped() as tx:
        assert migrate.revision_of(tx) == "0002"
        tx.run("update alembic_version set version_num = '9999'")
    assert "Upgrade Spola" in store(empty)["schema"].remedy


def test_a_database_that_is_shared_or_read_only_is_found_before_the_first_start(empty):
    with empty.unscoped() as tx:
        tx.run("create table invoices (id int)")
    assert "invoices: row-level security is not enabled" in store(empty)["perimeter"].detail
    with empty.unscoped() as tx:
        assert tx.values("select tablename from pg_tables where schemaname = 'public'") == ["invoices"]
        tx.run("revoke create on schema public from spola")
    assert "may not create tables" in store(empty)["store"].detail
    with empty.unscoped() as tx:
        tx.run(f"alter database {tx.value('select current_database()')} set default_transaction_read_only = on")
    empty.close()
    assert "read-only" in store(empty)["store"].detail


def test_a_broken_perimeter_a_stuck_daemon_and_a_pause_are_told(database):
    assert states(store(database)) == {
        "clock": "ok",
        "store": "ok",
        "schema": "ok",
        "perimeter": "ok",
        "daemon": "skipped",
    }
    with database.tx("acme") as tx:
        tx.run("alter table triggers no force row level security")
        workspaces.set_paused(tx, True)
    heartbeat = heartbeats.Heartbeat(database, "here", "worker")
    heartbeat.beat("Workers cannot start", [])
    told = {(item.check, item.state): item for item in stores.postgresql(database, ["acme"])}
    assert "triggers:" in told["perimeter", "failed"].detail
    assert "Workers cannot start" in told["daemon", "failed"].detail and "resume" in told["daemon", "warning"].remedy


@pytest.mark.parametrize(
    ("off", "state", "words"), [(2, "ok", "within"), (35, "warning", "behind"), (-600, "failed", "600 s ahead")]
)
def test_the_clock_is_judged_by_how_far_it_is_off(off, state, words):
    finding = clock.compare("PostgreSQL", (now := time.time()) + off, now)
    assert finding.state == state and words in finding.detail


def test_a_slow_answer_is_not_taken_for_drift():
    assert clock.compare("Slack", time.time() - 100, time.time() - 120).state == "ok"


def test_the_disk_is_judged_by_its_room_and_by_writing(tmp_path):
    (tmp_path / "file").touch()
    cases = [(tmp_path / "new", 0, 0), (tmp_path, 0, 2**62), (tmp_path, 2**62, 2**62), (tmp_path / "file/home", 0, 0)]
    assert [next(machine.disk(*case)).state for case in cases] == ["ok", "warning", "failed", "failed"]


def test_git_that_is_absent_or_old_fails_and_a_local_space_must_be_a_repository(tmp_path, monkeypatch, shop):
    assert next(machine.local_space(shop)).state == "ok"
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not installed" in found(*machine.checks(tmp_path))["git"].detail
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.25.1\n")  # A stand-in for an old git.
    (tmp_path / "git").chmod(0o755)
    assert "2.25.1 is too old" in found(*machine.checks(tmp_path))["git"].detail


def test_a_spaces_own_environment_is_tried_too_and_no_sandbox_is_a_warning(tmp_path):
    (tmp_path / "spola.toml").write_text(
        f'workers.environment = "unconfined"\n[workspaces.acme.spaces."{tmp_path}"]\nmounts = ["{tmp_path}/absent"]'
    )
    default, space = run_all(
        machine.sandbox_checks(load(home=tmp_path, environ={"PATH": os.environ["PATH"]}), ["acme"]), 60
    )
    assert (default.state, space.state, space.subject) == ("warning", "failed", f"unconfined for {tmp_path}")


@pytest.mark.parametrize(
    ("file", "content", "remedy"),
    [
        ("proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_parser"),
        ("proc/sys/kernel/unprivileged_userns_clone", "0", "kernel.unprivileged_userns_clone = 1"),
        ("proc/sys/user/max_user_namespaces", "0", "user.max_user_namespaces = 15000"),
        (".dockerenv", "", "seccomp=unconfined"),
        ("run/.containerenv", "", "seccomp=unconfined"),
    ],
)
def test_restricted_user_namespaces_get_the_remedy_of_their_cause(tmp_path, file, content, remedy):
    assert remedy not in machine.namespace_remedy(tmp_path, {})
    (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / file).write_text(f"{content}\n")
    assert remedy in machine.namespace_remedy(tmp_path, {})
    assert '"ssh"' in machine.namespace_remedy(tmp_path, {"KUBERNETES_SERVICE_HOST": "127.0.0.1"})
