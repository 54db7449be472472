"""What a call used, as each format and each gateway reports it. A count that makes no sense is taken as missing."""

from kernel.models.base import Json
from store.spend import Usage

_LARGEST = 10**12
_TICKS_A_DOLLAR = 10**10  # xAI's unit.


def anthropic_usage(body: Json) -> Usage:
    """Cached tokens are an addition to the input here."""
    counts = _table(body, "usage")
    cached, written = _count(counts, "cache_read_input_tokens"), _count(counts, "cache_creation_input_tokens")
    read = _count(counts, "input_tokens") + cached + written
    return Usage(read, cached, written, _count(counts, "output_tokens"), _dollars(counts))


def responses_usage(body: Json) -> Usage:
    return _openai_usage(_table(body, "usage"), "input_tokens", "output_tokens")


def chat_usage(body: Json) -> Usage:
    return _openai_usage(_table(body, "usage"), "prompt_tokens", "completion_tokens")


def _openai_usage(counts: Json, inputs: str, outputs: str) -> Usage:
    """Cached tokens are a part of the input here. Gemini and xAI leave thinking out of the output's count."""
    read, details = _count(counts, inputs), _table(counts, f"{inputs}_details")
    cached = _count(details, "cached_tokens") or _count(counts, "prompt_cache_hit_tokens")
    said, thought = _count(counts, outputs), _count(_table(counts, f"{outputs}_details"), "reasoning_tokens")
    written = max(said + thought if thought > said else said, _count(counts, "total_tokens") - read if read else 0)
    return Usage(read, min(cached, read), min(_count(details, "cache_write_tokens"), read), written, _dollars(counts))


def _dollars(counts: Json) -> float | None:
    """Gateways report 0 for a model whose price they do not know, so 0 is no report."""
    dollars = (
        _number(counts, "cost")
        or _number(_table(counts, "cost"), "total_cost")
        or _number(counts, "cost_in_usd_ticks") / _TICKS_A_DOLLAR
    )
    if counts.get("is_byok"):  # With the team's own key at the provider, `cost` is only OpenRouter's fee.
        dollars += _number(_table(counts, "cost_details"), "upstream_inference_cost")
    return dollars or None


def _table(fields: Json, name: str) -> Json:
    return value if isinstance(value := fields.get(name), dict) else {}


def _number(fields: Json, name: str) -> float:
    value = fields.get(name)
    return float(value) if isinstance(value, int | float) and value is not True and 0 < value < _LARGEST else 0


def _count(fields: Json, name: str) -> int:
    return int(_number(fields, name))
