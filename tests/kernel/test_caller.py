"""The Caller with its fallbacks and its accounts, against scripted models: test doubles."""

import threading
from dataclasses import replace

import pytest

from config.models import ModelChoice
from config.settings import Budget, Price
from kernel.caller import Caller, Payer
from kernel.models.base import Prompt, ToolSpec
from store import spend
from store.entries import Note
from tests.doubles.model import APIS, Declined, ScriptedModel, call, error
from tests.doubles.server import Response

TOOLS = [ToolSpec("look", "Looks.", {"type": "object", "properties": {"at": {"type": "string"}}})]
PRICE = Price(input=10, output=100)
ONE_CALL = (1000 * 10 + 50 * 100) / 1e6


@pytest.fixture
def models():
    doubles = [ScriptedModel(), ScriptedModel()]
    yield doubles
    for double in doubles:
        double.close()
        assert double.violations == []


def choice_of(model, api="openai-chat", **keys):
    return ModelChoice("worker", **{**model.settings(api), "price": PRICE, **keys})


def chain(models, api="openai-chat"):
    first, second = (choice_of(model, api) for model in models)
    return Caller(replace(first, fallbacks=(replace(second, name="other"),)), Budget())


def ask(caller, database, *messages, halt=None):
    prompt = Prompt("Be brief.", TOOLS, messages or [Note("go")], "key")
    return caller.call(prompt, Payer(database, "acme"), halt or threading.Event())


def spent(database):
    """Today's account, and the number of recorded calls."""
    with database.tx("acme") as tx:
        return spend.total(tx, spend.periods()[0]), tx.value("select count(*) from model_calls")


@pytest.mark.parametrize("api", APIS)
def test_v1_a_refusal_goes_to_the_fallback_and_each_try_is_billed(database, models, api):
    caller = chain(models, api)
    models[0].other = lambda prompt: Declined("Too risky.", [call("look", at="it")])
    assert ask(caller, database).text == "A summary."
    models[1].other = lambda prompt: Declined("No.")
    reply = ask(caller, database)
    assert (reply.ending, reply.text, reply.calls, reply.native) == ("refused", "", (), [])
    assert "Too risky." in reply.refusal
    total, calls = spent(database)
    assert (total.dollars, calls) == (pytest.approx(4 * ONE_CALL), 4)

    models[0].other = lambda prompt: "The first model is still the first."
    assert ask(caller, database).text == "The first model is still the first."


def test_v1_a_refusal_stands_when_the_fallback_is_down(database, models):
    models[0].other, models[1].other = lambda prompt: Declined("Too risky."), lambda prompt: error(503, "down")
    assert ask(chain(models), database).refusal == "Too risky."


def failure(status, message, **fields):
    return Response({"error": {"message": message, **fields}}, status)


def test_v1_every_form_of_a_content_policy_is_a_refusal_with_a_reason(database, models):
    filtered = {"choices": [{"message": {"content": "Half"}, "finish_reason": "content_filter"}]}
    gemini = {"choices": [{"finish_reason": "content_filter: PROHIBITED_CONTENT"}]}
    gateway = {"choices": [{"message": {}, "finish_reason": "stop", "native_finish_reason": "refusal"}]}
    forms = [
        ("anthropic", Response({"content": [], "stop_reason": "refusal", "stop_details": None}), "no reason"),
        ("anthropic", Response({"content": [], "stop_reason": "refusal", "stop_details": {"category": "bio"}}), "bio"),
        ("anthropic", error(400, "Output blocked by content filtering policy"), "Output blocked"),
        ("openai", Response({"output": [], "incomplete_details": {"reason": "content_filter"}}), "content filter"),
        (
            "openai",
            failure(400, "Your prompt was flagged as violating our usage policy.", code="invalid_prompt"),
            "flag",
        ),
        ("openai", failure(200, "Flagged for biological risk.", code="bio_policy"), "biological risk"),
        ("openai-chat", Response(filtered), "content filter"),
        ("openai-chat", Response(gemini), "PROHIBITED_CONTENT"),
        ("openai-chat", Response(gateway), "no reason"),
        ("openai-chat", failure(400, "The response was filtered.", code="content_filter"), "was filtered"),
        ("openai-chat", failure(400, "Content Exists Risk"), "Content Exists Risk"),
        ("openai-chat", failure(403, 'Your input was flagged for "x"', metadata={"flagged_input": "ECHO"}), "flagged"),
    ]
    for api, response, reason in forms:
        models[0].other = lambda prompt, response=response: response
        reply = ask(Caller(choice_of(models[0], api), Budget()), database)
        assert (reply.ending, reply.text) == ("refused", ""), response
        assert reason in reply.refusal
        assert "ECHO" not in reply.refusal
