"""The three adapters through their SDKs, against a scripted model: a test double."""

import pytest

from config.tables.models import ModelChoice
from kernel.models.api_errors import error_for
from kernel.models.base import ModelError, Prompt, ToolSpec, portable, prefix_of
from kernel.models.caller import adapter_for
from store.tasks.entries import Call, Note, Reply, Result
from tests.doubles.model import APIS, ScriptedModel, call, error
from tests.doubles.server import Response, once

TOOLS = [ToolSpec("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}})]


@pytest.fixture(scope="module")
def server():
    double = ScriptedModel()
    yield double
    double.close()


@pytest.fixture
def model(server):
    server.before = server.after = lambda request: None
    server.other = lambda prompt: call("look", at="it")
    server.log.clear()
    yield server
    assert server.violations == []


def asking(model, api, **keys):
    adapter = adapter_for(ModelChoice("worker", **model.settings(api), **keys))
    return lambda *messages: adapter.complete(Prompt("Be brief.", TOOLS, messages, "key"), 100)[0]


def answer_once(model, body):
    model.before = once(lambda request: True, lambda: Response(body))


@pytest.mark.parametrize("api", APIS)
def test_any_text_arrives_and_a_reply_goes_back_whole(model, api):
    ask, note = asking(model, api), Note('"%b" \\ 日本\n half a pair \ud83d')
    reply = ask(note)
    ask(note, reply, Result(reply.calls[0].id, "seen"), Note("more"))
    first, second = model.prompts[-2:]
    assert second.of("user") == ['"%b" \\ 日本\n half a pair ?', "more"]
    assert (second.of("call"), second.results, second.tools) == (['{"at": "it"}'], ["seen"], ["look"])
    assert second.history[: len(first.history)] == first.history


@pytest.mark.parametrize("api", APIS)
def test_a_fallback_takes_the_ids_and_names_that_another_model_wrote(model, api):
    theirs = Call("functions.look:0", "functions.look", "{}")
    assert asking(model, api)(Note("go"), Reply("", (theirs,)), Result(theirs.id, "no such tool", True)).calls


def test_prefixes_and_call_ids_match_those_in_stored_sessions():
    choice = ModelChoice("worker", api="anthropic", name="some-model", api_key="k")
    prefixes = [prefix_of(choice, Prompt("Sé brief. \ud83d", tools, (), "key")) for tools in (TOOLS, ())]
    assert prefixes == ["f110879278e4a58e", "67e14a3a422b2a74"]
    assert portable("functions.look:0") == "call_92c690c3921c8400"


def test_arguments_with_numbers_that_json_lacks_can_be_sent_back(model):
    use = Call("c1", "look", '{"at": NaN, "zoom": 1e999}')
    assert asking(model, "anthropic")(Note("go"), Reply("", (use,)), Result("c1", "seen")).calls
    assert model.prompts[-1].of("call") == ['{"at": "NaN", "zoom": "Infinity"}']


@pytest.mark.parametrize("api", APIS)
def test_a_redirect_is_followed_only_without_configured_headers(model, api):
    def redirect(request):
        moved = Response({}, 307, {"Location": f"{model.url}{request.path}?moved=yes"})
        return None if request.query else moved

    model.before = redirect
    assert asking(model, api)(Note("go")).calls
    model.log.clear()
    with pytest.raises(ModelError, match="answered 307"):
        asking(model, api, headers=(("x-token", "secret"),))(Note("go"))
    assert [request.headers["x-token"] for request in model.log] == ["secret"]


def test_a_reply_that_was_cut_off_in_a_thought_can_be_sent_back(model):
    ask = asking(model, "anthropic")
    thought = ask(Note("go")).native[0]
    answer_once(model, {"content": [{"type": "text", "text": "First,"}, thought], "stop_reason": "max_tokens"})
    cut = ask(Note("go"))
    assert cut.ending == "cut"
    assert ask(Note("go"), cut, Note("go on")).calls


def test_reasoning_that_came_as_a_bare_id_is_not_sent_back(model):
    ask = asking(model, "openai")
    use = {"type": "function_call", "id": "fc_1", "call_id": "c1", "name": "look", "arguments": "{}"}
    answer_once(model, {"output": [{"type": "reasoning", "id": "rs_1", "summary": []}, use]})
    assert ask(Note("go"), ask(Note("go")), Result("c1", "seen")).calls
    assert "include" not in model.prompts[-1].body


def test_a_server_that_knows_only_the_older_output_limit_is_asked_that_way(model):
    refusal = error(422, "Extra inputs are not permitted: max_completion_tokens")
    model.before = lambda request: refusal if "max_completion_tokens" in request.data else None
    ask = asking(model, "openai-chat")
    assert [bool(ask(Note("go")).calls) for _ in range(2)] == [True, True]
    assert [request.data.get("max_tokens") for request in model.log] == [None, 100, 100]


@pytest.mark.parametrize(
    ("api", "body", "kind"),
    [
        ("openai", {"status": "failed", "error": {"code": "server_error", "message": "Sorry."}}, "busy"),
        ("openai", {"status": "failed", "error": {"code": "invalid_image", "message": "Not an image."}}, "rejected"),
        ("openai-chat", {"error": {"code": 402, "message": "No credits."}}, "denied"),
        ("openai-chat", {"error": {"code": 400, "message": "Over the maximum context length."}}, "overflow"),
        ("openai-chat", {"error": "The runner has stopped."}, "busy"),
        ("openai-chat", {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}, "busy"),
    ],
)
def test_an_error_under_the_status_200_is_sorted_too(model, api, body, kind):
    answer_once(model, body)
    with pytest.raises(ModelError) as failure:
        asking(model, api)(Note("go"))
    assert failure.value.kind == kind


@pytest.mark.parametrize(
    ("status", "body", "kind"),
    [
        (529, "overloaded", "busy"),
        (429, "slow down", "busy"),
        (429, "insufficient_quota", "denied"),
        (429, "Request too large for a model on tokens per min (TPM): Limit 30000, Requested 37313.", "overflow"),
        (401, "bad key", "denied"),
        (400, "You have reached your specified API usage limits.", "denied"),
        (400, '{"code": "model_not_found"}', "unusable"),
        (400, "Please pass a valid API key", "denied"),
        (400, "this model does not support tools", "unusable"),
        (400, "prompt is too long: 210000 tokens", "overflow"),
        (400, "context_length_exceeded", "overflow"),
        (400, "unknown field", "rejected"),
    ],
)
def test_api_errors_are_sorted_by_what_mends_them(status, body, kind):
    sorted_as = error_for(status, body, {"retry-after": "20"})
    assert (sorted_as.kind, sorted_as.retry_after) == (kind, 20 if kind == "busy" else 0)
