"""What people see of a provider's faults, against the running daemon and a scripted model: a test double."""

from tests.doubles.model import call, dispatch, error, steps
from tests.integrations.slack.test_slack_cases import PNG

UNKNOWN = error(404, 'model "scripted" not found, try pulling it first')


def test_v2_w1_a_request_is_answered_or_fails_once_with_its_remedy(world):
    world.settings["models"]["default"] |= world.model.settings("openai-chat")
    world.model.provider, world.model.router = "openrouter", lambda prompt: UNKNOWN
    unrouted = world.start().mention("hello")
    world.posted(unrouted, "Check the model's name")

    world.model.router, world.model.worker = dispatch, lambda prompt: UNKNOWN
    unworked = world.mention("fix the total")
    world.posted(unworked, "Check the model's name")

    world.model.worker = steps(call("report", status="done", text="<think>SECRET</think>It is the header."))
    seen = world.mention("what is wrong here?", files=[world.slack.file("shot.png", "image/png", PNG)])
    assert "SECRET" not in world.posted(seen, "It is the header.")[0]
    world.settle()
    assert len(world.posted(seen, "cannot read an image")) == 1

    world.model.provider, world.model.usage = "ollama", {"prompt_tokens": 100}
    cut = world.mention("and now?")
    world.settle()
    assert [len(world.posted(cut, "OLLAMA_CONTEXT_LENGTH")), len(world.slack.posts(unrouted))] == [1, 1]
    assert len(world.posted(unworked, "Check the model's name")) == 1
    assert world.states() == ["failed", "done"]
