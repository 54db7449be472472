"""Whatever waits or grows has a deadline. The tests age the rows, and take the daemon's steps themselves."""

import threading
from types import SimpleNamespace

import pytest

from config.load import load
from config.process import programs
from config.settings import Workspace
from integrations import registry
from memory import evolve
from ports.mandate import Mandate
from spola.control.housekeeping import Deadlines
from spola.daemon.roles.worker import run_background_job
from store import cards, workspaces
from store.access import keys, sign_ins
from store.intake import threads
from store.knowledge import prompts
from store.tasks import jobs, sessions, workers
from tests.repos import make_repo
from tests.web.test_a2a_server import Server, gist
from work.cards import merge_cards
from work.spaces.mirrors import Spaces
from work.tasks import lifecycle
from work.tasks.tree import create_worker
from workers.checkout.clone import Clone
from workers.checkout.old_clones import OldClones
from workers.sandbox.host import Host


@pytest.fixture
def server(database, tmp_path):
    return Server(database, tmp_path)


def days_later(server, days):
    with server.tx() as tx:
        for table, column in [
            ("sessions", "updated_at"), ("card_steps", "at"), ("a2a_tasks", "updated_at"), ("parts", "beat_at"),
            ("mcp_sessions", "created_at"), ("oauth_tokens", "expires_at"), ("sign_ins", "expires_at"),
        ]:  # fmt: skip
            tx.run(f"update {table} set {column} = {column} - :days * interval '1 day'", days=days)
    deadlines = Deadlines(server.database, "acme", server.services["acme"].settings)
    deadlines.poll()
    deadlines.poll()


def replaying(tx, text):
    card = evolve.propose(tx, prompts.ROUTER, text, None, "", "team", "ann")
    jobs.put(tx, "replay", card.id)
    return card


def test_d14_a_replay_that_crashes_is_lost_or_hangs_leaves_its_card_to_people(server, database, tmp_path):
    def broken(role):
        raise RuntimeError("a fault that nobody foresaw")

    def states():
        with server.tx() as tx:
            return [cards.find(tx, card.id).state for card in (crashed, lost, hung)]

    with server.tx() as tx:
        crashed, lost, hung = (replaying(tx, text) for text in ("Be brief.", "Be kind.", "Be quick."))
        tx.run("delete from chores where subject = :id", id=lost.id)
        job = tx.value("select id from chores where subject = :id", id=crashed.id)
    wiring = SimpleNamespace(
        database=database, config=load(home=tmp_path, environ={}), services=server.services, caller=broken
    )
    run_background_job(wiring, threading.Event(), "acme", job)
    assert states() == ["proposed", "reviewing", "reviewing"]
    days_later(server, 0)
    assert states() == ["proposed", "proposed", "reviewing"]
    days_later(server, 1)
    assert states() == ["proposed"] * 3 and server.sql("select id from chores") == []
    assert all("could not be done" in content for content in server.sql("select content from cards"))


def test_d14_a_review_and_then_a_decision_have_a_deadline_and_the_requester_is_told(server, make_trigger):
    with server.tx() as tx:
        author = create_worker(tx, make_trigger(tx), "Fix", "Fix.", "/shop", Mandate(("/shop",)))
        workers.set_published(tx, author.id, "a" * 40)
        pushed = {"repo": "/shop", "branch": author.branch, "base": "main", "sha": "a" * 40, "reviewer": "reviewer"}
        merge_cards.publish(tx, author, pushed | {"rounds": 2, "title": "Fix", "body": "", "diff": ""}, {})
        lifecycle.report(tx, author.id, "done", "Fixed.")
    for days, state, told in [
        (0.9, "reviewing", ""),
        (0.2, "proposed", "no verdict"),
        (89, "proposed", ""),
        (2, "expired", "is kept"),
    ]:
        days_later(server, days)
        assert server.sql("select state from cards") == [state]
        assert told in server.sql("select payload ->> 'text' from outbox where kind = 'say' order by seq")[-1]
    assert server.sql("select state from sessions order by id") in (["done", "stopped"], ["stopped", "done"])


