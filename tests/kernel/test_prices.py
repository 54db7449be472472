import pytest

from config.tables.models import ModelChoice
from kernel.models.prices import pricing_for
from store.spend import Usage

OPENROUTER, LOCAL = "https://openrouter.ai/api/v1", "http://127.0.0.1:1/v1"


def price(name, base_url=None):
    """Of 10,000 tokens in and 1,000 out. Nothing is sent."""
    pricing = pricing_for(ModelChoice("worker", "openai-chat", name, base_url))
    return pricing and pricing(Usage(10_000, 0, 0, 1000))


@pytest.mark.parametrize("base_url", [OPENROUTER, LOCAL, "https://gateway.example.com/v1"])
def test_v3_a_gateways_name_has_its_vendors_price(base_url):
    names = {
        "anthropic/claude-sonnet-5.5": "claude-sonnet-5-5",
        "anthropic/claude-opus-5.6": "claude-opus-5-5",
        "anthropic/claude-fable-5.2:nitro": "claude-fable-5-2",
        "openrouter/anthropic/claude-haiku-4.5": "claude-haiku-4-5",
        "openai/gpt-6.2-sol": "gpt-6.2-sol",
        "google/gemini-3-flash-preview": "gemini-3-flash-preview",
        "models/gemini-2.5-pro": "gemini-2.5-pro",
    }
    for name, own in names.items():
        assert price(name, base_url) == pytest.approx(price(own)), name


def test_v3_the_newest_models_have_a_price():
    for name in ("claude-sonnet-5-6", "claude-mythos-5-1", "claude-mythos-5", "claude-opus-6", "gpt-6.4-luna"):
        assert price(name), name
    assert price("claude-opus-5-6") == pytest.approx(0.04 + 0.02)
    assert price("text-embedding-3-small", LOCAL)
    assert price("qwen/qwen3-coder", OPENROUTER)


def test_v3_an_open_model_on_this_machine_has_no_price():
    for name in ("deepseek-r1:8b", "openai/gpt-oss-20b", "qwen/qwen3-coder", "scripted"):
        assert price(name, LOCAL) is None
    assert price("deepseek-r1:8b", "http://192.168.1.5:11434/v1") is None
