"""What was deleted, edited out or forgotten is in no table, file or later prompt. The model is scripted."""

import json
import subprocess
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from config.tables.workers import Approvals
from kernel import context
from ports.mandate import Mandate
from spola.control.knowledge import memory
from store import cards, outbox
from store.backup import backups
from store.intake import triggers
from store.knowledge import facts
from store.knowledge.facts import Statement
from store.tasks import entries, inbox, sessions, spills, workers
from store.tasks.entries import Call, Compaction, Note, Reasoning, Reply, Result
from tests.doubles.model import call
from tests.repos import git
from tests.world import DONE, FIX, PUBLISH, WAIT, until
from work import people
from work.cards import held_calls
from work.erasure import erasure
from work.tasks.tree import create_worker

CANARY = "CANARY-6"


def tables_holding(database, text=CANARY):
    with database.connect() as connection:
        tables = [heading.table for heading in backups.enclosed_tables(connection)]
    with database.tx("acme") as tx:
        dumps = {table: "\n".join(tx.values(f"select cast(t as text) from {table} t")).lower() for table in tables}
    return [table for table, dump in dumps.items() if text.lower() in dump or text.encode().hex() in dump]


def files_holding(folder):
    """Git's objects too, whether or not a branch leads to them."""
    found = [path for path in folder.rglob("*") if path.is_file() and CANARY.encode() in path.read_bytes()]
    for objects in folder.rglob("objects"):
        listing = ["git", "--git-dir", objects.parent, "cat-file", "--batch-all-objects", "--batch"]
        found += [objects] if CANARY.encode() in subprocess.run(listing, capture_output=True).stdout else []
    return found


def shown(message):
    return Note(f'<trigger id="{message.id}" from="Member">\n{message.text}\n</trigger>')


def step(tx, worker, name, result, **arguments):
    wanted = Call("call", name, said := json.dumps(arguments))
    entries.append(tx, worker.id, Reply("", (wanted,), native=[{"thinking": said}], reasoning=Reasoning("m", said)))
    if result is not None:
        entries.append(tx, worker.id, Result(wanted.id, result))
    return wanted


def context_of(tx, worker):
    return tuple(context.messages_of(entries.since_compaction(tx, worker.id)))


def edit(tx, message, text):
    fields = {name: getattr(message, name) for name in triggers.Event.__dataclass_fields__}
    event = replace(triggers.Event(**fields), kind="edit", key=text, text=text, at=datetime.now(UTC))
    triggers.judge(tx, triggers.record_in(tx, message.thread_id, "team", event), "explicit", "for a test")
    erasure.revise(tx, message.ref)


@pytest.fixture
def spread(database, make_trigger):
    """A message that a Worker, its child and the Router have each repeated, and a Worker that never saw it."""
    with database.tx("acme") as tx:
        request = make_trigger(tx, "fix the total", thread="one")
        message = make_trigger(tx, f"the staging login is {CANARY} for quagga", thread="one")
        worker = create_worker(tx, request, f"Use {CANARY}", f"Fix the total with {CANARY}", None, Mandate())
        child = create_worker(tx, request, "Log in", f"Log in with {CANARY}", None, Mandate(), parent=worker)
        other = create_worker(tx, make_trigger(tx, "update the docs"), "Docs", "Mind the login", None, Mandate())
        router = sessions.router_for(tx, "team")
        entries.append(tx, worker.id, shown(request))
        step(tx, worker, "shell", "def total(): pass", command="cat checkout.py")
        for session in (worker, router):
            entries.append(tx, session.id, shown(message))
        step(tx, worker, "shell", f"ok {CANARY}", command=f"login\n{CANARY}")
        entries.append(tx, router.id, Compaction((Note(f"<summary>They log in with {CANARY}.</summary>"),)))
        entries.append(tx, child.id, Note(f"<brief>Log in with {CANARY}</brief>"))
        entries.append(tx, other.id, Note("<brief>Mind the login</brief>"))
        spills.put(tx, f"a long output with {CANARY}", "team", session_id=worker.id)
        inbox.mention(tx, worker.id, f"done: {CANARY} works", kind="report", sender=child.id)
        outbox.say(tx, request, f"I used {CANARY}, as quagga.", worker_id=worker.id)
        outbox.say(tx, triggers.get(tx, other.trigger_id), f"By the way, it is {CANARY.lower()}.")
        cards.propose(tx, worker, "workflow", f"Log in with {CANARY}", f"+login {CANARY}", {})
        facts.add(tx, Statement(text=f"Use {CANARY}", audience="team", author="a", source="x", trigger_ids=("trg_x",)))
        tx.run("update outbox set state = 'sent'")
        tx.run("update workers set outcome = :text where id = :id", id=worker.id, text=f"It took {CANARY}")
        tx.run("update triggers set reason = :text where id = :id", id=other.trigger_id, text=f"it is not on {CANARY}")
        tx.run(
            """insert into verdicts (worker_id, judge, action, reason, judged, landed)
               values (:id, 'model', 'fine', :text, 1, 1)""",
            id=worker.id, text=f"It tries {CANARY}",
        )  # fmt: skip
    return message, worker, other


