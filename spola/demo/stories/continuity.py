"""The task that began in Slack goes on in its pull request, with the same Worker."""

from spola.demo.fakes.github import Pull
from spola.demo.fakes.slack import Message
from spola.demo.narrator import Narrator
from spola.demo.transcript import counted
from store.reports import workload
from store.tasks import workers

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


def play(narrator: Narrator, request: Message, pull: Pull) -> None:
    stage = narrator.stage
    narrator.begin("2. Continuity", "The same task goes on in its pull request: a review, a red build, the merge.")
    with narrator.tx() as tx:
        calls_before = workload.model_calls(tx, "router")
        worker = next(worker for worker in workers.every(tx) if worker.branch == pull.branch)

    unreviewed = stage.repository.heads()[pull.branch]
    notes = stage.github.review(
        pull,
        "reviewer",
        [
            ("checkout.py", stage.repository.line_of(pull.branch, "checkout.py", at), said)
            for at, said in _NOTES.items()
        ],
    )
    narrator.wait()
    pushed = stage.repository.heads()[pull.branch] != unreviewed

    stage.transcript.add(pull.place, "reviewer", "pushes one more test: an empty cart costs nothing")
    tested = stage.repository.push(pull.branch, "reviewer", "Test an empty cart", {"test_empty_cart.py": _EMPTY_CART})
    narrator.wait()
    narrator.require(
        not any(run.passed for run in stage.actions.runs if run.sha == tested), "the new test never failed"
    )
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
