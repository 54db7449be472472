"""A red default branch, against the running daemon and a scripted model."""

import re

import pytest

from tests.doubles.github_people import People
from tests.doubles.model import call, steps
from tests.repos import FIXED, git
from tests.world import DONE, FIX, PUBLISH, Gate, until

FAULT = "FAILED check.py::test_total - AssertionError: assert 7 == 12"
FLAKE = "##[error]Connection reset by peer while fetching packages"


@pytest.fixture
def people(world):
    world.workspace |= {"mode": "proactive", "rules": ["Mend red builds of main."], "batch_window": "0.1s"}
    world.model.policy = lambda prompt: [
        call("triage", trigger=t.id, verdict="act" if "ci_failed" in t.facts else "ignore", reason="the rule")
        for t in prompt.batch
    ]
    world.model.router = lambda prompt: [
        call("start_worker", trigger=t.id, title="Mend main", brief="It is red.") for t in prompt.batch
    ]
    return People(world)


def rerun(prompt):
    return call("rerun_ci", trigger=re.findall(r'<trigger id="(\w+)"[^>]*ci_failed', prompt.text)[-1])


def mend(prompt):
    return [rerun(prompt), DONE] if FLAKE[9:] in prompt.text else [FIX, PUBLISH, DONE]


def reasons(world):
    world.settle()
    return "\n".join(world.sql("select reason from triggers where kind = 'ci_failed' order by seq"))


def test_g4_a_flake_is_rerun_and_a_fault_gets_one_fix(world, people):
    world.model.worker, github = mend, world.github
    world.start()
    flaky = people.ran("main", log=FLAKE)
    world.settle()
    assert (github.reruns, github.pulls, world.slack.posts()) == ([flaky["id"]], [], [])
    flaky["conclusion"] = "success"
    people.deliver(*people.build_hooks(flaky))

    stale, _ = github.head("main"), people.push("main", {"a.txt": "a"})
    people.ran("main", log=FAULT, sha=stale)
    assert "main has moved on" in reasons(world)
    people.ran("main", log=FAULT, fork="stranger/shop")
    assert "a fork's build" in reasons(world)
    theirs = people.pull("Fix the broken tests", "mend", {"checkout.py": FIXED})
    people.ran("main", log=FAULT)
    assert "colleague seems to be mending it in #1" in reasons(world)
    assert len(world.states()) == 1

    theirs["state"] = "closed"
    people.ran("main", log=FAULT)
    world.settle()
    people.ran("main", log=FAULT)
    assert "has that build in hand" in reasons(world)
    (fix,) = github.ours(github.pulls)
    assert (fix["draft"], git(github.remote, "show", f"{fix['head']}:checkout.py")) == (True, FIXED.strip())
    assert "Nobody asked for this" in fix["body"]
    assert FAULT in world.model.asked("worker")[-1].text
    assert (world.states(), github.issues, len(github.log_host.log)) == (["done", "done"], [], 2)


def test_g4_main_is_handed_over_after_three_attempts_across_a_restart(world, people):
    world.model.worker = steps(call("report", status="done", text="I found nothing."))
    world.start()
    for attempt in range(5):
        if attempt == 2:
            world.stop()
            world.start()
        people.push("main", {"a.txt": str(attempt)})
        people.ran("main", log=FAULT)
        world.settle()
    assert len(world.states()) == 3
    assert [issue["title"] for issue in world.github.issues] == ["CI is still red on main"]


def test_g4_a_failed_rerun_reaches_its_worker_and_green_stops_the_push(world, people):
    first, second = Gate(), Gate()
    world.model.worker = steps(rerun, first.before(FIX), PUBLISH, second.before(PUBLISH), DONE)
    world.start()
    slow = people.build("main", None)
    run = people.ran("main", log=FLAKE)
    first.reached()
    until(lambda: world.github.reruns)
    run.update(conclusion="failure", log=FAULT)
    people.deliver(*people.build_hooks(run))
    slow["conclusion"] = "success"
    people.deliver(*people.build_hooks(slow))
    world.judged()
    world.model.worker = steps(None, None, second.before(PUBLISH), DONE)
    first.open()
    second.reached()
    assert FAULT in world.model.asked("worker")[-1].news
    people.push("main", {"a.txt": "a"})
    people.ran("main", "success")
    world.judged()
    second.open()
    world.settle()
    assert "has gone green" in world.model.asked("worker")[-1].results[-1]
    assert (world.github.pulls, world.states()) == ([], ["done"])


def test_g6_a_huge_log_reaches_prompts_only_as_an_excerpt(world, people):
    noise = "2026-01-01T00:00:00.0000000Z \x1b[32mcompiling one more module of the shop\x1b[0m\n" * 250_000
    world.model.worker = steps(lambda prompt: call("recall", id=re.search(r"recall (spl_\w+)", prompt.text)[1]), DONE)
    world.start()
    people.ran("main", log=f"{noise}{'x' * 2_000_000}\n\x1b[31m{FAULT}\x1b[0m\n{noise}")
    world.settle()
    briefed, recalled = world.model.asked("worker")
    assert FAULT in briefed.text
    assert "compiling one more module" in recalled.results[0]
    assert max(prompt.size for prompt in [*world.model.asked("router"), *world.model.asked("policy"), briefed]) < 30_000
    assert not any("\x1b" in prompt.text for prompt in world.model.prompts)


def test_a_job_waits_for_its_run_and_a_missing_log_loses_nothing(world, people):
    world.model.worker, github = mend, world.github
    github.routes = [route for route in github.routes if not route[1].endswith(("/logs", "/jobs"))]
    world.start()
    run = people.build("main", log=FAULT)
    job = people.build_hooks(run)[0]
    run["conclusion"] = None
    people.deliver(job)
    until(lambda: world.sql("select 1 from triggers where attempts > 0"))
    assert world.model.prompts == []
    run["conclusion"] = "failure"
    world.settle()
    assert "Could not be read: GitHub answered 404" in world.model.asked("worker")[0].text
    assert len(github.pulls) == 1


def test_shadow_mode_sends_nothing_to_github(world, people):
    world.workspace["mode"] = "shadow"
    world.model.worker = steps(
        lambda prompt: [rerun(prompt)] if "ci_failed" in prompt.text else FIX, [FIX, PUBLISH], DONE
    )
    world.start()
    people.ran("main", log=FAULT)
    people.comment(people.issue("The total", "It is wrong."), "@spola fix it")
    world.settle()
    assert set(world.sql("select kind from outbox where state = 'withheld'")) >= {"rerun", "publish", "say", "receipt"}
    assert [r.path for r in world.github.log if r.method != "GET" and not r.path.endswith("git-upload-pack")] == []
    assert world.github.branches() == []
