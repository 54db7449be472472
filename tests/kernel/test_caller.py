"""The Caller with its fallbacks and its accounts, against scripted models: test doubles."""

import threading

import pytest

from config.settings import Budget
from kernel.models.base import ModelError, Prompt
from kernel.models.caller import Halted, OverBudget, Payer
from store import spend
from store.tasks.entries import Note
from tests.doubles.flood import Flood
from tests.doubles.model import APIS, Declined, call, error
from tests.doubles.server import Response, once
from tests.kernel.asking import ONE_CALL, alone, ask, chain, failure, spent
from tests.world import until
from work.outages import outage_of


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
        reply = ask(alone(models[0], api), database)
        assert (reply.ending, reply.text) == ("refused", ""), response
        assert reason in reply.refusal
        assert "ECHO" not in reply.refusal


@pytest.fixture(scope="module")
def flood():
    server = Flood()
    yield server
    server.close()


@pytest.mark.parametrize(
    ("answer", "timeout", "cause"),
    [("bomb", 60, "larger than the limit of 8 MB"), ("drip", 0.1, "after 0.1 s"), ("half", 60, "broke off")],
)
def test_d4_d11_an_answer_that_cannot_be_read_names_its_cause_and_is_billed(
    database, model, flood, answer, timeout, cause
):
    caller = alone(model, base_url=f"{flood.url}/{answer}", timeout=timeout, max_output=100, api="anthropic")
    with pytest.raises(ModelError, match=cause) as failure:
        caller.try_once(Prompt("Be brief.", (), [Note("go")], "key"), Payer(database, "acme"))
    total, calls = spent(database)
    assert (total.dollars, calls) == (pytest.approx(100 * 100 / 1e6, rel=0.05), 1)
    assert outage_of(failure.value, delays=0)
    assert (outage_of(failure.value, delays=5) is None) == (answer == "bomb")


class NoPauses(threading.Event):
    """A halt signal that records the pauses between retries, and does not wait for them."""

    def __init__(self):
        super().__init__()
        self.pauses = []

    def wait(self, timeout=None):
        self.pauses.append(timeout)
        return self.is_set()


def test_d11_a_failure_is_billed_only_if_the_model_has_run(database, models):
    caller = chain(models)
    broken = {"error": {"code": 502, "message": "Lost."}, "usage": {"prompt_tokens": 1000, "completion_tokens": 50}}
    models[0].other, models[1].other = lambda prompt: Response(broken), lambda prompt: error(401, "Who?")
    models[0].before = once(lambda request: True, lambda: error(529, "Overloaded."))
    models[0].after = once(lambda request: True, lambda: setattr(models[0], "other", lambda prompt: "Fine."))
    halt = NoPauses()
    assert ask(caller, database, halt=halt).text == "Fine."
    assert halt.pauses == [0.5, 1.5]
    total, calls = spent(database)
    assert (total.dollars, calls) == (pytest.approx(2 * ONE_CALL), 2)


def test_d11_an_abandoned_call_that_times_out_stays_billed(database, model):
    halt, over = threading.Event(), threading.Event()
    model.before = lambda request: halt.set() or (over.wait(30) and None)
    with pytest.raises(Halted):
        ask(alone(model, timeout=0.5, max_output=100), database, halt=halt)
    until(lambda: spent(database)[1])
    over.set()
    assert spent(database)[0].dollars > 100 * 100 / 1e6


def test_v3_thinking_that_shows_only_in_the_total_is_billed(database, model):
    model.provider = "gemini"
    ask(alone(model), database)
    assert spent(database)[0].dollars == pytest.approx(ONE_CALL + 2000 * 100 / 1e6)


def test_d11_a_reported_cost_is_used(database, model):
    reports = [
        ("openai-chat", {"cost": 0.25, "is_byok": False, "cost_details": {"upstream_inference_cost": 0.25}}, 0.25),
        ("openai-chat", {"cost": 0.01, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.2}}, 0.21),
        ("openai-chat", {"cost_in_usd_ticks": 3_000_000_000}, 0.3),
        ("openai", {"cost": {"total_cost": 0.5}}, 0.5),
        ("anthropic", {"cost": 0.125}, 0.125),
        *(("openai-chat", {"cost": junk}, ONE_CALL) for junk in (0, -5, "much", float("nan"), float("inf"), True)),
        ("openai-chat", {"completion_tokens": -9000, "total_tokens": 1050}, ONE_CALL),
    ]
    for api, model.usage, dollars in reports:
        before = spent(database)[0].dollars
        ask(alone(model, api), database)
        assert spent(database)[0].dollars - before == pytest.approx(dollars), model.usage


def test_d11_reported_costs_hold_the_dollar_cap_of_a_model_with_no_price(database, model):
    model.usage, messages = {"cost": 1.0}, [Note("go")]
    caller = alone(model, price=None, budget=Budget(day=2.5))
    for _ in range(2):
        messages += [ask(caller, database, *messages), Note("go on")]
    with pytest.raises(OverBudget, match=r"day budget of \$2.5"):
        ask(caller, database, *messages)
    assert spent(database)[0].dollars == pytest.approx(2)
    with pytest.raises(OverBudget, match=r"day budget of \$2 "):
        ask(alone(model, price=None, budget=Budget(day=2)), database)


def test_d11_the_month_has_a_cap_in_tokens(database, model):
    with database.tx("acme") as tx:
        spend.charge(tx, [spend.periods()[1]], 0, 499_990_000)
    with pytest.raises(OverBudget, match=r"month budget of 500,000,000 tokens.*price") as refusal:
        ask(alone(model, price=None), database)
    assert (outage_of(refusal.value) is not None, model.log) == (True, [])
