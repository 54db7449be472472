"""Patrols over a real store, with logs that the tests write."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from config.settings import Settings
from store.tasks.patrols import Verdict
from watchdog import escalation
from watchdog.patrol import patrol
from work.tasks import lifecycle

SETTINGS = Settings.model_validate({"workspaces": {"acme": {}}})


def look(worker):
    return patrol(worker.database, SETTINGS, None)


def rule(worker, action, judged):
    with worker.database.tx("acme") as tx:
        escalation.from_model(tx, worker.id, SETTINGS, Verdict("model", action, "It circles.", judged))


def instruct(worker, text="Use the other makefile."):
    with worker.database.tx("acme") as tx:
        lifecycle.instruct(tx, worker.id, text)


def test_a_loop_climbs_one_rung_at_a_time_however_many_watchdogs_look(worker):
    for taken in (["nudge"], ["nudge", "restart"], ["nudge", "restart", "escalate"]):
        worker.runs(times=6)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(look, [worker] * 8))
        assert worker.remedies == taken
        worker.sql("update sessions set stale = false")
    assert len(worker.sql("select text from inbox")) == 2
    (said,) = worker.sql("select payload ->> 'text' from outbox where kind = 'say'")
    assert "`make`, 18 times: failed with `no makefile" in said
    assert "nudged it once and restarted it once" in said


def test_d13_the_account_of_a_loop_names_each_call_once_whatever_varies(worker):
    for patrol_number in range(2):
        for n in range(30):
            worker.runs("date +%N; make", f"{patrol_number}{n * 7919 % 101}\nno makefile\n[exit code 2]")
        look(worker)
    (said,) = worker.sql("select payload ->> 'text' from outbox where kind = 'say'")
    assert "`date +%N; make`, 60 times" in said


def test_a_fast_loop_brings_the_next_patrol_forward_and_skips_the_restart(worker):
    assert look(worker).pause == 60
    worker.runs(times=45)
    assert look(worker).pause < 60
    worker.runs(times=10)
    look(worker)
    assert worker.remedies == ["nudge", "escalate"]


def test_another_loop_or_a_persons_word_starts_again_with_a_nudge(worker):
    worker.runs(times=6)
    look(worker)
    worker.runs("tox", "no tox.ini\n[exit code 1]", times=6)
    look(worker)
    instruct(worker)
    worker.runs("tox", "no tox.ini\n[exit code 1]", times=6)
    look(worker)
    assert worker.remedies == ["nudge"] * 3


@pytest.mark.parametrize(
    ("meanwhile", "void"),
    [
        (lambda worker: worker.runs(times=30), None),
        (lambda worker: worker.runs(result=None), None),
        (lambda worker: worker.runs(result="built\n[exit code 0]"), "it has done something new since"),
        (lambda worker: worker.runs("ls", result=None), "it has done something new since"),
        (instruct, "a person has instructed it since"),
        (lambda worker: worker.sql("update sessions set state = 'done'"), "it is no longer at work"),
        (lambda worker: worker.sql("update workspaces set paused = true"), "it is no longer at work"),
    ],
)
def test_a_verdict_is_void_once_the_worker_has_moved_on(worker, meanwhile, void):
    judged = worker.runs(times=2)
    meanwhile(worker)
    rule(worker, "escalate", judged)
    assert worker.sql("select void from verdicts") == [void]
    assert (worker.sql("select state from sessions") == ["stopped"]) == (void is None)


def test_a_command_that_the_judge_saw_running_is_nothing_new(worker):
    worker.runs()
    rule(worker, "restart", worker.runs("tox", result=None))
    assert worker.remedies == ["restart"]


def test_the_models_remedies_are_capped(worker):
    for action in ["nudge"] * 5 + ["restart"] * 3:
        rule(worker, action, worker.runs())
    assert worker.remedies == ["nudge"] * 3 + ["restart"] * 2 + ["escalate"]


def test_a_hand_over_keeps_what_people_said_after_the_brief(worker):
    instruct(worker)
    worker.sql("update inbox set state = 'read'")
    rule(worker, "restart", worker.runs())
    assert "Use the other makefile." in worker.sql("select text from inbox where state = 'unread'")[0]


def test_failed_resumes_earn_one_restart(worker):
    worker.runs()
    worker.sql("update sessions set crashes = 3")
    look(worker), look(worker)
    assert (worker.remedies, worker.sql("select stale from sessions")) == (["restart"], [True])


@pytest.mark.parametrize(("write", "taken"), [("true", ["nudge"]), ("false", [])])
def test_an_unchanged_tree_earns_one_nudge_unless_the_task_is_read_only(worker, write, taken):
    worker.sql(
        f"update workers set steps = 40, unchanged_steps = 40, mandate = mandate || jsonb_build_object('write', {write})"
    )
    for number in range(8):
        worker.runs(f"cat {number}.py", f"part {number}\n[exit code 0]")
        look(worker)
    assert worker.remedies == taken


HOUR_AGO = "now() - interval '1 hour'"


@pytest.mark.parametrize(
    ("fault", "key"),
    [
        ("alter table verdicts no force row level security", "perimeter"),
        (f"update triggers set state = 'new', received_at = {HOUR_AGO}", "inbox"),
        (f"update outbox set attempts = 3, created_at = {HOUR_AGO}", "outbox"),
        ("update outbox set kind = 'say', state = 'failed'", "delivery"),
        (f"update sessions set not_before = {HOUR_AGO}", "queue"),
        ("update sessions set role = 'router', crashes = 2", "turns"),
        ("update sessions set delays = 4", "model"),
        (f"with late as (update inbox set due_at = {HOUR_AGO}) update sessions set state = 'waiting'", "waits"),
        (
            "insert into parts (node, role, backend, problem, warnings) "
            "values ('n', 'edge', pg_backend_pid(), 'acme/shop is gone', "
            """'[{"text": "acme: acme/shop: 404", "workspace": "acme", "source": "github"}]')""",
            "source The GitHub connector",
        ),
    ],
)
def test_each_fault_of_the_system_is_seen_and_told_without_the_workspaces_data(worker, fault, key):
    instruct(worker)
    with worker.database.tx("acme") as tx:
        lifecycle.show_progress(tx, worker.id)
    absent = {problem.key for problem in look(worker).problems}
    assert absent == {"edge", "router", "worker"}
    worker.sql(fault)
    problems = look(worker).problems
    assert {problem.key for problem in problems} - absent == {key}
    assert "acme" not in str(problems)
