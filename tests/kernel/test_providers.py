"""The ways of particular providers, as scripted models imitate them. Those are test doubles."""

import json
from dataclasses import replace

import pytest

from config.settings import Budget
from kernel import context
from kernel.models.api_errors import error_for
from kernel.models.base import ModelError, Prompt
from kernel.models.caller import adapter_for
from store import outbox
from store.tasks import entries, sessions
from store.tasks.entries import Call, Image, Note, Reasoning, Reply, Result
from tests.doubles.model import APIS, call, error
from tests.doubles.server import Response
from tests.kernel.asking import TOOLS, alone, ask, chain, choice_of, failure, spent
from work.budget import caller_for
from work.outages import outage_of


def step(caller, database, messages, **how):
    reply = ask(caller, database, *messages, **how)
    return [*messages, reply, *(Result(use.id, "seen") for use in reply.calls)]


def stored(database, entry):
    with database.tx("acme") as tx:
        return entries.append(tx, sessions.router_for(tx, "team").id, entry)


@pytest.mark.parametrize("provider", ["gemini", "deepseek"])
def test_v2_reasoning_goes_back_after_a_compaction_and_a_restart(database, model, provider):
    model.provider, model.other = provider, lambda prompt: [call("look", at="it"), call("look", at="that")]
    messages = step(alone(model), database, step(alone(model), database, [Note("go")]))
    first = model.prompts[-1].history[2]
    for summary in ("a summary", None):
        kept = stored(database, context.compact("pinned", summary, messages[1:], 10_000)).messages
        step(alone(model), database, kept)
        assert model.prompts[-1].history[2] == first
    step(alone(model), database, messages, system="A newer prompt.")
    assert model.prompts[-1].history[2] == first
    assert len(model.log) == 5


@pytest.mark.parametrize("name", ["by-name", "an-alias"])
@pytest.mark.parametrize("provider", ["gemini", "deepseek"])
def test_v2_a_provider_takes_calls_that_came_with_no_reasoning_of_its_own(database, model, provider, name):
    model.provider, model.other = provider, lambda prompt: call("look", at="it")
    theirs = Reply("", (Call("c1", "look", "{}"),), native=[{"type": "thinking"}], prefix="other")
    caller = alone(model, name=f"{provider}-9" if name == "by-name" else name)
    messages = step(caller, database, [Note("go"), Reply("Hello."), Note("look"), theirs, Result("c1", "seen")])
    step(caller, database, context.compact("pinned", None, messages[1:], 10_000).messages)
    assert len(model.log) == (2 if name == "by-name" else 3)


@pytest.mark.parametrize("provider", ["gemini", "deepseek"])
def test_v2_a_strict_fallback_gets_none_of_another_providers_fields(database, models, provider):
    models[0].provider, models[1].provider = provider, "mistral"
    models[0].other = models[1].other = lambda prompt: call("look", at="it")
    caller = caller_for(
        replace(choice_of(models[0]), fallbacks=(choice_of(models[1], name="deepseek-hosted"),)), Budget()
    )
    messages = step(caller, database, [Note("go")])
    models[0].before = lambda request: error(503, "down")
    assert step(caller, database, messages)[-1].text == "seen"


@pytest.mark.parametrize("provider", ["gemini", "mistral"])
def test_v2_reasoning_that_a_server_does_not_take_back_is_left_out(database, model, provider):
    model.provider, name = provider, f"{provider}-9"
    signatures = {"c1": {"google": {"thought_signature": "from another key"}}} if provider == "gemini" else {}
    earlier = Reply("", (Call("c1", "look", "{}"),), reasoning=Reasoning(name, "Hm.", signatures))
    assert ask(alone(model, name=name), database, Note("go"), earlier, Result("c1", "seen")).text == "A summary."


def test_v2_long_reasoning_does_not_overfill_a_compaction(database, model):
    use = {"id": "c1", "function": {"name": "look", "arguments": "{}"}}
    said = {"reasoning_content": "Hm. " * 20_000, "tool_calls": [use]}
    model.other = lambda prompt: Response({"choices": [{"message": said}]})
    messages = step(alone(model), database, [Note("go")])
    kept = context.compact("pinned", "a summary", messages[1:], 4000).messages
    ask(alone(model), database, *kept)
    assert model.prompts[-1].size < 4000 * context.BYTES_PER_TOKEN


