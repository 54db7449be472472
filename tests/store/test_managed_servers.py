"""Servers as providers set them up: each works, or is refused with its cause. All are real, and the test's own."""

import contextlib
import os
import secrets
import subprocess
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import psycopg
import pytest
import redis

from config.errors import SpolaError
from config.load import load
from config.process import programs
from spola.daemon import processes
from spola.daemon.stores import open_stores
from spola.setup.doctor import stores as doctor
from store import migrate, workspaces
from store.coordination import heartbeats, queue
from store.coordination.queue import QueueDown, WorkQueue
from tests.ports import free_port
from tests.programs import require
from tests.world import until


@contextlib.contextmanager
def stores_at(folder, database_url, redis_url=None):
    given = f'database_url = "{database_url}"\n' + (f'redis_url = "{redis_url}"\n' if redis_url else "")
    (folder / "spola.toml").write_text(f'[memory]\nembeddings = "none"\n[store]\n{given}[workspaces.acme]')
    with open_stores(load(home=folder, environ={}), lazily=True) as stores:
        yield stores


def causes(folder, database_url, redis_url=None):
    """What start-up says, and what the doctor says."""
    with stores_at(folder, database_url, redis_url) as stores:
        with pytest.raises(SpolaError) as refusal:
            processes.build(stores, ["router"], first=True)
        (check,) = doctor.checks(stores, ["store" if redis_url else "redis"])
        try:
            told = " ".join(finding.detail for finding in check.run() if finding.state == "failed")
        except SpolaError as error:
            told = str(error)
    return str(refusal.value), told


@pytest.fixture
def owned(postgres):
    """Makes an empty database, and a role with these attributes that owns it."""
    made = []

    def make(attributes="", options=""):
        made.append(name := f"managed_{secrets.token_hex(4)}")
        admin.execute(f"create role {name} login {attributes}")
        admin.execute(f"create database {name} owner {name} template template0 strategy file_copy {options}")
        return postgres.database_url.replace("spola@/spola?", f"{name}@/{name}?")

    with psycopg.connect(postgres.admin_url, autocommit=True) as admin:
        yield make
        for name in made:
            admin.execute(f"drop database {name} with (force)")


def test_v6_an_owner_that_bypasses_row_level_security_works_as_a_plain_role(owned, tmp_path):
    for _ in range(2):  # The second shares its server with the first.
        with stores_at(tmp_path, owned("bypassrls createrole createdb")) as stores:
            stores.prepare()
            with stores.database.unscoped() as tx:
                assert (workspaces.breaches(tx), tx.values("select workspace from workspaces")) == ([], [])
            with stores.database.tx("acme") as tx:
                assert tx.values("select workspace from workspaces") == ["acme"]


def test_v6_a_database_that_cannot_serve_is_refused_with_its_cause(owned, database_url, tmp_path):
    with psycopg.connect(database_url, autocommit=True) as connection:
        connection.execute(f"alter database {connection.info.dbname} set default_transaction_read_only = on")
    for url, cause in [
        (owned("bypassrls"), "BYPASSRLS"),
        (owned(options="encoding 'LATIN1' locale_provider libc locale 'C'"), "LATIN1"),
        (database_url, "read-only"),
        (database_url.replace("spola@", "nobody@"), 'role "nobody" does not exist'),
        (f"{database_url}&pgbouncer=true", "pgbouncer"),
    ]:
        assert [cause in said for said in causes(tmp_path, url)] == [True, True], cause


@contextlib.contextmanager
def running(command, answers, **options):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, **options) as server:
        try:
            until(answers)
            yield
        finally:
            server.kill()


def test_v6_pgbouncer_works_in_session_mode_and_is_named_in_the_others(database_url, tmp_path):
    parsed, port = urlsplit(database_url), free_port()
    target = f"host={parse_qs(parsed.query)['host'][0]} dbname={parsed.path[1:]} user=spola"
    modes = "".join(f"{mode} = {target} pool_mode={mode}\n" for mode in ("session", "transaction", "statement"))
    (tmp_path / "pgbouncer.ini").write_text(
        f"[databases]\n{modes}[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
    )
    url = f"postgresql://spola@127.0.0.1:{port}"

    def answers():
        with contextlib.suppress(psycopg.OperationalError), psycopg.connect(f"{url}/session"):
            return True

    # It refuses root. It becomes the user who may enter the server's socket folder.
    user = [] if os.geteuid() else ["-u", Path(parse_qs(parsed.query)["host"][0]).owner()]
    with running([require("pgbouncer"), *user, tmp_path / "pgbouncer.ini"], answers):
        for mode in ("transaction", "statement"):
            for said in causes(tmp_path, f"{url}/{mode}"):
                assert "PgBouncer" in said and "transaction mode" in said
        with stores_at(tmp_path, f"{url}/session") as stores:
            stores.prepare()
            heart = heartbeats.Heartbeat(stores.database, "here", "edge")
            heart.beat(None, [])
            with stores.database.unscoped() as tx:
                assert [part.role for part in heartbeats.alive(tx)] == ["edge"]
            heart._connection.close()
            with stores.database.unscoped() as tx:  # The pooler keeps its connection, which must not bar an upgrade.
                assert migrate.running_parts(tx) == ""


@contextlib.contextmanager
def redis_server(folder, *options):
    port = free_port()
    command = [programs.server("valkey-server"), "--bind", "127.0.0.1", "--port", str(port), "--save", "", *options]
    with redis.Redis(port=port, host="127.0.0.1", retry=None) as admin:

        def answers():
            with contextlib.suppress(redis.ConnectionError):
                return admin.ping()

        with running(command, answers, cwd=folder):
            yield admin, f"redis://127.0.0.1:{port}"


def test_v6_a_redis_cluster_is_refused_by_name(database_url, tmp_path):
    with redis_server(tmp_path, "--cluster-enabled", "yes", "--cluster-port", str(free_port())) as (admin, url):
        assert all("cluster mode" in said for said in causes(tmp_path, database_url, url))
        admin.execute_command("cluster addslotsrange", 0, 16383)
        until(lambda: "'ok'" in str(admin.execute_command("cluster info")))
        assert all("cluster mode" in said for said in causes(tmp_path, database_url, url))


def test_v6_a_redis_that_answers_and_takes_no_job_is_never_healthy(database_url, tmp_path):
    with redis_server(tmp_path) as (admin, url), queue.connect(url) as connection:
        admin.execute_command("acl setuser narrow on >word ~* +@all -blpop")
        for login, cause in (("narrow:word", "blpop"), ("narrow:wrong", "password")):
            assert all(cause in said for said in causes(tmp_path, database_url, url.replace("//", f"//{login}@")))
        work = WorkQueue(connection)
        work.check()
        assert admin.keys() == []

        admin.config_set("maxmemory", 1)
        with pytest.raises(QueueDown):
            work.offer([("acme", "wrk_1")])
        with pytest.raises(QueueDown, match="maxmemory"):
            work.check()
        admin.config_set("maxmemory", 0)
        work.check()

        admin.replicaof("127.0.0.1", free_port())
        with pytest.raises(QueueDown, match="replica"):
            work.check()
        assert all("replica" in said for said in causes(tmp_path, database_url, url))