def test_d14_a_task_that_nobody_answers_ends_visibly_but_not_during_a_pause(server, make_trigger):
    by_worker, by_router = server.send(), server.send()
    server.report(asking := server.start_worker(by_worker), "waiting", "Which shelf?")
    with server.tx() as tx:
        tx.run("update triggers set state = 'done'")
        threads.set_awaits(tx, by_router["id"], "partner")
        tending, timed = (create_worker(tx, make_trigger(tx), "Fix", "Fix.", None, Mandate()) for _ in range(2))
        sessions.set_state(tx, tending.id, "waiting")
        workers.set_pull_state(tx, tending.id, "open")
        sessions.set_state(tx, timed.id, "waiting", after=3600)
    assert [gist(server.get(task))[0] for task in (by_worker, by_router)] == ["INPUT_REQUIRED"] * 2
    days_later(server, 29)
    with server.tx() as tx:
        workspaces.set_paused(tx, True)
    days_later(server, 2)
    assert server.sql("select state from sessions where role = 'worker'") == ["waiting"] * 3
    with server.tx() as tx:
        workspaces.set_paused(tx, False)
    days_later(server, 0)
    assert server.sql("select id from sessions where state = 'stopped'") == [asking.id]
    state, said = gist(server.get(by_worker))
    assert (state, "waited for 30 days. Its work is kept" in said) == ("CANCELED", True)
    assert gist(server.get(by_router))[0] == "CANCELED"


def test_d14_abandoned_sessions_grants_and_links_are_capped_and_then_removed(server):
    with server.tx() as tx:
        tx.run("""insert into mcp_sessions (id, credential, agent, audience, created_at)
                  select 'ses_' || n, 'busy', 'coder', 'team', now() - n * interval '1 s' from generate_series(1, 1500) n""")
        newest = [sign_ins.open_mcp_session(tx, name, None, "coder", None, "team").id for name in ("calm", "busy")]
        kept = tx.values("select id from mcp_sessions")
        assert (len(kept), {*newest, "ses_1"} <= set(kept), "ses_1500" in kept) == (1001, True, False)
        for kind in ("code", "refresh"):
            keys.issue_token(tx, keys.create_grant(tx, "client", kind, None, None).id, kind)
        sign_ins.add(tx, "link", "secret", sign_ins.Holder(name="ann"), 900)
        tx.run("insert into parts (node, role, backend) values ('a pod that is gone', 'edge', 0)")
    days_later(server, 1)
    with server.tx() as tx:
        assert {key.name for key in keys.every(tx)} == {"partner", "refresh (OAuth)"}
    days_later(server, 30)
    counts = [
        server.sql(f"select count(*) from {table}")[0]
        for table in ("mcp_sessions", "oauth_tokens", "sign_ins", "parts", "keys")
    ]
    assert counts == [0, 0, 0, 0, 1]


def test_d14_an_ended_workers_clone_goes_unless_it_holds_unpublished_work(server, database, tmp_path, make_trigger):
    home = tmp_path / "home"
    home.mkdir()
    (home / "spola.toml").write_text("[workspaces.acme]")
    repo, far = str(make_repo(tmp_path / "shop")), Spaces(home, "acme", Workspace(), registry.forges(Workspace()))
    host, base = Host(load(home=home, environ={}), programs.bubblewrap()), far.sync(repo).default_branch

    def ended(command, days, repo=repo):
        with server.tx() as tx:
            worker = create_worker(tx, make_trigger(tx), "Fix", "Fix.", repo, Mandate())
            lifecycle.stop(tx, worker.id, "Stopped.")
            tx.run(
                "update sessions set updated_at = now() - :days * interval '1 day' where id = :id",
                id=worker.id,
                days=days,
            )
        environment = host.open(folder := workers.folder_of(home, "acme", worker.id), "acme", repo, threading.Event())
        if repo:
            Clone(environment, far.mirror(repo), folder).create(worker.branch, base)
        assert environment.run(command).exit == 0
        environment.close()
        return folder

    aside = "git checkout -qb aside && git commit -q --allow-empty -m aside && git checkout -q -"
    kept = {ended("echo new >notes.txt", 8), ended(aside, 8), ended("true", 6), ended("echo new >notes.txt", 8, None)}
    ended("mkdir node_modules && touch node_modules/left.js", 8)
    (home / "workers/acme/trash-of-a-crash/tree").mkdir(parents=True)
    OldClones(home, database, "acme", host, far, "here").poll()
    assert set((home / "workers/acme").iterdir()) == kept