@pytest.mark.parametrize("api", APIS)
def test_v2_a_model_without_vision_goes_on_without_the_image_and_the_thread_is_told(database, model, make_trigger, api):
    blind = failure(404, "No endpoints found that support image input")
    model.other = lambda prompt: blind if prompt.of("image") else call("look", at="it")
    with database.tx("acme") as tx:
        trigger = make_trigger(tx)
    caller, messages = alone(model, api), [Note("see", (Image("image/png", "aGk="),))]
    for asking in (caller, caller, alone(model, api)):
        messages = step(asking, database, messages, trigger=trigger.id)
    assert [bool(prompt.of("image")) for prompt in model.prompts] == [True, False, False, True, False]
    assert "could not be passed" in model.prompts[-1].of("user")[0]
    with database.tx("acme") as tx:
        (told,) = outbox.of_thread(tx, trigger.thread_id)
    assert "without" in told.payload["text"]


def test_v2_a_prompt_that_ollama_cut_is_an_overflow_with_its_remedy(database, model):
    model.provider = "ollama"
    assert ask(alone(model), database, Note("some words " * 1000)).text == "A summary."
    with pytest.raises(ModelError, match=r"only 2,050 tokens.*OLLAMA_CONTEXT_LENGTH") as cut:
        ask(alone(model), database, Note("some words " * 3000))
    assert (cut.value.kind, spent(database)[1]) == ("overflow", 2)
    model.usage = {"prompt_tokens": 3333}  # It dropped whole messages.
    with pytest.raises(ModelError, match="only 3,333 tokens"):
        ask(alone(model), database, Note("some words " * 3000))
    model.provider = None
    assert ask(alone(model), database, Note("some words " * 3000)).text == "A summary."
    model.usage = {"input_tokens": 4096}
    with pytest.raises(ModelError, match="only 4,096 tokens"):
        ask(alone(model, "openai"), database, Note("x" * 30_000))


ERRORS = [
    (400, "The input token count (1196265) exceeds the maximum number of tokens allowed (1048575).", "overflow"),
    (400, "This model's maximum prompt length is 131072 but the request contains 537812 tokens.", "overflow"),
    (400, "Please reduce the length of the messages or completion.", "overflow"),
    (400, "Your request exceeded model token limit: 262144", "overflow"),
    (400, "prompt token count of 140000 exceeds the limit of 128000", "overflow"),
    (400, "Range of input length should be [1, 129024]", "overflow"),
    (422, "Input validation error: `inputs` tokens + `max_new_tokens` must be <= 8192.", "overflow"),
    (500, "the request exceeds the available context size, try increasing it", "overflow"),
    (400, "'max_tokens' is too large: 2000. This model's maximum context length is 4096 tokens", "overflow"),
    (504, "The request took too long.", "busy"),
    (429, "Too many tokens, please wait before trying again.", "busy"),
    (429, "You exceeded your current quota, please check your plan and billing details. Please retry in 9s.", "busy"),
    (498, "Flex tier capacity exceeded", "busy"),
    (429, "Quota exceeded for metric: generate_content_free_tier_requests, limit: 0", "denied"),
    (429, "Insufficient balance or no resource package. Please recharge.", "denied"),
    (429, '{"error": {"type": "exceeded_current_quota_error"}}', "denied"),
    (429, "Your team has either used all available credits or reached its monthly spending limit.", "denied"),
    (429, '{"error": {"code": "project_spend_limit_exceeded"}}', "denied"),
    (400, "Budget has been exceeded! Current cost: 10.2, Max budget: 10", "denied"),
    (400, "API key expired. Please renew the API key.", "denied"),
    (400, "API key not valid.", "denied"),
    (500, "AuthenticationError: invalid x-api-key", "denied"),
    (400, "anthropic-workspace-id is required when authenticating with an identity-linked API key", "unusable"),
    (401, "The anthropic-workspace-id header is required for this key", "unusable"),
    (404, 'model "qwen9" not found, try pulling it first', "unusable"),
    (400, "acme/nothing is not a valid model ID", "unusable"),
    (400, "Model Not Exist", "unusable"),
    (400, "Invalid model: nothing", "unusable"),
    (400, "The model `old` has been decommissioned", "unusable"),
    (404, "No endpoints found that support tool use.", "unusable"),
    (404, "<html>Not Found</html>", "unusable"),
    (500, "tools param requires --jinja flag", "unusable"),
    (500, "model requires more system memory (12 GiB) than is available (4 GiB)", "unusable"),
    (400, "max_tokens: 16000 > 8192, which is the maximum allowed number of output tokens", "unusable"),
    (400, '{"error": {"code": "tool_use_failed"}}', "garbled"),
    (500, "error parsing tool call: raw='{'", "garbled"),
]


