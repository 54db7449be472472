"""A bug is described among other talk, and nobody mentions Spola."""

from itertools import cycle
from pathlib import Path

from spola.demo.fakes.slack import Message
from spola.demo.narrator import Narrator
from spola.demo.repository import WORKSPACE
from spola.demo.transcript import counted
from store.reports import workload

_CHANNEL = "feedback"
_BUG = "odd: the 10% coupon WELCOME took only ten cents off a customer's 40.00 order"


def play(narrator: Narrator) -> None:
    stage, slack = narrator.stage, narrator.stage.slack
    (rule,) = stage.config.settings.workspaces[WORKSPACE].channel(_CHANNEL).rules
    narrator.begin("3. Proactivity", f'Nobody mentions Spola in #{_CHANNEL}. The rule there: "{rule}"')
    pulls_before, posts_before = len(stage.github.pulls), len(slack.posts())
    with narrator.tx() as tx:
        calls_before = workload.model_calls(tx, "policy")

    talk = list(
        zip(cycle(("support", "dev", "reviewer")), (Path(__file__).parent / "talk.txt").read_text().splitlines())
    )

    def chat(lines: list[tuple[str, str]], shown: int = 2) -> list[Message]:
        written = [slack.write(_CHANNEL, *line, shown=index < shown) for index, line in enumerate(lines)]
        stage.transcript.add(f"#{_CHANNEL}", "", f"… and {len(written) - shown} more", "dim")
        return written

    others = chat(talk[:23])
    bug = slack.write(_CHANNEL, "support", _BUG)
    others += chat(talk[23:])
    narrator.wait()

    pull = narrator.only_pull(since=pulls_before)
    narrator.show_fix(pull)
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
