"""The demo's four stories. Each acts, waits until Spola is at rest, and then checks what came of it."""

from itertools import cycle
from pathlib import Path

from spola.control.tasks import asking
from spola.demo.fakes.github import Pull
from spola.demo.fakes.slack import Message
from spola.demo.narrator import Narrator
from spola.demo.repository import MAIN, WORKSPACE
from spola.wording import counted
from store.reports import workload
from store.tasks import workers

_THREE_MUGS = """python3 -c 'from checkout import subtotal; print(f"{subtotal([(1200, 3)]) / 100:.2f}")'"""
# What each note stands beside in checkout.py, and its words.
_NOTES = {
    "`cart` is": "Please say here that the price is for one item.",
    "return sum(": "A negative quantity should raise ValueError.",
    "return 0 if": "Does an order of exactly 50.00 ship free?",
    "return amount +": "Can rounding creep in here?",
}
_EMPTY_CART = """import unittest

from checkout import total


class EmptyCart(unittest.TestCase):
    def test_it_costs_nothing(self):
        self.assertEqual(total([]), 0)
"""
_CHANNEL = "feedback"
_BUG = "odd: the 10% coupon WELCOME took only ten cents off a customer's 40.00 order"
_SIMPLER = '''"""What a receipt shows."""


def price(cents):
    return str(cents / 100)
'''


def productivity(narrator: Narrator) -> tuple[Message, Pull]:
    """Several requests at once, and an addition to one. Returns the request for the fix, and its pull request."""
    slack, repository = narrator.stage.slack, narrator.stage.repository
    before = repository.run(MAIN, _THREE_MUGS)[1]
    premise = f"In the shop, three mugs at 12.00 come to {before}. The Router talks to people; each task gets a Worker."
    narrator.begin("1. Several requests at once", premise)
    chatter = [slack.write("general", "reviewer", "anyone up for lunch at noon?")]
    fix = slack.write("dev", "dev", "@spola the checkout total is wrong when I order three mugs, fix it")
    rule = slack.write("help", "support", "@spola from what amount is shipping free? Just look, change nothing")
    narrator.wait(until=lambda: slack.posts(fix))
    slack.write("dev", "dev", "and add a test that two items at 25.00 ship free", under=fix)
    question = slack.write("general", "reviewer", "@spola can I ask you things while you are busy?")
    chatter.append(slack.write("general", "support", "the coffee machine works again"))
    narrator.wait()

    pull = narrator.show_fix(since=0)
    requests = [fix, rule, question]
    with narrator.tx() as tx:
        answered = [item for item in narrator.triggers_of(requests) if asking.thread_status(tx, item.thread_id).said]
        calls = workload.model_calls(tx, "router")
        dropped = [item for item in narrator.triggers_of(chatter) if item.verdict == "dropped"]
        started = workers.every(tx)
    after = repository.run(pull.branch, _THREE_MUGS)[1]
    narrator.conclude(
        narrator.tests_of(pull),
        (after == "36.00", f"On the fixed branch, three mugs come to {after}."),
        (
            len(answered) == len(requests),
            f"{len(answered)} of {len(requests)} requests were answered, "
            f"with {counted(calls, 'Router call')} and {counted(len(started), 'Worker')}.",
        ),
        (len(dropped) == len(chatter), f"{len(dropped)} of {len(chatter)} other messages were dropped as noise."),
    )
    return fix, pull


def continuity(narrator: Narrator, request: Message, pull: Pull) -> None:
    stage = narrator.stage
    narrator.begin("2. Continuity", "The same task goes on in its pull request: a review, a red build, the merge.")
    with narrator.tx() as tx:
        calls_before = workload.model_calls(tx, "router")
        worker = next(worker for worker in workers.every(tx) if worker.branch == pull.branch)

    unreviewed = stage.repository.heads()[pull.branch]
    placed = [(stage.repository.line_of(pull.branch, "checkout.py", at), said) for at, said in _NOTES.items()]
    notes = stage.github.review(pull, "reviewer", "checkout.py", placed)
    narrator.wait()
    pushed = stage.repository.heads()[pull.branch] != unreviewed

    stage.transcript.add(pull.place, "reviewer", "pushes one more test: an empty cart costs nothing")
    tested = stage.repository.push(pull.branch, "reviewer", "Test an empty cart", {"test_empty_cart.py": _EMPTY_CART})
    narrator.wait()
    passes = [run for run in stage.actions.runs if run.sha == tested and run.passed]
    narrator.require(not passes, "the new test never failed")
    narrator.require(stage.actions.latest(pull.branch).passed, "the pull request was left red")

    said_before = len(stage.slack.posts(request))
    stage.github.merge(pull, "reviewer")
    narrator.wait()

    with narrator.tx() as tx:
        calls, handed = workload.model_calls(tx, "router") - calls_before, workload.kinds_handed_to(tx, worker.id)
    reached = [name for kind, name in (("review", "the review"), ("ci_failed", "the red build")) if kind in handed]
    answered = [note for note in notes if any(other.get("in_reply_to_id") == note["id"] for other in pull.notes)]
    told = [post for post in stage.slack.posts(request)[said_before:] if "merged" in post.text.lower()]
    narrator.conclude(
        (
            len(reached) == 2 and not calls,
            f"{' and '.join(reached).capitalize() or 'Nothing'} reached {narrator.name_of(worker)}, "
            f"the fix's author, with {counted(calls, 'Router call')}.",
        ),
        (
            pushed and answered == notes,
            f"It {'pushed' if pushed else 'pushed nothing'}, "
            f"and answered {len(answered)} of {len(notes)} notes, each in its own thread.",
        ),
        (len(told) == 1, f"The Slack thread got {counted(len(told), 'post')} about the merge."),
    )