def test_v2_other_servers_errors_are_sorted_and_none_waits_for_ever():
    assert [(body, error_for(status, body, {}).kind) for status, body, _ in ERRORS] == [row[1:] for row in ERRORS]
    for status, body, kind in ERRORS:
        found = error_for(status, body, {})
        assert (outage_of(found, delays=0) is not None) == (kind in ("busy", "denied", "garbled")), body
        assert outage_of(found, delays=10_000) is None
        assert found.remedy in str(found)


def test_v2_an_error_inside_a_200_is_sorted_in_any_shape(model):
    bodies = [
        ({"base_resp": {"status_code": 1008, "status_msg": "insufficient balance"}, "choices": None}, "denied"),
        ({"object": "error", "message": "This model's maximum context length is 4096", "code": 400}, "overflow"),
        ([{"error": {"code": 403, "message": "Permission denied."}}], "denied"),
        ({"type": "error", "error": {"type": "authentication_error", "message": "Who?"}}, "denied"),
        ({"error": {"type": "invalid_request_error", "message": "No such field."}}, "rejected"),
        ({"error": {"code": "rate_limit_exceeded", "message": "Slow down."}}, "busy"),
        ({"error": "Unexpected endpoint or method. (POST /chat/completions). Returning 200 anyway"}, "unusable"),
        (b"<html>Sign in</html>", "garbled"),
        (b"[" * 100_000, "garbled"),
        ({"choices": []}, "garbled"),
    ]
    adapter = adapter_for(choice_of(model))
    for body, kind in bodies:
        model.other = lambda prompt, body=body: Response(body)
        with pytest.raises(ModelError) as found:
            adapter.complete(Prompt("Be brief.", TOOLS, [Note("go")], "key"), 100)
        assert found.value.kind == kind, str(found.value)


def test_v2_an_unknown_model_goes_to_the_fallback_or_fails_at_once_with_its_remedy(database, models):
    models[0].other = lambda prompt: failure(400, "acme/nothing is not a valid model ID")
    assert ask(chain(models), database).text == "A summary."
    with pytest.raises(
        ModelError, match=r"answered 400: acme/nothing is not a valid model ID\. Check the model's name"
    ):
        ask(alone(models[0]), database)
    assert len(models[0].log) == 2


@pytest.mark.parametrize("api", APIS)
def test_v2_headers_reach_their_own_model_alone(database, models, api):
    headers = (("anthropic-workspace-id", "wrkspc_1"), ("authorization", "Token scripted-model-key"))
    first = choice_of(models[0], api, headers=headers)
    caller = caller_for(replace(first, fallbacks=(choice_of(models[1], api),)), Budget())
    models[0].other = lambda prompt: Response({}, 307, {"Location": models[1].url + models[0].log[0].path})
    assert ask(caller, database).text == "A summary."
    assert dict(headers).items() <= models[0].log[0].headers.items()
    assert ["anthropic-workspace-id" in request.headers for request in models[1].log] == [False]


def test_v3_claude_behind_a_gateway_is_asked_to_cache(database, model):
    for api, name, marks in [
        ("openai-chat", "anthropic/claude-sonnet-5.6", 2),
        ("openai", "anthropic/claude-sonnet-5.6", 1),
        ("openai-chat", "qwen3", 0),
    ]:
        ask(alone(model, api, name=name), database)
        assert json.dumps(model.prompts[-1].body).count('"cache_control": {"type": "ephemeral"}') == marks
    model.provider = "mistral"
    assert ask(alone(model, name="claude-behind-a-strict-gateway"), database).text == "A summary."