@pytest.mark.parametrize("how", ["deleted", "edited", "erased"])
def test_d8_no_table_holds_a_message_that_models_repeated(database, spread, how):
    message, worker, other = spread
    lease, bystander = (sessions.claim(database, "acme", session.id, "a test") for session in (worker, other))
    assert len(tables_holding(database)) >= 9
    with database.tx("acme") as tx:
        if how == "deleted":
            erasure.erase(tx, message.ref)
        elif how == "edited":
            edit(tx, message, "the staging login is in the vault")
        else:
            tx.run("update triggers set author = 'dana' where id = :id", id=message.id)
            erasure.erase_person(tx, "dana")
    assert tables_holding(database) == tables_holding(database, "quagga") == []
    with pytest.raises(sessions.LeaseLost), lease.tx() as tx:
        entries.append(tx, worker.id, Reply(f"A reply that was on its way: {CANARY}"))
    with bystander.tx() as tx:
        assert workers.get(tx, other.id).brief == "Mind the login"
        assert context_of(tx, other) == (Note("<brief>Mind the login</brief>"),)
        assert (workers.get(tx, worker.id).state, context.is_whole(context_of(tx, worker))) == ("ready", True)
        assert "def total" in str(entries.after(tx, worker.id))
        assert ("def total" in str(context_of(tx, worker))) == (how == "edited")


def test_d8_an_edit_that_adds_words_or_mends_a_typo_disturbs_nothing(database, make_trigger):
    with database.tx("acme") as tx:
        request = make_trigger(tx, "fix teh chekout total for release 2031b")
        worker = create_worker(tx, request, "Fix", request.text, None, Mandate())
        entries.append(tx, worker.id, shown(request))
    lease = sessions.claim(database, "acme", worker.id, "a test")
    with database.tx("acme") as tx:
        edit(tx, request, "please fix the checkout total and the tax for release 2031b")
    with lease.tx() as tx:
        assert (context_of(tx, worker), workers.get(tx, worker.id).brief) == ((shown(request),), request.text)


def test_d8_a_call_that_waited_for_approval_is_withdrawn_with_the_message(database, spread):
    message, worker, _ = spread
    with database.tx("acme") as tx:
        wanted = step(tx, worker, "shell", None, command=f"deploy {CANARY}")
        card = held_calls.hold(tx, worker, wanted, "Allow shell", wanted.arguments, Approvals())
        held_calls.park(tx, worker.id)
        erasure.erase(tx, message.ref)
        after = workers.get(tx, worker.id)
        assert (cards.find(tx, card.id).state, after.state, after.held_by) == ("superseded", "ready", None)
    assert tables_holding(database) == []


def test_d8_a_forgotten_fact_leaves_with_its_versions_and_the_logs_keep_the_rest(database, make_trigger):
    with database.tx("acme") as tx:
        message = make_trigger(tx, f"by the way, the door code is {CANARY}")
        said = Statement(text=f"The door code is {CANARY}", audience="team", author="a", source=message.thread_id)
        old = facts.add(tx, replace(said, trigger_ids=(message.id,)))
        new = facts.add(tx, replace(said, text="Ask quagga"), [old])
        worker = create_worker(tx, make_trigger(tx), "Fix", "Fix it.", None, Mandate())
        entries.append(tx, worker.id, Note(f"<memory>\n- {old.id}: {old.text}\n- {new.id}: {new.text}\n</memory>"))
        step(tx, worker, "shell", "the door opened", command=f"open {CANARY}")
        memory.forget(tx, people.operator("operator"), new.id)
        assert "the door opened" in str(entries.after(tx, worker.id))
    assert tables_holding(database) == tables_holding(database, "quagga") == []