def proactivity(narrator: Narrator) -> None:
    stage, slack = narrator.stage, narrator.stage.slack
    (rule,) = stage.config.settings.workspaces[WORKSPACE].channel(_CHANNEL).rules
    narrator.begin("3. Proactivity", f'Nobody mentions Spola in #{_CHANNEL}. The rule there: "{rule}"')
    pulls_before, posts_before = len(stage.github.pulls), len(slack.posts())
    with narrator.tx() as tx:
        calls_before = workload.model_calls(tx, "policy")

    people = cycle(("support", "dev", "reviewer"))
    talk = [(next(people), line) for line in (Path(__file__).parent / "talk.txt").read_text().splitlines()]

    def chat(lines: list[tuple[str, str]], shown: int = 2) -> list[Message]:
        written = [slack.write(_CHANNEL, *line, shown=index < shown) for index, line in enumerate(lines)]
        stage.transcript.add(f"#{_CHANNEL}", "", f"… and {len(written) - shown} more", "dim")
        return written

    others = chat(talk[:23])
    bug = slack.write(_CHANNEL, "support", _BUG)
    others += chat(talk[23:])
    narrator.wait()

    pull = narrator.show_fix(since=pulls_before)
    with narrator.tx() as tx:
        calls = workload.model_calls(tx, "policy") - calls_before
        judged = narrator.triggers_of(others)
        routed = workload.handed_to_router(tx, [trigger.id for trigger in judged])
    posts = slack.posts()[posts_before:]
    linked = [post for post in slack.posts(bug) if pull.url in post.text]
    answered = [message for message in others if slack.posts(message) or message.ts in slack.reacted_to]
    narrator.conclude(
        narrator.tests_of(pull),
        (
            len(posts) == len(linked) == 1,
            f"Spola made {counted(len(posts), 'post')} in all: {len(linked)} under the report, with the pull request.",
        ),
        (
            len(judged) == len(others) and not answered and not routed,
            f"Of the {len(judged)} other messages, {len(answered)} got a reply and {routed} led to a Router call.\n"
            f"The policy's own model sorted the channel in {counted(calls, 'call')}.",
        ),
    )


def red_builds(narrator: Narrator) -> None:
    stage = narrator.stage
    premise = f"{MAIN} goes red twice, and nobody asks for help. The first time is a staged flake."
    narrator.begin("4. Red builds", premise)
    pulls_before, posts_before = len(stage.github.pulls), len(stage.slack.posts())

    def push(message: str, files: dict[str, str]) -> str:
        stage.transcript.add(MAIN, "dev", f'pushes "{message}"')
        return stage.repository.push(MAIN, "dev", message, files)

    stage.actions.flaky.add(push("Add a README", {"README.md": "A small shop that sells mugs.\n"}))
    narrator.wait()
    flake = stage.actions.latest(MAIN)
    opened, said = len(stage.github.pulls) - pulls_before, len(stage.slack.posts()) - posts_before

    push("Simplify the prices on receipts", {"receipt.py": _SIMPLER})
    narrator.wait()
    fault = stage.actions.latest(MAIN)
    narrator.require(not fault.passed, f"the fault never turned {MAIN} red")
    pull = narrator.show_fix(since=pulls_before + opened)
    built = stage.actions.latest(pull.branch)
    narrator.conclude(
        narrator.tests_of(pull),
        (
            flake.passed and not opened and not said,
            f"The flake got {counted(flake.attempt - 1, 'rerun')} and ended {'green' if flake.passed else 'red'}, "
            f"with {counted(opened, 'pull request')} and {counted(said, 'post')}.",
        ),
        (
            built.passed,
            f"The fault got {counted(fault.attempt - 1, 'rerun')} "
            f"and {counted(len(stage.github.pulls) - pulls_before - opened, 'pull request')}, "
            f"which is {'green' if built.passed else 'red'}.",
        ),
    )
