"""What a model call costs: by the price in the settings, else by genai-prices' list."""

from collections.abc import Callable
from urllib.parse import urlsplit

from config.models import ModelChoice
from config.settings import Price
from config.values import is_loopback
from store.spend import Usage

Pricing = Callable[[Usage], float]

_CACHE_WRITE = 1.25  # Times the input price, on Anthropic's API.


def pricing_for(choice: ModelChoice) -> Pricing | None:
    """None where the price is unknown."""
    if price := choice.price:
        # With no price for cached input all of it counts in full, which more than covers the writing.
        surcharge = _CACHE_WRITE if choice.api == "anthropic" and price.cached is not None else 1
        return lambda usage: _by_settings(price, usage, surcharge)
    if is_loopback(urlsplit(choice.base_url or "").hostname or "") and not choice.name.startswith(("claude-", "gpt-")):
        return None

    import genai_prices

    def listed(usage: Usage) -> float:
        counted = genai_prices.Usage(
            input_tokens=max(usage.input_tokens, usage.cached_tokens + usage.cache_write_tokens),
            cache_read_tokens=usage.cached_tokens,
            cache_write_tokens=usage.cache_write_tokens,
            output_tokens=usage.output_tokens,
        )
        return float(genai_prices.calc_price(counted, choice.name).total_price)

    try:
        listed(Usage(1, 0, 0, 1))
    except LookupError:
        return None
    return listed


def _by_settings(price: Price, usage: Usage, cache_write: float) -> float:
    cached = price.input if price.cached is None else price.cached
    fresh = usage.input_tokens - usage.cached_tokens + usage.cache_write_tokens * (cache_write - 1)
    return (fresh * price.input + usage.cached_tokens * cached + usage.output_tokens * price.output) / 1e6
