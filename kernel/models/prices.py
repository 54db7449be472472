"""What a model call costs: what its provider reports, else by the price in the settings, else by genai-prices' list."""

import ipaddress
import re
from collections.abc import Callable, Iterator
from functools import partial
from urllib.parse import urlsplit

from config.tables.models import ModelChoice, Price
from store.spend import Usage

Pricing = Callable[[Usage], float]
_Listing = tuple[str, dict[str, str]]  # A name, and how genai-prices is to find its provider.

_CACHE_WRITE = 1.25  # Times the input price, for Claude.
# Models that only their vendors run, so that a server nearby which offers one is a gateway.
_HOSTED_ONLY = re.compile(r"claude-|gpt-(?!oss)|o\d\b|gemini-|grok-|deepseek-(chat|reasoner)|text-embedding-(3|ada)")
_VERSIONED = re.compile(r"(claude-[a-z]+-|gpt-|gemini-)(\d)(?:[.-](\d))?\b(.*)")


def cost_of(usage: Usage, price: Pricing | None) -> float | None:
    """None where it is unknown."""
    return usage.reported_cost or (price(usage) if price else None)


def pricing_for(choice: ModelChoice) -> Pricing | None:
    """None where the price is unknown."""
    if price := choice.price:
        # With no price for cached input all of it counts in full, which more than covers the writing.
        is_claude = choice.api == "anthropic" or "claude" in choice.name.lower()
        return partial(_by_settings, price, _CACHE_WRITE if is_claude and price.cached is not None else 1)
    for listing in _listings(choice.name.lower(), choice.base_url):
        try:
            _listed(listing, Usage(1, 0, 0, 1))
        except LookupError:
            continue
        return partial(_listed, listing)
    return None


def _listings(name: str, base_url: str | None) -> Iterator[_Listing]:
    """Where the list may have the model, the most exact first."""
    own = name.rpartition("/")[2].partition(":")[0]
    is_hosted = bool(_HOSTED_ONLY.match(own))
    if base_url and not is_hosted and _is_nearby(urlsplit(base_url).hostname or ""):
        return
    if base_url:
        yield name, {"provider_api_url": base_url}
    if name.endswith(":free"):
        return
    own = own.replace(".", "-") if own.startswith("claude-") else own
    yield (own if is_hosted else name), {}
    yield name, {"provider_id": "openrouter"}
    yield own, {"provider_id": "openai"}
    yield from ((earlier, {}) for earlier in _earlier_versions(own))


def _earlier_versions(name: str) -> Iterator[str]:
    """A model that is newer than the list is priced as the one before it. Mythos is priced as Fable."""
    if found := _VERSIONED.fullmatch(name.replace("mythos", "fable")):
        family, major, minor, tier = found.groups()
        point, version = "-" if family.startswith("claude") else ".", int(major) * 10 + int(minor or 0)
        for earlier in range(version, version - 20, -1):
            yield f"{family}{earlier // 10}{f'{point}{earlier % 10}' if earlier % 10 else ''}{tier}"


def _is_nearby(host: str) -> bool:
    try:
        return not ipaddress.ip_address(host).is_global
    except ValueError:
        return "." not in host or host.endswith((".local", ".internal"))


def _listed(listing: _Listing, usage: Usage) -> float:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        output_tokens=usage.output_tokens,
    )
    name, provider = listing
    if url := provider.get("provider_api_url"):
        return float(genai_prices.calc_price(counted, name, provider_api_url=url).total_price)
    return float(genai_prices.calc_price(counted, name, provider_id=provider.get("provider_id")).total_price)


def _by_settings(price: Price, cache_write: float, usage: Usage) -> float:
    cached = price.input if price.cached is None else price.cached
    fresh = usage.input_tokens - usage.cached_tokens + usage.cache_write_tokens * (cache_write - 1)
    return (fresh * price.input + usage.cached_tokens * cached + usage.output_tokens * price.output) / 1e6
