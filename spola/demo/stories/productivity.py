"""Several requests at once, among chatter, and an addition to one that is under way."""

from spola.control.tasks import asking
from spola.demo.fakes.github import Pull
from spola.demo.fakes.slack import Message
from spola.demo.narrator import Narrator
from spola.demo.repository import MAIN
from spola.demo.transcript import counted
from store.reports import workload
from store.tasks import workers

_THREE_MUGS = """python3 -c 'from checkout import subtotal; print(f"{subtotal([(1200, 3)]) / 100:.2f}")'"""


def play(narrator: Narrator) -> tuple[Message, Pull]:
    """Returns the request for the fix, and its pull request."""
    slack, repository = narrator.stage.slack, narrator.stage.repository
    before = repository.run(MAIN, _THREE_MUGS)[1]
    narrator.begin(
        "1. Several requests at once",
        f"In the shop, three mugs at 12.00 come to {before}. The Router talks to people; each task gets a Worker.",
    )
    chatter = [slack.write("general", "reviewer", "anyone up for lunch at noon?")]
    fix = slack.write("dev", "dev", "@spola the checkout total is wrong when I order three mugs, fix it")
    rule = slack.write("help", "support", "@spola from what amount is shipping free? Just look, change nothing")
    narrator.wait(until=lambda _: slack.posts(fix))
    slack.write("dev", "dev", "and add a test that two items at 25.00 ship free", under=fix)
    question = slack.write("general", "reviewer", "@spola can I ask you things while you are busy?")
    chatter.append(slack.write("general", "support", "the coffee machine works again"))
    narrator.wait()

    pull = narrator.only_pull(since=0)
    narrator.show_fix(pull)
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