def test_d8_a_worker_goes_on_without_the_message_and_keeps_its_other_work(world, database):
    def worker(prompt):
        if CANARY not in prompt.text:
            return DONE if prompt.results else PUBLISH
        note = call("write_file", path="notes.txt", content=f"login: {CANARY}\n")
        return WAIT if prompt.results else [FIX, note, call("shell", command=f"git add -A; git commit -m {CANARY}")]

    world.model.worker = worker
    root = world.start().say(f"the staging login is {CANARY}")
    world.mention("fix the total", thread=root)
    until(world.sleepers)
    assert "entries" in tables_holding(database) and files_holding(world.home)
    before = len(world.model.prompts)
    world.send(world.slack.delete(root))
    until(lambda: world.states() == ["done"])
    world.settle()
    assert [prompt for prompt in world.model.prompts[before:] if CANARY in json.dumps(prompt.body)] == []
    assert tables_holding(database) == files_holding(world.home) == []
    assert CANARY not in world.log + world.run("workers", "logs", world.worker_id())
    (diff,) = world.sql("select content from cards")
    assert "checkout.py" in diff and "+login: [deleted]" in diff

    world.run("spaces", "create", "handbook", "--documents")
    (space,) = map(Path, world.sql("select repo from spaces"))
    world.model.router = lambda prompt: [
        call("start_worker", trigger=found, title="Leave", brief="Write it down.", repo="handbook")
        for found in world.sql("select id from triggers where state = 'queued' and source = 'slack'")
    ]
    write = call("write_file", path="leave.md", content="25 days\n")
    world.model.worker = lambda prompt: DONE if prompt.results else [write, PUBLISH]
    root = world.say(f"leave is 25 days, and my code is {CANARY}")
    world.mention("write that down", thread=root)
    until(lambda: world.states() == ["done", "done"])
    world.settle()
    world.run("cards", "approve", world.sql("select id from cards order by created_at")[-1])
    assert CANARY in git(space, "log", "--all", "-p")
    world.send(world.slack.edit(root, "leave is 25 days"))
    world.settle()
    assert tables_holding(database) == files_holding(world.home) == []
    (filed,) = space.glob("threads/*")
    assert "write that down" in filed.read_text() and (space / "leave.md").read_text() == "25 days\n"
    assert git(space, "status", "--porcelain") == ""
    assert world.json("spaces", "history", "handbook")[0]["state"] == "merged"


def test_d8_words_that_two_messages_hold_go_with_the_second(database, spread, make_trigger):
    with database.tx("acme") as tx:
        again = make_trigger(tx, f"yes, {CANARY}", thread="one")
        tx.run("update triggers set received_at = now() + interval '1 hour' where id = :id", id=again.id)
        erasure.erase(tx, spread[0].ref)
        assert CANARY in triggers.get(tx, again.id).text
        erasure.erase(tx, again.ref)
    assert tables_holding(database) == []


@pytest.mark.parametrize(
    ("said", "was_read", "brief", "is_kept"),
    [
        ("is it base64?", True, "Decode the header", True),
        ("run the tests", False, "Decode the header, and run the tests", True),
        ("run the tests", True, "Decode the header, and run the tests", False),
    ],
)
def test_d8_a_worker_that_has_the_same_words_by_chance_keeps_its_log_and_files(
    database, make_trigger, tmp_path, said, was_read, brief, is_kept
):
    with database.tx("acme") as tx:
        message = make_trigger(tx, said)
        if was_read:
            entries.append(tx, sessions.router_for(tx, "team").id, shown(message))
        else:
            tx.run("update triggers set verdict = 'dropped' where id = :id", id=message.id)
        worker = create_worker(tx, make_trigger(tx), "Decode", brief, None, Mandate())
        entries.append(tx, worker.id, Note(f"<brief>{brief}</brief>"))
        step(tx, worker, "write_file", "Written.", path="header.py", content="import base64")
        (folder := workers.folder_of(tmp_path, "acme", worker.id)).mkdir(parents=True)
        erasure.erase(tx, message.ref, tmp_path)
        kept = str(context_of(tx, worker))
        assert "import base64" in kept and "Decode the header" in kept and folder.exists()
        assert (brief in kept, workers.get(tx, worker.id).brief == brief) == (is_kept, is_kept)


@pytest.mark.parametrize("how", ["deleted", "edited"])
def test_d8_a_name_that_the_worker_had_before_the_message_stays_in_its_work(database, make_trigger, tmp_path, how):
    with database.tx("acme") as tx:
        worker = create_worker(tx, make_trigger(tx, thread="one"), "Fix", "Fix it.", None, Mandate())
        tx.run(
            "insert into entries (session_id, seq, kind, body, at) values (:id, 1, 'note', :body, now() - interval '1 min')",
            id=worker.id, body={"kind": "note", "text": "The code has\nparse_v2_header."},
        )  # fmt: skip
        message = make_trigger(tx, f"does parse_v2_header take {CANARY}?", thread="one")
        entries.append(tx, worker.id, shown(message))
        step(tx, worker, "shell", "3 found", command="grep -c parse_v2_header *.py")
        (folder := workers.folder_of(tmp_path, "acme", worker.id)).mkdir(parents=True)
        if how == "deleted":
            erasure.erase(tx, message.ref, tmp_path)
        else:
            edit(tx, message, "never mind")
            assert "grep -c parse_v2_header" in str(entries.after(tx, worker.id, 1))
        assert folder.exists()
    assert tables_holding(database) == []
